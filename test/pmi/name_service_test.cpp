#include "pmi/name_service.h"

#include "test/support.h"

namespace ramify::pmi {
namespace {

using namespace std::chrono_literals;
using proto::LauncherReply;

class NameServiceTest : public testing::Test {
 protected:
  using Reply = std::shared_ptr<std::optional<LauncherReply>>;

  Reply serve(proto::LauncherRequest request, const std::string& world = "first") {
    request.mutable_caller()->set_name_space(world);
    auto reply = std::make_shared<std::optional<LauncherReply>>();
    names.serve(request, [reply](LauncherReply outcome) { *reply = std::move(outcome); }, start);
    return reply;
  }

  LauncherReply::Kind publish(const std::string& key, const std::string& value,
                              proto::KeyValue name = {}) {
    proto::LauncherRequest request;
    name.set_key(key);
    name.set_value(value);
    *request.mutable_publish()->add_names() = name;
    return serve(request)->value().kind();
  }

  static proto::LauncherRequest lookup(const std::string& key, bool waits = false,
                                       Duration timeout = {}) {
    proto::LauncherRequest request;
    request.mutable_lookup()->add_keys(key);
    request.mutable_lookup()->set_min_found(waits ? 1 : 0);
    request.mutable_lookup()->set_timeout_ms(timeout.count());
    return request;
  }

  const TimePoint start{1h};
  std::vector<std::string> slow;
  NameService names{
      [this](const proto::ProcessName&, const std::string& key) { slow.push_back(key); }};
};

TEST_F(NameServiceTest, ALookupWaitsOnlyIfAskedTo) {
  EXPECT_EQ(serve(lookup("port"))->value().kind(), LauncherReply::NOT_FOUND);
  const Reply waiting = serve(lookup("port", true));
  publish("other", "no");
  EXPECT_FALSE(*waiting);
  publish("port", "yes");
  EXPECT_EQ(waiting->value().names(0).value(), "yes");
  EXPECT_EQ(names.deadline(), std::nullopt);
}

TEST_F(NameServiceTest, AWaitEndsAtItsTimeoutAndALongOneIsReportedOnce) {
  const Reply brief = serve(lookup("brief", true, 2s));
  const Reply endless = serve(lookup("endless", true));
  EXPECT_EQ(names.deadline(), start + 2s);
  names.tick(start + 2s);
  EXPECT_EQ(brief->value().kind(), LauncherReply::TIMED_OUT);
  EXPECT_THAT(slow, IsEmpty());
  names.tick(start + 10s);
  names.tick(start + 30s);
  EXPECT_THAT(slow, ElementsAre("endless"));
  EXPECT_FALSE(*endless);
}

TEST_F(NameServiceTest, NamesThatExpireOnLookupMayShareAKey) {
  proto::KeyValue once;
  once.set_expires_on_lookup(true);
  EXPECT_EQ(publish("port", "a", once), LauncherReply::DONE);
  EXPECT_EQ(publish("port", "b", once), LauncherReply::DONE);
  EXPECT_EQ(publish("port", "c"), LauncherReply::NAME_TAKEN);
  EXPECT_EQ(serve(lookup("port"))->value().names(0).value(), "a");
  EXPECT_EQ(serve(lookup("port"))->value().names(0).value(), "b");
  EXPECT_EQ(serve(lookup("port"))->value().kind(), LauncherReply::NOT_FOUND);
}

TEST_F(NameServiceTest, ANameForOneWorldIsHiddenFromOthers) {
  proto::KeyValue own;
  own.set_is_world_scoped(true);
  publish("port", "a", own);
  EXPECT_EQ(serve(lookup("port"))->value().kind(), LauncherReply::DONE);
  EXPECT_EQ(serve(lookup("port"), "second")->value().kind(), LauncherReply::NOT_FOUND);
}

TEST_F(NameServiceTest, UnpublishingMakesRoomUnderTheLimit) {
  const std::string half(NameService::max_bytes / 2, 'x');
  EXPECT_EQ(publish("a", half), LauncherReply::DONE);
  EXPECT_EQ(publish("b", half), LauncherReply::REFUSED);
  proto::LauncherRequest all_of_mine;
  all_of_mine.mutable_unpublish();
  serve(all_of_mine);
  EXPECT_EQ(publish("b", half), LauncherReply::DONE);
}

}  // namespace
}  // namespace ramify::pmi
