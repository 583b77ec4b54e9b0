#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/cmd/doctor/report.h"

namespace ramify::cmd::doctor {

struct Target {
  std::string name;
  std::optional<std::uint32_t> slots;  // If unset, its CPUs decide.
  std::optional<sched::Node> configured;
  std::optional<std::string> down_reason;  // According to a cluster's controller.
};

struct DoctorConfig {
  std::vector<Target> targets;
  bool hosts_are_virtual = false;
  std::optional<std::string> program;     // Unless it is the hello.
  std::optional<std::string> why_no_mpi;  // If there is neither.
  std::optional<Duration> timeout;
  std::vector<std::string> environment;
};

// Climbs the layers, on each host and then across hosts. A host that fails one is left out of the
// rest. It does no I/O but through `bench`.
Report run_checks(const DoctorConfig& config, TestRunner& runner);

}  // namespace ramify::cmd::doctor
