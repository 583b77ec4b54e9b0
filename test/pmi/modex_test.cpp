#include "pmi/pmix/server/modex.h"

#include "test/pmi/fake_collective.h"
#include "test/support.h"

namespace ramify::pmi {
namespace {

std::string put(const std::string& name, const std::string& value = "") {
  return static_cast<char>(2 * (name.size() + 1)) + name + '\0' + value;
}

// Two hosts of two ranks. The second sends data, and the first receives it.
class ModexTest : public testing::Test {
 protected:
  static LocalWorld world_on(HostId host) {
    LocalWorld world{{.layout = block_layout({2, 2})}, host};
    world.local_ranks = world.layout.ranks_on(host).members();
    return world;
  }

  // Returns what the first host's libpmix is for_library.
  std::string fence(const std::string& blob, std::optional<pmix::server::Modex::RankData> ranks) {
    sender.fence_world(key, blob, std::move(ranks), [](const auto&) {});
    std::vector<Contribution> chunks;
    for (const Bytes& chunk : std::exchange(senders_tree.sent, {}))
      chunks.push_back({HostId{1}, chunk});
    chunks_carried = chunks.size();
    std::string for_library;
    receiver.fence_world(key, "", std::nullopt,
                         [&](const Result<Bytes>& result) { for_library = result.value().view(); });
    receivers_tree.release(std::move(chunks));
    return for_library;
  }

  std::string fetch(std::uint32_t rank, std::string_view name) {
    return std::string(receiver.fetch(Rank{rank}, name).value_or(Bytes("elsewhere")).view());
  }

  const LocalWorld first = world_on(HostId{0});
  const LocalWorld second = world_on(HostId{1});
  const FenceKey key = first.fence_key_for("test");
  FakeCollective receivers_tree;
  FakeCollective senders_tree;
  pmix::server::Modex receiver{first, ModexPolicy::by_size, receivers_tree};
  pmix::server::Modex sender{second, ModexPolicy::by_size, senders_tree};
  std::size_t chunks_carried = 0;
};

TEST_F(ModexTest, OnlyALargeResultIsStored) {
  EXPECT_FALSE(sender.needs_rank_data(key, "small"));
  EXPECT_TRUE(
      sender.needs_rank_data(key, std::string(pmix::server::Modex::max_whole_size / 2 + 1, 'x')));
  EXPECT_TRUE(sender.needs_rank_data({"many", HostSet({0, pmix::server::Modex::max_whole_ranks})},
                                     "small"));
  EXPECT_FALSE(pmix::server::Modex(second, ModexPolicy::whole, senders_tree)
                   .needs_rank_data({"many", HostSet({0, 100'000})}, "small"));
  EXPECT_EQ(fence("small", std::nullopt), "small");
}

TEST_F(ModexTest, AFenceFailsWithWhatTheCheckSaysOfAnotherHostsRelease) {
  sender.compare_releases({6, 1, 0}, nullptr);
  receiver.compare_releases({4, 2, 2}, [](HostId host, pmix::Release release) -> Status {
    return fail("host {} has {}", number(host), release.to_string());
  });
  sender.fence_world(key, "blob", std::nullopt, [](const auto&) {});
  Result<Bytes> for_library;
  receiver.fence_world(key, "", std::nullopt, [&](const auto& result) { for_library = result; });
  receivers_tree.release({{HostId{1}, senders_tree.sent.at(0)}});
  ASSERT_FALSE(for_library);
  EXPECT_EQ(for_library.error().message, "host 1 has 6.1.0");
}

TEST_F(ModexTest, StoredDataAnswersForTheKeysThatItHas) {
  EXPECT_EQ(fence("blob", {{"", put("a", "1")}}), "");
  EXPECT_EQ(fetch(3, "a"), put("a", "1"));
  EXPECT_EQ(fetch(2, "a"), "elsewhere");
}

TEST_F(ModexTest, TheEndOfAKeyIsNotTheKeyAndTheOwnersAnswerIsNotReplaced) {
  fence("blob", {{put("my.address"), ""}});
  EXPECT_EQ(fetch(2, "address"), "elsewhere");
  EXPECT_EQ(fetch(2, "my.address"), "elsewhere");
  fence("", {{put("my.address"), ""}});
  EXPECT_EQ(fetch(2, "my.address"), put("my.address"));
}

TEST_F(ModexTest, LaterFencesCarryOnlyChangesEvenIfTheyCollectNothing) {
  fence("blob", {{put("a"), ""}});
  EXPECT_TRUE(sender.needs_rank_data(key, ""));
  fence("blob", {{put("a"), ""}});
  EXPECT_EQ(chunks_carried, 0U);
  fence("", {{put("a") + put("b"), ""}});
  EXPECT_EQ(fetch(2, "b"), put("a") + put("b"));
}

TEST_F(ModexTest, AnOverwrittenValueReachesALibraryThatHasTheOldOne) {
  fence("blob 1", {{put("a", "1"), ""}});
  EXPECT_EQ(fence("blob 2", {{put("a", "2"), ""}}), "");
  fetch(2, "a");
  EXPECT_EQ(fence("", {{put("a", "3"), ""}}), "");
  EXPECT_EQ(fence("blob 3", {{put("a", "3"), ""}}), "blob 3");
  EXPECT_EQ(fence("blob 3", {{put("a", "3"), ""}}), "");

  sender.on_data_served();
  EXPECT_EQ(fence("blob 4", {{put("a", "3") + put("b"), ""}}), "blob 4");
}

TEST_F(ModexTest, AnOverwrittenValueReachesTheLibraryOfAClientThatMayRefreshIt) {
  fence("blob 1", {{put("a", "1"), ""}});
  EXPECT_FALSE(receiver.find(Rank{2}, "absent"));
  EXPECT_EQ(receiver.find(Rank{2}, "a").value().view(), put("a", "1"));
  EXPECT_EQ(fence("blob 2", {{put("a", "2"), ""}}), "blob 2");
}

TEST_F(ModexTest, AFenceOfASubsetMakesStoredDataOutdated) {
  fence("blob", {{put("a"), ""}});
  receiver.fence_subset({"some", key.hosts}, "", [](const auto&) {});
  EXPECT_EQ(fetch(2, "a"), "elsewhere");
  fence("", {{put("a"), ""}});
  EXPECT_EQ(fetch(2, "a"), put("a"));
}

}  // namespace
}  // namespace ramify::pmi
