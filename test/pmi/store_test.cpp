#include "pmi/store/store.h"

#include "pmi/world.h"
#include "test/pmi/fake_collective.h"
#include "test/support.h"

namespace ramify::pmi::store {
namespace {

class StoreTest : public testing::Test {
 protected:
  std::string fence(std::vector<Contribution> others = {}) {
    std::string outcome;
    store.fence([&](const Status& status) { outcome = error_of(status); });
    tree.release(std::move(others));
    return outcome;
  }

  std::size_t bytes_sent() {
    std::size_t total = 0;
    for (const Bytes& chunk : std::exchange(tree.sent, {})) total += chunk.size();
    return total;
  }

  FakeCollective tree;
  Store store{tree, {"test", HostSet({0, 2})}, HostId{0}};
};

TEST_F(StoreTest, ChunksLeaveAsTheyFillAndAreHeldOnce) {
  for (unsigned i = 0; i < 1000; ++i) store.put(std::to_string(i), noise(1000, i));
  EXPECT_EQ(tree.sent.size(), 15U);
  for (const Bytes& chunk : tree.sent) EXPECT_LE(chunk.size(), chunk_capacity + 1);
  EXPECT_EQ(store.get("999"), noise(1000, 999));

  fence();
  for (unsigned i = 0; i < 1000; ++i) ASSERT_EQ(store.get(std::to_string(i)), noise(1000, i));
  EXPECT_EQ(store.get("1000"), std::nullopt);
  EXPECT_LT(store.bytes_held(), 1'030'000U);
}

TEST_F(StoreTest, ALaterFenceCarriesOnlyWhatChanged) {
  for (unsigned i = 0; i < 100; ++i) store.put(std::to_string(i), noise(1000, i));
  fence();
  EXPECT_GT(bytes_sent(), 100'000U);
  for (unsigned i = 0; i < 100; ++i) store.put(std::to_string(i), noise(1000, i));
  store.put("7", "new");
  fence();
  EXPECT_LT(bytes_sent(), 20U);
  EXPECT_EQ(store.get("7"), "new");
}

TEST_F(StoreTest, OverwrittenValuesAreFreed) {
  for (unsigned round = 0; round < 500; ++round) {
    store.put("key", noise(1000, round));
    fence();
  }
  EXPECT_EQ(store.get("key"), noise(1000, 499));
  EXPECT_LT(store.bytes_held(), 2000U);
}

TEST_F(StoreTest, APutDuringAFenceGoesWithTheNext) {
  store.put("early", "1");
  store.fence([](const Status&) {});
  store.put("late", "2");
  tree.release();
  EXPECT_EQ(tree.sent.size(), 1U);
  EXPECT_EQ(store.get("late"), "2");
  fence();
  EXPECT_EQ(tree.sent.size(), 2U);
  EXPECT_EQ(store.get("early"), "1");
  EXPECT_EQ(store.get("late"), "2");
}

TEST_F(StoreTest, APutDuringAFenceReplacesWhatThatFenceBrings) {
  store.put("k", "ours");
  fence();
  store.fence([](const Status&) {});
  store.put("k", "ours");
  tree.release({{HostId{1}, Bytes(std::string("p\1\6\0ktheirs", 11))}});
  fence();
  EXPECT_EQ(store.get("k"), "ours");
}

TEST_F(StoreTest, AFenceIsEnteredOnlyAfterItsChunksHaveFoundRoom) {
  tree.is_full = true;
  for (unsigned i = 0; i < 200; ++i) store.put(std::to_string(i), noise(1000, i));
  store.fence([](const Status&) {});
  EXPECT_TRUE(tree.sent.empty());
  EXPECT_FALSE(store.has_entered_fence());
  tree.is_full = false;
  tree.retry();
  EXPECT_EQ(tree.sent.size(), 4U);
  EXPECT_TRUE(store.has_entered_fence());
}

TEST_F(StoreTest, EarlyChunksCountAtTheFenceInTheOrderOfTheirPuts) {
  tree.take(HostId{1}, 1, std::string_view("p\1\4\0klast", 9));
  tree.take(HostId{1}, 0, std::string_view("p\1\5\0kfirst", 10));
  EXPECT_EQ(store.get("k"), std::nullopt);
  fence();
  EXPECT_EQ(store.get("k"), "last");
}

TEST_F(StoreTest, KeysFromBeforeItWasSharedStay) {
  for (unsigned i = 0; i < 3000; ++i) store.put(std::to_string(i), noise(1000, i));
  ASSERT_TRUE(store.share());
  for (unsigned i = 3000; i < 6000; ++i) store.put(std::to_string(i), noise(1000, i));
  fence();
  for (unsigned i = 0; i < 6000; ++i) ASSERT_EQ(store.get(std::to_string(i)), noise(1000, i));
}

TEST(Arena, JoinsAndReusesWhatWasFreed) {
  Arena arena;
  const std::array blocks{arena.allocate(800), arena.allocate(800), arena.allocate(800),
                          arena.allocate(8)};
  for (const int i : {0, 2, 1}) arena.free(blocks[i]);
  EXPECT_EQ(arena.bytes_allocated(), 8U);
  EXPECT_EQ(arena.allocate(2400).offset, blocks[0].offset);
}

TEST_F(StoreTest, DamagedChunksAreErrors) {
  EXPECT_THAT(fence({{HostId{1}, Bytes("p\x05\x05")}}), HasSubstr("middle of a record"));
  EXPECT_THAT(fence({{HostId{1}, Bytes("znot zstd")}}), HasSubstr("no valid size"));
  EXPECT_THAT(fence({{HostId{1}, Bytes("")}}), HasSubstr("no known encoding"));
}

TEST(Chunk, IsCompressedOnlyWhereThatPays) {
  std::string hex = begin_chunk();
  for (const unsigned char byte : noise(30'000)) hex += fmt::format("{:02x}", byte);
  const Bytes packed = ChunkPacker().pack(Bytes(hex));
  EXPECT_LT(packed.size(), hex.size() * 6 / 10);
  std::string buffer;
  EXPECT_EQ(unpack_chunk(packed.view(), buffer), content_of(hex));

  const Bytes random(begin_chunk() + noise(60'000));
  EXPECT_EQ(ChunkPacker().pack(random).view().data(), random.view().data());
}

TEST(Patch, CannotClaimMoreThanItCouldHold) {
  const std::string two_gibibytes = "\x28\xb5\x2f\xfd\xa0\xff\xff\xff\x7f";
  EXPECT_THAT(error_of(apply_patch("before", two_gibibytes)), HasSubstr("no valid size"));

  const std::string densest(8'000'000, 'x');
  EXPECT_TRUE(apply_patch("before", make_patch("before", densest)) == densest);
}

TEST(ProcessMapping, SpellsEveryRoundOut) {
  EXPECT_EQ(process_mapping(block_layout({2, 2})), "(vector,(0,2,2))");
  EXPECT_EQ(process_mapping(block_layout({3, 2, 2})), "(vector,(0,1,3),(1,2,2))");
  EXPECT_EQ(process_mapping(cyclic_layout({3, 2})), "(vector,(0,2,1),(0,2,1),(0,1,1))");
  EXPECT_EQ(process_mapping(cyclic_layout({83, 83}))->size(), 672U);
  EXPECT_EQ(process_mapping(cyclic_layout({84, 84})), std::nullopt);
}

}  // namespace
}  // namespace ramify::pmi::store
