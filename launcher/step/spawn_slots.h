#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "launcher/spec/step_spec.h"
#include "pmi/world.h"

namespace ramify::step {

// The slots that a step's worlds share, and where the next spawn goes. Hosts are numbered as in
// StepRequest::hosts_for_spawns.
class SpawnSlots {
 public:
  using Blocks = std::vector<Layout::Block>;
  // One program of a spawn.
  struct SpawnApp {
    std::uint32_t ranks = 0;
    Blocks hosts;  // To go round, so many ranks at a time. Empty for any.
  };

  SpawnSlots(const spec::StepSpec& request, std::string own_name);

  // Fails for what no wait could mend.
  Result<std::vector<SpawnApp>> read(const proto::LauncherRequest::Spawn& spawn) const;
  // Fails if too few slots are free now.
  Result<Blocks> assign(const std::vector<SpawnApp>& apps) const;

  void occupy(const pmi::World& world) { change_load(world, std::plus()); }
  void release(const pmi::World& world) { change_load(world, std::minus()); }
  // The most ranks that run on any one machine of the world's.
  std::uint32_t heaviest_load(const pmi::World& world) const;

  std::optional<std::uint32_t> find(const std::string& name) const;

 private:
  Result<Blocks> read_hosts(std::string_view list) const;
  Result<Counts> distribute(const SpawnApp& app, const Counts& load) const;
  std::uint32_t free_on(std::uint32_t host, std::uint32_t load, bool stretching) const;
  void change_load(const pmi::World& world,
                   const std::function<std::uint32_t(std::uint32_t, std::uint32_t)>& change);

  const std::vector<spec::Node>& hosts_;
  bool oversubscribes_;
  bool is_one_machine_;
  std::string own_name_;
  std::unordered_map<std::string, std::uint32_t> by_lowercase_name_;
  Counts load_;
};

}  // namespace ramify::step
