#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/agent/host_plan.h"
#include "launcher/cache/receiver.h"
#include "launcher/container/container.h"

namespace ramify::agent {

// The facts about a host that its ranks' variables need and the plan does not hold.
struct HostInfo {
  std::string directory;
  std::string hostfile;
  std::string fabric_key;
  bool oversubscribed = false;
  bool pinned = false;
  bool survives = false;
  bool signals_deaths = false;
  cache::Placed copies;
};

// The job key of an Omni-Path fabric. All the worlds of a step have the same one.
std::string fabric_key_of(const pmi::World& world);

// The variables for MPI libraries that Ramify sets unless the caller has.
std::vector<std::string> mpi_settings(const HostInfo& host, bool keep_to_loopback);

// One rank's variables: the caller's, then its image's, then its program's, then settings for MPI
// that none has made, and over all of these the rank's identity. It refers to the plan and the
// container, and copies neither.
class RankEnvironment {
 public:
  // `own` are the rank's variables for PMI_PORT, PMIx and GPUs.
  RankEnvironment(const HostPlan& plan, const HostInfo& host, Rank rank,
                  std::vector<std::string> own, const container::Container* container = nullptr);
  RankEnvironment(const RankEnvironment&) = delete;
  RankEnvironment& operator=(const RankEnvironment&) = delete;

  // Ends in a null pointer.
  const char* const* entries() const { return entries_.data(); }
  std::string search_path() const;
  // Where the rank's own process id belongs, if a variable is to hold it.
  std::span<char> pid_digits() { return pid_digits_; }

 private:
  void extend_paths(const HostPlan& plan, const HostInfo& host, Rank rank,
                    const container::Container* container);

  std::vector<std::string> own_;
  std::vector<std::string> slurm_changes_;  // What a site's Slurm has set for this rank alone.
  std::vector<const char*> entries_;
  std::span<char> pid_digits_;
  bool searches_cwd_;
};

}  // namespace ramify::agent
