#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/cmd/doctor/host_facts.h"
#include "launcher/cmd/doctor/problem.h"
#include "launcher/cmd/doctor/startup_timing.h"

namespace ramify::cmd::doctor {

// Everything that the doctor found, which it prints as text or as JSON.
struct Report {
  // The outcome of one layer, checked on each host or across hosts.
  struct Check {
    enum class State { passed, failed, skipped };

    Layer layer;
    bool is_across = false;
    State state = State::passed;
  };

  std::vector<HostRanks> hosts;  // With the most ranks that each was to get.
  std::vector<Check> checks;
  std::vector<Problem> problems;
  std::vector<Difference> differences;
  std::optional<StartupTiming> startup;
  std::vector<std::string> notes;
  std::optional<std::string> program;  // Unset if the MPI hello was run.
  bool program_uses_mpi = false;
  std::optional<std::string> why_no_mpi;
  std::optional<int> interrupted_by;

  bool is_complete() const { return !why_no_mpi && !interrupted_by; }
  bool is_healthy() const { return problems.empty() && is_complete(); }
};

std::string format_report(const Report& report);
// ramify-doctor(1) describes the fields.
std::string format_json(const Report& report);

}  // namespace ramify::cmd::doctor
