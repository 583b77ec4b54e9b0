#include "test/sim/scenario.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "pmi/store/store.h"

namespace ramify::sim {

// SplitMix64.
std::uint64_t Random::next() {
  std::uint64_t bits = state_ += 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

// Bytes that do not compress, and just so many that the dictionary has its size.
std::string Scenario::value(std::uint64_t index, std::uint32_t round) const {
  const std::size_t share =
      dictionary_bytes / key_count() + (index < dictionary_bytes % key_count() ? 1 : 0);
  const std::size_t size =
      std::min(share - std::min(share, key(index).size()), pmi::store::max_value_size);
  Random random(index << 8U | round);
  std::string bytes(size + sizeof(std::uint64_t), '\0');
  for (std::size_t offset = 0; offset < size; offset += sizeof(std::uint64_t)) {
    const std::uint64_t bits = random.next();
    std::memcpy(&bytes[offset], &bits, sizeof bits);
  }
  bytes.resize(size);
  return bytes;
}

proto::LaunchPlan::Tree Scenario::tree() const {
  proto::LaunchPlan::Tree tree;
  tree.set_fanout(fanout);
  tree.set_start_timeout_ms(start_timeout.count());
  tree.set_link_timeout_ms(link_timeout.count());
  return tree;
}

Scenario random_scenario(std::uint64_t seed) {
  Random random(seed);
  Scenario scenario{.seed = seed};
  scenario.hosts = random.between(1U, random.one_in(8) ? 60U : 12U);
  scenario.ranks_per_host = random.between(1U, 4U);
  scenario.fanout = random.between(1U, 5U);
  scenario.chunk_size = pmi::store::chunk_capacity >> random.between(0U, 4U);
  scenario.rounds = random.between(1U, 3U);
  scenario.keys_per_rank = random.between(1U, scenario.hosts <= 6 ? 250U : 8U);
  scenario.dictionary_bytes = scenario.key_count() * random.between(8U, 1000U);
  scenario.output_per_host = random.one_in(2) ? 0 : random.between(1U, 3'000'000U);
  scenario.costs.login = random.one_in(2) ? 1ms : 150ms;
  scenario.costs.bytes_per_second = random.one_in(3) ? 1e7 : 1.25e9;
  scenario.jitter = random.one_in(2) ? 0ms : 5ms;
  scenario.reader_bytes_per_second = random.one_in(2) ? 1e6 : 1e9;
  scenario.ranks_ignore_sigterm = random.one_in(4);
  scenario.tracks_exits = random.one_in(2);
  scenario.start_timeout = 5s;
  for (std::uint32_t host = 0; host < scenario.hosts; ++host) {
    if (random.one_in(10)) scenario.only_launcher_reaches.insert(host);
  }
  return scenario;
}

void add_random_faults(Scenario& scenario, std::uint64_t events) {
  Random random(~scenario.seed);
  for (unsigned count = random.one_in(4) ? 2 : 1; count > 0; --count) {
    scenario.faults.push_back({static_cast<Fault::Kind>(random.between(0U, 4U)),
                               random.between(0U, scenario.hosts - 1),
                               random.between(std::uint64_t{0}, events)});
  }
}

Scenario random_healing_scenario(std::uint64_t seed) {
  Scenario scenario = random_scenario(seed);
  Random random(seed ^ 0xffffU);
  scenario.hosts = random.between(3U, random.one_in(16) ? 40U : 12U);
  scenario.fanout = random.between(1U, 3U);  // Deep trees have the most to heal.
  scenario.keys_per_rank = std::min(scenario.keys_per_rank, random.one_in(8) ? 60U : 6U);
  scenario.dictionary_bytes = scenario.key_count() * random.between(8U, 1000U);
  scenario.output_per_host /= random.one_in(10) ? 3 : 30;
  scenario.tracks_exits = false;
  scenario.survives = !random.one_in(3);
  if (scenario.survives && !random.one_in(4)) return scenario;
  scenario.restarts = random.between(1U, 3U);
  scenario.spares = random.between(0U, 5U);
  scenario.min_hosts = random.one_in(2) ? 0 : random.between(1U, scenario.hosts);
  return scenario;
}

// A fault often follows the last closely and strikes a neighbour, and so meets the healing.
void add_several_faults(Scenario& scenario, std::uint64_t events) {
  using enum Fault::Kind;
  constexpr std::array kinds{rank_dies,   agent_dies,   agent_dies,     link_falls_silent,
                             host_stalls, host_crashes, host_is_cut_off};
  Random random(~scenario.seed);
  Fault fault{};
  for (unsigned count = random.between(2U, 5U); count > 0; --count) {
    const bool follows = !scenario.faults.empty() && random.one_in(2);
    const std::uint64_t span = random.one_in(3) ? events / 8 : events;
    fault = {kinds.at(random.between(std::size_t{0}, kinds.size() - 1)),
             (follows ? fault.host + random.between(1U, 2U) : random.between(0U, scenario.hosts)) %
                 scenario.hosts,
             follows ? fault.before_event + random.between(0U, 200U)
                     : random.between(std::uint64_t{0}, span)};
    scenario.faults.push_back(fault);
  }
}

}  // namespace ramify::sim
