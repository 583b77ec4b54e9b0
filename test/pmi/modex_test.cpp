#include "pmi/pmix/server/modex.h"

#include "test/pmi/fake_collective.h"
#include "test/support.h"

namespace ramify::pmi {
namespace {

std::string put(const std::string& name, const std::string& value = "") {
  return static_cast<char>(2 * (name.size() + 1)) + name + '\0' + value;
}

// Two hosts of two ranks. The second speaks, and the first listens.
class ModexTest : public testing::Test {
 protected:
  static LocalWorld job_on(HostId host) {
    LocalWorld job{{.layout = Layout::block(Counts{2, 2})}, host};
    job.local_ranks = job.layout.ranks_on(host).members();
    return job;
  }

  // Returns what the first host's libpmix is handed.
  std::string fence(const std::string& blob, std::optional<pmix::server::Modex::RankData> ranks) {
    speaker.fence_world(key, blob, std::move(ranks), [](const auto&) {});
    std::vector<Contribution> chunks;
    for (const Bytes& chunk : std::exchange(speakers_tree.sent, {}))
      chunks.push_back({HostId{1}, chunk});
    chunks_carried = chunks.size();
    std::string handed;
    listener.fence_world(key, "", std::nullopt,
                         [&](const Result<Bytes>& result) { handed = result.value().view(); });
    listeners_tree.release(std::move(chunks));
    return handed;
  }

  std::string fetch(std::uint32_t rank, std::string_view name) {
    return std::string(listener.fetch(Rank{rank}, name).value_or(Bytes("elsewhere")).view());
  }

  const LocalWorld first = job_on(HostId{0});
  const LocalWorld second = job_on(HostId{1});
  const FenceKey key = first.fence_key_for("test");
  FakeCollective listeners_tree;
  FakeCollective speakers_tree;
  pmix::server::Modex listener{first, ModexPolicy::by_size, listeners_tree};
  pmix::server::Modex speaker{second, ModexPolicy::by_size, speakers_tree};
  std::size_t chunks_carried = 0;
};

TEST_F(ModexTest, OnlyALargeResultIsStored) {
  EXPECT_FALSE(speaker.stores(key, "small"));
  EXPECT_TRUE(speaker.stores(key, std::string(pmix::server::Modex::max_whole_size / 2 + 1, 'x')));
  EXPECT_TRUE(
      speaker.stores({"many", HostSet({0, pmix::server::Modex::max_whole_ranks})}, "small"));
  EXPECT_FALSE(pmix::server::Modex(second, ModexPolicy::whole, speakers_tree)
                   .stores({"many", HostSet({0, 100'000})}, "small"));
  EXPECT_EQ(fence("small", std::nullopt), "small");
}

TEST_F(ModexTest, AFenceFailsWithWhatTheCheckSaysOfAnotherHostsRelease) {
  speaker.compare_releases({6, 1, 0}, nullptr);
  listener.compare_releases({4, 2, 2}, [](HostId host, pmix::Release release) -> Status {
    return fail("host {} has {}", number(host), release.to_string());
  });
  speaker.fence_world(key, "blob", std::nullopt, [](const auto&) {});
  Result<Bytes> handed;
  listener.fence_world(key, "", std::nullopt, [&](const auto& result) { handed = result; });
  listeners_tree.release({{HostId{1}, speakers_tree.sent.at(0)}});
  ASSERT_FALSE(handed);
  EXPECT_EQ(handed.error().message, "host 1 has 6.1.0");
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

TEST_F(ModexTest, LaterFencesCarryOnlyNewsEvenIfTheyCollectNothing) {
  fence("blob", {{put("a"), ""}});
  EXPECT_TRUE(speaker.stores(key, ""));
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

  speaker.on_data_served();
  EXPECT_EQ(fence("blob 4", {{put("a", "3") + put("b"), ""}}), "blob 4");
}

TEST_F(ModexTest, AfterAFenceOfSomeTheStoreMayBeBehind) {
  fence("blob", {{put("a"), ""}});
  listener.fence_subset({"some", key.hosts}, "", [](const auto&) {});
  EXPECT_EQ(fetch(2, "a"), "elsewhere");
  fence("", {{put("a"), ""}});
  EXPECT_EQ(fetch(2, "a"), put("a"));
}

}  // namespace
}  // namespace ramify::pmi
