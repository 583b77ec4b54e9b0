#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/cmd/doctor/host_facts.h"

// Measures how long MPI takes to start, and which environment variables shorten that.
namespace ramify::cmd::doctor {

using Variables = std::vector<std::string>;  // NAME=VALUE.

// Returns variables that only keep MPI from probing for hardware that no host has. It leaves out
// any that `environment` sets.
Variables harmless_variables(std::span<const HostFacts> host_facts,
                             std::span<const std::string> environment);

struct StartupTiming {
  std::string host;
  std::uint32_t ranks = 0;
  Duration launcher{};
  Duration mpi{};
  Variables variables;  // Empty unless they were measured to help.
  Duration mpi_with_variables{};
};

// `run` makes one test run with the given variables. Returns nothing if a run without any fails.
std::optional<StartupTiming> measure_startup(
    const Variables& candidates, const std::function<TestResult(const Variables&)>& run);

}  // namespace ramify::cmd::doctor
