#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/cmd/doctor/report.h"

// The doctor's decisions: which test runs to make, and what their results mean.
namespace ramify::cmd::doctor {

// A host to check.
struct Target {
  std::string name;
  std::optional<std::uint32_t> slots;  // If unset, it gets a rank for each CPU.
  std::optional<sched::Node> configured;
  std::optional<std::string> down_reason;  // According to a cluster's controller.
  std::uint16_t ssh_port = 0;
};

struct DoctorConfig {
  std::vector<Target> targets;
  bool hosts_are_virtual = false;
  std::optional<std::string> program;     // Unset if the MPI hello is run.
  std::optional<std::string> why_no_mpi;  // Set if the hello could not be built.
  std::optional<Duration> timeout;
  std::vector<std::string> environment;
};

// Checks the layers in order, on each host and then across hosts. A host that fails one is left out
// of the rest. All I/O goes through `runner`.
Report run_checks(const DoctorConfig& config, TestRunner& runner);

}  // namespace ramify::cmd::doctor
