#include "launcher/overlay/overlay_node.h"

#include <csignal>
#include <deque>

#include "pmi/store/blob_exchange.h"
#include "pmi/store/store.h"
#include "pmi/world.h"
#include "test/sim/member.h"
#include "test/support.h"
#include "tree/shape.h"

namespace ramify::overlay {
namespace {

constexpr std::uint32_t host_count = 9;
const FenceKey everyone{"test", HostSet({0, host_count})};

// A tree of bare OverlayNodes on the simulator's network, which records what reaches each. The seed
// decides the fanout, and the order in which hosts start and frames arrive.
class TestTree {
 public:
  explicit TestTree(unsigned seed)
      : scenario{.seed = seed,
                 .costs = {.login = {}, .launch = {}},
                 .jitter = std::chrono::milliseconds(2)} {
    plan.mutable_tree()->set_fanout(1 + seed % 4);
  }

  OverlayNode& launcher() { return launcher_.node(); }
  OverlayNode& host(std::uint32_t host) { return member(host).node(); }
  sim::Member& member(std::uint32_t host) { return *hosts_.at(host); }

  void launch() {
    proto::AgentCommand command;
    *command.mutable_plan() = plan;
    launcher().broadcast(command);
    run();
  }
  // This is long enough for all traffic, and too short for any deadline.
  void run() { network.queue.run_for(std::chrono::seconds(1)); }
  void pass_deadlines() { network.queue.run_for(std::chrono::seconds(5)); }

  sim::Scenario scenario;
  sim::Simulation network{scenario, [this](Range subtree) -> sim::Member& {
                            replaced_.push_back(std::move(hosts_[subtree.first]));
                            return *(hosts_[subtree.first] = std::make_unique<Node>(
                                         *this, tree::root_of(subtree), tree::below_root(subtree)));
                          }};
  proto::LaunchPlan plan;
  std::function<void(HostId, const proto::LaunchPlan&)> on_plan = [](HostId, const auto&) {};

  std::set<SubtreeState> reached;
  std::vector<proto::AgentReport> reports;
  std::deque<tree::net::CreditedMessage> output;
  std::map<HostId, std::string> input;
  std::map<HostId, std::vector<std::string>> messages;

 private:
  class Node final : public sim::Member {
   public:
    Node(TestTree& owner, std::optional<HostId> self, Range descendants)
        : Member(owner.network), node_(self, descendants, with_children(owner.actions_of(self))) {}
    OverlayNode& node() override { return node_; }

   private:
    OverlayNode node_;
  };

  OverlayNode::Actions actions_of(std::optional<HostId> self) {
    return {
        .on_command =
            [this, self](const proto::AgentCommand& command) {
              if (self && command.has_plan()) on_plan(*self, command.plan());
            },
        .on_message = [this, self](
                          HostId, std::string text) { messages[*self].push_back(std::move(text)); },
        .on_input = [this, self](const auto& block) { input[*self] += block.bytes.view(); },
        .on_report = [this](const proto::AgentReport& report) { reports.push_back(report); },
        .on_output = [this](auto, auto fragment) { output.push_back(std::move(fragment)); },
        .on_state = std::bind_front(&TestTree::on_state, this)};
  }

  void on_state(SubtreeState state) {
    if (plan.has_farm()) return;  // Its tree is never complete.
    EXPECT_TRUE(reached.insert(state).second) << "a state was reached twice";
    if (state != SubtreeState::linked) return;
    proto::AgentCommand command;
    command.mutable_tree_complete();
    launcher().broadcast(command);
  }

  std::map<std::uint32_t, std::unique_ptr<Node>> hosts_;
  std::vector<std::unique_ptr<Node>> replaced_;  // The network may still refer to them.
  Node launcher_{*this, std::nullopt, {0, host_count}};
};

class TreeTest : public testing::TestWithParam<unsigned> {
 protected:
  void end_ranks_everywhere() {
    for (std::uint32_t host = 0; host < host_count; ++host)
      tree.host(host).reach(SubtreeState::ranks_ended);
    tree.run();
  }

  TestTree tree{GetParam()};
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
  tree.scenario.only_launcher_reaches = {2, 3, 7};
  tree.on_plan = [&](HostId self, const proto::LaunchPlan&) {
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

  tree.network.bytes_carried = 0;
  for (int i = 0; i < 40; ++i) tree.host(host_count - 1).collective().contribute(everyone, block);
  tree.run();
  EXPECT_GE(tree.network.bytes_carried, 40 * block.size() * (host_count - 1));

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
    tree.network.bytes_carried = 0;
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
    return tree.network.bytes_carried;
  };

