#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "launcher/spec/job_spec.h"
#include "pmi/world.h"

namespace ramify::step {

// The nodes on which a step may spawn, and how many ranks of its worlds run on each.
class SpawnSlots {
 public:
  SpawnSlots(spec::Allocation allocation, std::string own_name);

  const spec::Allocation& allocation() const { return allocation_; }
  const Counts& load() const { return load_; }

  // From the info key 'host' of one program, which may be empty.
  Result<spec::Distribution> distribution_for(std::string_view hosts) const;

  void occupy(const pmi::World& world) { change_load(world, std::plus()); }
  void release(const pmi::World& world) { change_load(world, std::minus()); }
  // The most ranks that run on any one machine of the world's.
  std::uint32_t heaviest_load(const pmi::World& world) const;

 private:
  std::optional<std::uint32_t> find(const std::string& name) const;
  void change_load(const pmi::World& world,
                   const std::function<std::uint32_t(std::uint32_t, std::uint32_t)>& change);

  spec::Allocation allocation_;
  std::string own_name_;
  std::unordered_map<std::string, std::uint32_t> by_lowercase_name_;
  Counts load_;
};

}  // namespace ramify::step
