#include <gmock/gmock.h>

#include "launcher/cmd/datetime.h"
#include "launcher/controller/bootstrap_planner.h"
#include "launcher/controller/submission.h"
#include "tree/net/secure_channel.h"

namespace ramify::sched {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

TEST(BootstrapPlanner, SpreadsTheWorkOverDaemonsAndTakesBackWhatTheyCannotDo) {
  std::map<NodeId, controller::BootstrapPlanner::Helper> helpers;
  controller::BootstrapPlanner planner(
      [&](controller::BootstrapPlanner::Helper helper, NodeId node) { helpers[node] = helper; });
  for (std::uint32_t node = 0; node < 100; ++node) planner.want(NodeId{node}, false);
  EXPECT_EQ(helpers.size(), controller::BootstrapPlanner::fanout);

  planner.add_helper(NodeId{0});
  EXPECT_EQ(helpers.size(), 2 * controller::BootstrapPlanner::fanout);
  EXPECT_EQ(helpers.at(NodeId{16}), NodeId{0});

  EXPECT_FALSE(planner.on_result(NodeId{0}, NodeId{16}, false));
  EXPECT_TRUE(planner.on_result(std::nullopt, NodeId{0}, true));
  EXPECT_EQ(helpers.at(NodeId{16}), std::nullopt);
  EXPECT_TRUE(planner.on_result(std::nullopt, NodeId{16}, false));
  EXPECT_EQ(planner.wanted().size(), 98U);
}

TEST(Submission, Arrays) {
  EXPECT_EQ(controller::parse_array("3,1,8-20:4,1%2")->indexes.to_string(), "1,3,8,12,16,20");
  EXPECT_EQ(controller::parse_array("0-9%2")->throttle, 2U);
  for (const char* text : {"", "a", "5-1", "1-", "1-5:0", "1,,2", "1%x", "-1", "0-4294967295"}) {
    EXPECT_FALSE(controller::parse_array(text)) << text;
  }
}

TEST(Submission, Dependencies) {
  std::vector<std::string> spelled;
  const controller::DependencySpec all =
      controller::parse_dependencies("AfterOK:1:2_3,7,singleton").value();
  std::ranges::transform(all.list, std::back_inserter(spelled), controller::format_dependency);
  EXPECT_THAT(spelled, ElementsAre("afterok:1", "afterok:2_3", "afterany:7", "singleton"));
  EXPECT_TRUE(controller::parse_dependencies("afterok:1?afternotok:2")->one_is_enough);
  for (const char* text : {"afterok", "later:1", "singleton:1", "afterok:1,afterok:2?afterok:3"}) {
    EXPECT_FALSE(controller::parse_dependencies(text)) << text;
  }
}

TEST(Datetime, IsReadInLocalTime) {
  const Time noon = cmd::parse_datetime("2030-06-15T12:00", Time()).value();
  EXPECT_EQ(client::format_time(noon), "2030-06-15 12:00:00");
  const std::map<std::string, Duration> offsets{{"now", 0h},       {"+90m", 90min},
                                                {"NOW+1h", 1h},    {"18:00", 6h},
                                                {"11:00:00", 23h}, {"2030-06-16", 12h}};
  for (const auto& [text, offset] : offsets)
    EXPECT_EQ(cmd::parse_datetime(text, noon), noon + offset) << text;
  for (const char* text : {"", "soon", "25:00", "2030-02-30", "+", "12"})
    EXPECT_FALSE(cmd::parse_datetime(text, noon)) << text;
}

TEST(EncryptedMessage, OpensOnlyWholeAndWithItsSecret) {
  const tree::net::Secret secret = tree::net::random_secret();
  const std::string message = tree::net::encrypt_message(secret, "request");
  EXPECT_EQ(tree::net::decrypt_message(secret, message), "request");
  EXPECT_FALSE(tree::net::decrypt_message(tree::net::random_secret(), message));
  for (std::size_t i = 0; i < message.size(); ++i) {
    std::string altered = message;
    altered[i] = static_cast<char>(~altered[i]);
    EXPECT_FALSE(tree::net::decrypt_message(secret, altered));
    EXPECT_FALSE(tree::net::decrypt_message(secret, message.substr(0, i)));
  }
}

}  // namespace
}  // namespace ramify::sched
