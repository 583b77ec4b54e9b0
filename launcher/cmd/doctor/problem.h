#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/cmd/doctor/fault_isolation.h"
#include "launcher/cmd/doctor/rank_count_search.h"
#include "launcher/cmd/doctor/test_run.h"

// What is wrong, and the one line that says so.
namespace ramify::cmd::doctor {

struct Problem {
  Layer layer;
  HostNames hosts;
  bool blames_hosts = true;  // Otherwise all of them fail alike.
  std::string summary;
  std::optional<std::uint32_t> ranks;  // The fewest on a host with which it fails.
  TestResult result;                   // Of the trial that shows it.
};

struct HostFailure {
  std::string host;
  RankCountSearch::Failure failure;
};

// For the hosts that failed by themselves, out of `tried`. Many that fail alike share a finding.
std::vector<Problem> problems_on_hosts(Layer layer, std::span<const HostFailure> failures,
                                       std::size_t tried);
// For hosts that work alone, and not together. `outcome` is that of the witnesses.
Problem problem_across_hosts(Layer layer, const FaultIsolation& isolation,
                             const RankCountSearch::Failure& failure, TestResult result);
Problem connectivity_problem(const ConnectivityFault& fault, std::string command);

}  // namespace ramify::cmd::doctor
