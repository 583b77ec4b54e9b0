#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/cmd/doctor/host_facts.h"
#include "launcher/cmd/doctor/problem.h"
#include "launcher/cmd/doctor/startup_timing.h"

namespace ramify::cmd::doctor {

struct Report {
  // A layer, on each host or across them.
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
  std::optional<std::string> program;  // Unless it was the hello.
  bool program_uses_mpi = false;
  std::optional<std::string> why_no_mpi;
  std::optional<int> interrupted_by;

  bool is_complete() const { return !why_no_mpi && !interrupted_by; }
  bool is_healthy() const { return problems.empty() && is_complete(); }
};

std::string format_report(const Report& report);
// As ramify-doctor(1) describes it.
std::string format_json(const Report& report);

}  // namespace ramify::cmd::doctor
