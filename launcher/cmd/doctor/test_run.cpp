#include "launcher/cmd/doctor/test_run.h"

#include <array>

namespace ramify::cmd::doctor {

const LayerInfo& info_of(Layer layer) {
  static constexpr auto layers = std::to_array<LayerInfo>({
      {"reach", "", "reaching each host", ""},
      {"survey", "facts", "reading hardware and limits",
       ", while reading its hardware and limits; 'true' runs there"},
      {"start", "", "starting 'true' in every slot", ", running only 'true'"},
      {"pmi", "pmi", "wiring up PMI-1 {}", ", in PMI-1 with no MPI; ranks start"},
      {"pmix", "pmix", "wiring up PMIx {}",
       ", in PMIx with no MPI; ranks start, and PMI-1 is fine"},
      {"network", "network", "connecting hosts to each other",
       ", while connecting to other hosts; the launcher and PMI are fine"},
      {"mpi", "", "running the program {}", "; the launcher and PMI are fine"},
      {"libraries", "libraries", "listing the program's libraries", ""},
  });
  return layers.at(static_cast<std::size_t>(layer));
}

std::uint64_t TestRun::ranks() const {
  std::uint64_t total = 0;
  for (const HostRanks& each : host_ranks) total += each.ranks;
  return total;
}

HostNames TestRun::hosts() const {
  HostNames names;
  names.reserve(host_ranks.size());
  for (const HostRanks& each : host_ranks) names.push_back(each.host);
  return names;
}

}  // namespace ramify::cmd::doctor
