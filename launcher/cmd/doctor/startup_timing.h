#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/cmd/doctor/host_facts.h"

// How long MPI takes to start, and which settings shorten that.
namespace ramify::cmd::doctor {

using Variables = std::vector<std::string>;  // NAME=VALUE.

// Those that only keep MPI from probing for hardware that no host has. The caller's own stand.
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

// `run` makes one trial with the given settings. Nothing, if one without any fails.
std::optional<StartupTiming> measure_startup(
    const Variables& candidates, const std::function<TestResult(const Variables&)>& run);

}  // namespace ramify::cmd::doctor
