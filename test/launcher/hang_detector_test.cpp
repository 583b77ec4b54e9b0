#include "launcher/step/hang_detector.h"

#include "launcher/overlay/reductions.h"
#include "test/support.h"

namespace ramify::overlay {
namespace {

using namespace std::chrono_literals;

proto::FenceId fence_of_all(const std::string& name, std::uint64_t number) {
  proto::FenceId fence;
  fence.set_name(name);
  fence.set_number(number);
  store_ranges(RankSet({0, 8}), *fence.mutable_ranks());
  return fence;
}

TEST(RankSummary, StaysSmallAndCountsTheRest) {
  std::vector<std::string> names;
  proto::RankSummary total;
  for (std::uint32_t host = 0; host < 5000; ++host) {
    names.push_back(fmt::format("n{}", host));
    merge(total, make_summary(HostId{host}, RankSet({4 * host, 4 * host + 1})));
  }
  EXPECT_LT(total.ByteSizeLong(), 200);
  EXPECT_THAT(format_ranks(total, names), testing::EndsWith(",124 and 4968 more on n[0-4999]"));
}

class HangDetectorTest : public testing::Test {
 protected:
  // The hosts answer each status query at once, with these ranks absent.
  void wait(Duration time, const RankSet& absent) {
    const TimePoint until = now + time;
    while (detector.deadline() && *detector.deadline() <= until) {
      detector.tick(now = std::max(now, *detector.deadline()));
      proto::StatusReply reply;
      reply.set_query_number(commands.back().status_query().number());
      if (!absent.empty()) *reply.mutable_absent() = make_summary(HostId{1}, absent);
      detector.on_reply(reply, now);
    }
    now = until;
  }

  const std::vector<std::string> names{"n1", "n2"};
  TimePoint now{};
  std::vector<proto::AgentCommand> commands;
  std::vector<std::string> said;
  std::string progress;
  step::HangDetector detector{
      names,
      now,
      {.broadcast = [this](const proto::AgentCommand& command) { commands.push_back(command); },
       .print = [this](std::string message) { said.push_back(std::move(message)); },
       .show_progress = [this](std::string line) { progress = std::move(line); }}};
};

TEST_F(HangDetectorTest, SaysEverMoreRarelyWhomAFenceWaitsFor) {
  detector.on_tree_linked();
  detector.on_slow_fence(fence_of_all("pmi", 0), now);
  wait(9s, RankSet({6, 8}));
  EXPECT_EQ(progress, "starting, 9s: waiting for ranks 6-7 on n2");
  EXPECT_THAT(said, IsEmpty());
  wait(2min, RankSet({6, 8}));
  EXPECT_THAT(said, ElementsAre("still waiting after 10s: ranks 6-7 on n2 had not entered the "
                                "fence that the others wait in",
                                HasSubstr("after 30s"), HasSubstr("after 1m10s")));
}

TEST_F(HangDetectorTest, NamesASilentHostBeforeRanksThatMerelyRun) {
  proto::StatusReply reply;
  *reply.mutable_silent() = make_summary(HostId{1}, {});
  *reply.mutable_running() = make_summary(HostId{0}, RankSet({0, 1}));
  EXPECT_EQ(detector.explain(reply), "n2 did not answer");
}

TEST_F(HangDetectorTest, FallsQuietWhenTheFenceHasEnded) {
  detector.on_tree_linked();
  detector.on_slow_fence(fence_of_all("pmi", 0), now);
  wait(2s, RankSet({6, 8}));
  wait(1min, {});
  EXPECT_EQ(progress, "");
  EXPECT_THAT(said, IsEmpty());
  EXPECT_EQ(detector.deadline(), std::nullopt);
}

TEST_F(HangDetectorTest, HoldsASlowFenceUntilEveryAgentCanHearIt) {
  detector.on_slow_fence(fence_of_all("pmi", 0), now);
  EXPECT_THAT(commands, IsEmpty());
  detector.on_tree_linked();
  ASSERT_EQ(commands.size(), 1);
  EXPECT_EQ(commands[0].slow_fence().name(), "pmi");
}

}  // namespace
}  // namespace ramify::overlay
