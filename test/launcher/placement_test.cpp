#include "launcher/spec/placement.h"

#include "test/support.h"

namespace ramify::spec {
namespace {

using Method = Distribution::Method;

// The host of each rank in turn, or the error.
std::string hosts_by_rank(const JobSpec& spec, const std::vector<Node>& nodes) {
  const auto placement = place_ranks(spec, {nodes});
  if (!placement) return placement.error().message;
  std::string hosts;
  for (std::uint32_t rank = 0; rank < placement->layout.size(); ++rank)
    hosts += placement->hosts[number(placement->layout.host_of(Rank{rank}))];
  return hosts;
}

JobSpec one_program(const Distribution& distribution) {
  return {.tasks = {.programs = {{.command = {"a"}}}, .distribution = distribution}};
}

JobSpec programs_of(
    const std::vector<std::pair<std::optional<std::uint32_t>, Distribution>>& each) {
  JobSpec spec;
  for (const auto& [ranks, distribution] : each)
    spec.tasks.programs.push_back({.command = {"a"}, .ranks = ranks, .distribution = distribution});
  return spec;
}

TEST(PlaceRanks, NumbersTheSlotsAsSlurmDoes) {
  const std::vector<Node> nodes{{"a", 3, "", 4}, {"b", 3, "", 4}};
  EXPECT_EQ(hosts_by_rank(one_program({}), nodes), "aaabbb");
  EXPECT_EQ(hosts_by_rank(one_program({.block_size = 1}), nodes), "ababab");
  EXPECT_EQ(hosts_by_rank(one_program({Method::planes, 2}), nodes), "aabbaa");
  EXPECT_EQ(hosts_by_rank(one_program({.method = Method::sequence, .hosts = {{"b"}, {"a"}, {"b"}}}),
                          nodes),
            "bab");
  EXPECT_THAT(hosts_by_rank(one_program({.hosts = {{"c"}}}), nodes), HasSubstr("'c' is not among"));
}

TEST(PlaceRanks, KeepsComponentsApart) {
  const std::vector<Node> nodes{{"a", 2}, {"b", 2}, {.name = "c", .slots = 3, .component = 1}};
  EXPECT_EQ(
      hosts_by_rank(programs_of({{{}, {.block_size = 1, .component = 0}}, {{}, {.component = 1}}}),
                    nodes),
      "ababccc");
  EXPECT_EQ(
      hosts_by_rank(
          programs_of({{3, {.method = Method::spread, .exclusive_nodes = 2}},
                       {1, {.method = Method::spread, .hosts = {{"a"}}, .exclusive_nodes = 1}}}),
          nodes),
      "bbca");
}

TEST(PlaceRanks, GoesOnInHydrasListWhereTheLastProgramStopped) {
  const Distribution shared{.method = Method::sequence, .hosts = {{"a", 2}, {"b", 1}}};
  const Distribution own{.method = Method::sequence, .hosts = {{"b", 1}}, .has_own_slots = true};
  EXPECT_EQ(hosts_by_rank(programs_of({{1, shared}, {2, own}, {4, shared}}), {{"a"}, {"b"}}),
            "abbabaa");
}

TEST(PlaceRanks, FillsTheSlotsThatAreLeftAsOpenMpiDoes) {
  const std::vector<Node> nodes{{"a"}, {"b"}};
  Distribution listed{.hosts = {{"a", 2}, {"b", 1}, {"a", 1}}};
  EXPECT_EQ(hosts_by_rank(programs_of({{2, listed}, {{}, listed}}), nodes), "aaab");
  JobSpec crowded = programs_of({{6, listed}});
  EXPECT_THAT(hosts_by_rank(crowded, nodes), HasSubstr("6 ranks do not fit in 4 slots"));
  crowded.resources.request.set_oversubscribe(true);
  EXPECT_EQ(hosts_by_rank(crowded, nodes), "aaaabb");
  crowded.tasks.programs[0].distribution->method = Method::spread;
  EXPECT_EQ(hosts_by_rank(crowded, nodes), "aaabbb");
}

}  // namespace
}  // namespace ramify::spec