  const std::size_t first = fence();
  EXPECT_LT(fence(), first / 100);
  for (std::string& blob : blobs) blob.insert(70'000, "a new key and its value");
  EXPECT_LT(fence(), first / 100);
}

TEST_P(TreeTest, MessagesFindHostsThatTheLauncherAdopted) {
  tree.scenario.only_launcher_reaches = {1, 4, 8};
  tree.launch();
  const std::string message = noise(700'000);
  for (std::uint32_t host = 1; host < host_count; ++host)
    tree.host(0).send_message(HostId{host}, Bytes(message));
  tree.run();
  for (std::uint32_t host = 1; host < host_count; ++host) {
    EXPECT_TRUE(tree.messages[HostId{host}] == std::vector{message}) << host;
  }
}

TEST_P(TreeTest, AHostGetsOnlyItsSubtreesPartOfTheHostTable) {
  std::map<std::uint32_t, std::uint32_t> listed;
  tree.on_plan = [&](HostId self, const proto::LaunchPlan& plan) {
    EXPECT_EQ(plan.first_listed_host(), number(self));
    for (std::uint32_t host = number(self); const auto& entry : plan.hosts())
      EXPECT_EQ(entry.address(), std::to_string(host++));
    listed[number(self)] = plan.hosts().size();
  };
  const auto list_hosts = [&](Range hosts) {
    tree.plan.clear_hosts();
    tree.plan.set_first_listed_host(hosts.first);
    for (std::uint32_t host = hosts.first; host < hosts.end; ++host)
      tree.plan.add_hosts()->set_address(std::to_string(host));
  };
  const Range spawned{host_count, host_count + 5};
  tree.scenario.only_launcher_reaches = {1, 4, 8, host_count + 1};
  list_hosts({0, host_count});
  tree.launch();

  tree.reached.clear();
  list_hosts(spawned);
  *tree.plan.mutable_world() = pmi::World{
      .layout = block_layout(Counts(spawned.size(), 1)),
      .host_names = {"a", "b", "c", "d", "e"},
      .first_host =
          HostId{spawned.first}}.encode();
  tree.launcher().add_world(tree.plan);
  tree.run();

  std::map<std::uint32_t, std::uint32_t> expected;
  for (std::vector<Range> pending{{0, host_count}, spawned}; !pending.empty();) {
    const Range hosts = pending.back();
    pending.pop_back();
    for (const Range subtree : tree::divide(hosts, tree.plan.tree().fanout())) {
      expected[subtree.first] = subtree.size();
      pending.push_back(tree::below_root(subtree));
    }
  }
  EXPECT_EQ(listed, expected);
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
  tree.network.unreachable = {5};
  tree.launch();
  ASSERT_EQ(tree.reports.size(), 1U);
  EXPECT_EQ(tree.reports[0].failure().host(), 5U);
  EXPECT_EQ(tree.reports[0].failure().unreachable(),
            "ssh exited with status 255, saying 'no route'");
}

TEST_P(TreeTest, AHostThatNeverAnswersTimesOut) {
  tree.scenario.start_timeout = std::chrono::seconds(1);
  tree.network.unresponsive = {GetParam()};
  tree.launch();
  tree.pass_deadlines();
  ASSERT_EQ(tree.reports.size(), 1U);
  EXPECT_EQ(tree.reports[0].failure().host(), GetParam());
  EXPECT_EQ(tree.reports[0].failure().start_timed_out(), "ssh gave no answer in 1s");
}

TEST_P(TreeTest, AStatusQueryNamesOnlyTheSilentHost) {
  tree.launch();
  tree.member(GetParam()).silence_parent_link();
  proto::AgentCommand command;
  command.mutable_status_query()->set_number(1);
  tree.launcher().broadcast(command);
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
  tree.member(GetParam()).silence_parent_link();
  proto::AgentCommand command;
  command.set_end_with_signal(SIGKILL);
  tree.launcher().broadcast(command);
  end_ranks_everywhere();
  tree.pass_deadlines();
  ASSERT_EQ(tree.reports.size(), 2U);
  EXPECT_EQ(tree.reports[1].loss_details().host(), GetParam());
  EXPECT_TRUE(tree.reached.contains(SubtreeState::ranks_ended));
}

TEST_P(TreeTest, ALostHostIsNamedAndNotWaitedFor) {
  tree.launch();
  tree.member(GetParam()).exit();
  end_ranks_everywhere();
  ASSERT_EQ(tree.reports.size(), 2U);
  EXPECT_EQ(tree.reports[0].failure().host(), GetParam());
  EXPECT_EQ(tree.reports[1].loss_details().lost(),
            "ssh exited with status 255, saying 'connection closed'");
  EXPECT_TRUE(tree.reached.contains(SubtreeState::ranks_ended));
}

TEST_P(TreeTest, AFarmReachesEveryHostButThoseThatItHasLost) {
  tree.plan.set_farm("");
  tree.launch();
  const std::set<std::uint32_t> lost{GetParam(), (GetParam() + 5) % host_count};
  for (const std::uint32_t host : lost) {
    tree.member(host).exit();
    tree.run();
  }
  std::set<std::uint32_t> reported;
  for (const proto::AgentReport& report : tree.reports) {
    if (report.has_failure()) reported.insert(report.failure().host());
  }
  EXPECT_EQ(reported, lost);

  for (std::uint32_t host = 0; host < host_count; ++host)
    tree.launcher().send_message(HostId{host}, Bytes("task"));
  tree.run();
  for (std::uint32_t host = 0; host < host_count; ++host) {
    if (!lost.contains(host)) {
      EXPECT_THAT(tree.messages[HostId{host}], ElementsAre("task")) << host;
    }
  }
}

}  // namespace
}  // namespace ramify::overlay
