#include "launcher/overlay/overlay_node.h"

#include <csignal>

#include "pmi/store/blob_exchange.h"
#include "pmi/store/store.h"
#include "test/launcher/memory_tree.h"

namespace ramify::overlay {
namespace {

constexpr std::uint32_t host_count = 9;
const FenceKey everyone{"test", HostSet({0, host_count})};

class TreeTest : public testing::TestWithParam<unsigned> {
 protected:
  void end_ranks_everywhere() {
    for (std::uint32_t host = 0; host < host_count; ++host)
      tree.host(host).reach(SubtreeState::ranks_ended);
    tree.run();
  }

  MemoryTree tree{host_count, 1 + GetParam() % 4, GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Seeds, TreeTest, testing::Range(0U, 8U));

// Hosts begin before the tree is complete, and go into each next fence at their own pace.
TEST_P(TreeTest, EveryHostEndsUpWithTheSameDictionary) {
  constexpr int rounds = 3;
  constexpr int keys = 80;
  const auto key = [](std::uint32_t host, int i) { return fmt::format("{}.{}", host, i); };
  const auto value = [](std::uint32_t host, int i, int round) {
    return fmt::format("{:x>1000}", fmt::format("{} {} {}", host, i, round));
  };

  std::map<HostId, pmi::store::Store> stores;
  std::uint32_t finished = 0;
  std::function<void(HostId, int)> play = [&](HostId self, int round) {
    pmi::store::Store& store = stores.at(self);
    for (int i = 0; i < keys; ++i) store.put(key(number(self), i), value(number(self), i, round));
    store.put("contested", fmt::format("{} {}", number(self), round));
    store.fence([&, self, round](const Status& status) {
      ASSERT_TRUE(status);
      EXPECT_EQ(store.get("contested"), fmt::format("{} {}", host_count - 1, round));
      for (std::uint32_t host = 0; host < host_count; ++host) {
        for (int i = 0; i < keys; i += 13)
          ASSERT_EQ(store.get(key(host, i)), value(host, i, round));
      }
      round + 1 < rounds ? play(self, round + 1) : void(++finished);
    });
  };
  tree.only_launcher_reaches = {2, 3, 7};
  tree.on_plan = [&](HostId self) {
    stores.try_emplace(self, tree.host(number(self)).collective(), everyone, self);
    play(self, 0);
  };
  tree.launch();
  EXPECT_EQ(finished, host_count);
}

TEST_P(TreeTest, ChunksTravelBeforeTheFenceAndPastAStalledReader) {
  tree.launch();
  const Bytes block(noise(60'000));
  for (int i = 0; i < 40; ++i)
    tree.host(host_count - 1).pass_output(tree::net::Stream::output, {block});
  tree.run();
  ASSERT_LT(tree.output.size(), 40U);

  tree.bytes_carried = 0;
  for (int i = 0; i < 40; ++i) tree.host(host_count - 1).collective().contribute(everyone, block);
  tree.run();
  EXPECT_GE(tree.bytes_carried, 40 * block.size() * (host_count - 1));

  std::size_t received = 0;
  for (std::uint32_t host = 0; host < host_count; ++host) {
    EXPECT_EQ(received, 0U);
    tree.host(host).collective().enter(everyone,
                                       [&](const auto& chunks) { received += chunks.size(); });
    tree.run();
  }
  EXPECT_EQ(received, 40 * (host_count - 1));
}

TEST_P(TreeTest, AFenceOverSomeHostsWaitsOnlyForThose) {
  tree.launch();
  FenceKey pair{"pair"};
  std::map<std::uint32_t, std::string> heard;
  for (const std::uint32_t host : {2, 8}) pair.hosts.insert(HostId{host});
  for (const std::uint32_t host : {2, 8}) {
    tree.host(host).collective().contribute(pair, Bytes(std::to_string(host)));
    tree.host(host).collective().enter(
        pair, [&, host](const auto& chunks) { heard[host] = chunks.at(0).chunk.view(); });
  }
  tree.run();
  EXPECT_THAT(heard, ElementsAre(std::pair{2U, "8"}, std::pair{8U, "2"}));
}

TEST_P(TreeTest, ARepeatedPmixFenceCarriesOnlyWhatChanged) {
  tree.launch();
  std::deque<pmi::store::BlobExchange> exchanges;
  std::vector<std::string> blobs;
  for (std::uint32_t host = 0; host < host_count; ++host) {
    exchanges.emplace_back(tree.host(host).collective());
    blobs.push_back(noise(150'000, host));
  }
  const auto fence = [&] {
    tree.bytes_carried = 0;
    std::vector<std::string> results(host_count);
    for (std::uint32_t host = 0; host < host_count; ++host) {
      exchanges[host].fence(everyone, blobs[host], [&, host](const auto& all) {
        for (const Contribution& blob : all.value()) results[host] += blob.chunk.view();
      });
    }
    tree.run();
    std::string others;
    for (std::uint32_t host = 1; host < host_count; ++host) others += blobs[host];
    EXPECT_TRUE(results[0] == others);
    return tree.bytes_carried;
  };

  const std::size_t first = fence();
  EXPECT_LT(fence(), first / 100);
  for (std::string& blob : blobs) blob.insert(70'000, "a new key and its value");
  EXPECT_LT(fence(), first / 100);
}

TEST_P(TreeTest, LettersFindHostsThatTheLauncherAdopted) {
  tree.only_launcher_reaches = {1, 4, 8};
  tree.launch();
  const std::string letter = noise(700'000);
  for (std::uint32_t host = 1; host < host_count; ++host)
    tree.host(0).send_message(HostId{host}, Bytes(letter));
  tree.run();
  for (std::uint32_t host = 1; host < host_count; ++host) {
    EXPECT_TRUE(tree.messages[HostId{host}] == std::vector{letter}) << host;
  }
}

TEST_P(TreeTest, InputForTheFirstRankGoesToOneHost) {
  tree.launch();
  tree.launcher().send_input({Bytes("typed")});
  tree.run();
  EXPECT_THAT(tree.input, ElementsAre(std::pair{HostId{0}, "typed"}));
}

TEST_P(TreeTest, FailuresAndExitsAreMerged) {
  tree.launch();
  for (std::uint32_t host = 0; host < host_count; ++host) {
    proto::Failure failure;
    failure.set_wait_status(9);
    tree.host(host).report(failure);
  }
  tree.run();
  EXPECT_EQ(tree.reports.size(), 1U);
  EXPECT_FALSE(tree.reached.contains(SubtreeState::ranks_ended));
  end_ranks_everywhere();
  EXPECT_TRUE(tree.reached.contains(SubtreeState::ranks_ended));
}

TEST_P(TreeTest, AHostThatNobodyReachesIsNamed) {
  tree.nobody_reaches = {5};
  tree.launch();
  ASSERT_EQ(tree.reports.size(), 1U);
  EXPECT_EQ(tree.reports[0].failure().host(), 5U);
  EXPECT_EQ(tree.reports[0].failure().unreachable(), "no route");
}

TEST_P(TreeTest, ARollCallNamesOnlyTheSilentHost) {
  tree.launch();
  tree.silence(GetParam());
  proto::AgentCommand order;
  order.mutable_status_query()->set_number(1);
  tree.launcher().broadcast(order);
  tree.run();
  proto::StatusReply answer;
  answer.set_query_number(1);
  for (std::uint32_t host = 0; host < host_count; ++host)
    tree.host(host).answer_status_query(answer);
  tree.pass_deadlines();
  ASSERT_EQ(tree.reports.size(), 1U);
  EXPECT_THAT(tree.reports[0].status_reply().silent().hosts(),
              ElementsAre(GetParam(), GetParam() + 1));
}

TEST_P(TreeTest, AHostThatDoesNotHearSigkillIsLostAlone) {
  tree.launch();
  tree.silence(GetParam());
  proto::AgentCommand order;
  order.set_end_with_signal(SIGKILL);
  tree.launcher().broadcast(order);
  end_ranks_everywhere();
  tree.pass_deadlines();
  ASSERT_EQ(tree.reports.size(), 2U);
  EXPECT_EQ(tree.reports[1].loss_details().host(), GetParam());
  EXPECT_TRUE(tree.reached.contains(SubtreeState::ranks_ended));
}

TEST_P(TreeTest, ALostHostIsNamedAndNotWaitedFor) {
  tree.launch();
  tree.cut_off(GetParam());
  end_ranks_everywhere();
  ASSERT_EQ(tree.reports.size(), 2U);
  EXPECT_EQ(tree.reports[0].failure().host(), GetParam());
  EXPECT_EQ(tree.reports[1].loss_details().lost(), "its cable was cut");
  EXPECT_TRUE(tree.reached.contains(SubtreeState::ranks_ended));
}

}  // namespace
}  // namespace ramify::overlay
