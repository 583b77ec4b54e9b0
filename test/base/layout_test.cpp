#include "base/layout.h"

#include <rapidcheck.h>

#include <set>

#include "test/support.h"

namespace ramify {
namespace {

// `hosts` has each rank's host.
bool agrees(const Layout& layout, const Counts& counts, const Counts& hosts) {
  std::vector<RankSet> ranks(counts.size());
  for (std::uint32_t rank = 0; rank < hosts.size(); ++rank) {
    if (layout.host_of(Rank{rank}) != HostId{hosts[rank]}) return false;
    ranks[hosts[rank]].insert(Rank{rank});
  }
  for (std::uint32_t host = 0; host < counts.size(); ++host) {
    if (layout.ranks_on(HostId{host}) != ranks[host]) return false;
  }
  return layout.size() == hosts.size() && layout.counts() == counts;
}

TEST(Layout, AgreesWithAssigningRankByRank) {
  EXPECT_TRUE(rc::check([] {
    const auto counts = *rc::gen::nonEmpty(rc::gen::container<Counts>(rc::gen::inRange(1U, 6U)));
    Counts block;
    Counts cyclic;
    for (std::uint32_t host = 0; host < counts.size(); ++host) {
      block.insert(block.end(), counts[host], host);
    }
    for (std::uint32_t round = 0; cyclic.size() < block.size(); ++round) {
      for (std::uint32_t host = 0; host < counts.size(); ++host) {
        if (counts[host] > round) cyclic.push_back(host);
      }
    }
    return agrees(block_layout(counts), counts, block) &&
           agrees(cyclic_layout(counts), counts, cyclic);
  }));
}

TEST(Layout, AnEvenJobOfAnySizeIsOneRun) {
  const Counts counts(16'384, 64);
  for (const Layout& layout : {block_layout(counts), cyclic_layout(counts)}) {
    EXPECT_EQ(layout.size(), 1'048'576U);
    ASSERT_EQ(layout.rounds().size(), 1U);
    EXPECT_EQ(layout.rounds()[0].runs.size(), 1U);
  }
}

TEST(RangeSet, AgreesWithAPlainSet) {
  EXPECT_TRUE(rc::check([] {
    RankSet ranges;
    std::set<Rank> plain;
    for (const bool insert : *rc::gen::arbitrary<std::vector<bool>>()) {
      const auto first = *rc::gen::inRange(0U, 40U);
      const Range range{first, first + *rc::gen::inRange(0U, 8U)};
      insert ? ranges.insert(range) : ranges.erase(range);
      for (const Rank rank : RankSet(range).members()) {
        insert ? void(plain.insert(rank)) : void(plain.erase(rank));
      }
    }
    RankSet rebuilt;
    for (const Rank rank : plain) rebuilt.insert(rank);
    return ranges == rebuilt && std::ranges::equal(ranges.members(), plain);
  }));
}

TEST(RangeSet, PrintsFolded) {
  RankSet ranks({0, 4});
  ranks.insert(Rank{8});
  ranks.insert(Rank{4});
  EXPECT_EQ(ranks.to_string(), "0-4,8");
}

}  // namespace
}  // namespace ramify
