#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/cmd/doctor/fault_isolation.h"
#include "launcher/cmd/doctor/rank_count_search.h"

// The problems that the doctor reports, and their one-line summaries.
namespace ramify::cmd::doctor {

struct Problem {
  Layer layer;
  HostNames hosts;
  bool blames_hosts = true;  // Otherwise all of them fail alike.
  std::string summary;
  std::optional<std::uint32_t> ranks;  // The fewest on a host with which it fails.
  TestResult result;                   // Of a test run that shows the problem.
};

struct HostFailure {
  std::string host;
  RankCountSearch::Failure failure;
};

// For hosts that failed alone, of `tried` in all. Many hosts that fail alike share one problem.
std::vector<Problem> problems_on_hosts(Layer layer, std::span<const HostFailure> failures,
                                       std::size_t tried);
// For hosts that work alone but not together. `failure` has the result of the failing set.
Problem problem_across_hosts(Layer layer, const FaultIsolation& isolation,
                             const RankCountSearch::Failure& failure);
Problem connectivity_problem(const ConnectivityFault& fault, std::string command);

}  // namespace ramify::cmd::doctor
