#include "launcher/cmd/doctor/test_run.h"

#include <array>

namespace ramify::cmd::doctor {

std::string_view label_of(Layer layer) {
  constexpr std::array labels{"reach", "survey",  "start", "pmi",
                              "pmix",  "network", "mpi",   "libraries"};
  return labels.at(static_cast<std::size_t>(layer));
}

std::string_view label_of(TestResult::Kind kind) {
  constexpr std::array labels{"passed",          "unreachable", "signal",     "exit",
                              "missing_library", "hang",        "singletons", "other"};
  return labels.at(static_cast<std::size_t>(kind));
}

std::uint64_t TestRun::ranks() const {
  std::uint64_t total = 0;
  for (const HostRanks& share : host_ranks) total += share.ranks;
  return total;
}

std::vector<std::string> TestRun::hosts() const {
  std::vector<std::string> names;
  names.reserve(host_ranks.size());
  for (const HostRanks& share : host_ranks) names.push_back(share.host);
  return names;
}

}  // namespace ramify::cmd::doctor
