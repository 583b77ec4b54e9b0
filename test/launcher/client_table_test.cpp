#include "launcher/controller/client_table.h"

#include <gmock/gmock.h>

#include <map>
#include <set>
#include <string>
#include <vector>

namespace ramify::controller {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

// With 36 descriptors and one node there is room for 8 links, of which 6 may last.
class ClientTableTest : public testing::Test {
 protected:
  static RpcRequest step_request() {
    RpcRequest request;
    request.mutable_step();
    return request;
  }
  static RpcResponse grant() {
    RpcResponse response;
    response.mutable_grant();
    return response;
  }

  LinkId accept(Duration silence = {}) {
    EXPECT_FALSE(table.is_full());
    const LinkId link{++last_link};
    open.insert(link);
    table.on_accept(link, silence);
    return link;
  }
  LinkId connect(RpcRequest request, const std::string& token = "") {
    const LinkId link = accept();
    table.on_authenticated(link);
    request.set_token(token.empty() ? std::to_string(number(link)) : token);
    table.on_request(link, request);
    table.defer_surplus();
    return link;
  }
  void connect_steps(int count) {
    for (int i = 0; i < count; ++i) connect(step_request());
  }
  LinkId come_back(LinkId old) {
    RpcRequest request = step_request();
    request.set_ticket(sent.at(old).back().deferral().ticket());
    return connect(request, request.ticket());
  }
  void close(LinkId link) {
    open.erase(link);
    table.on_close(link, {});
  }
  void pass(Duration time) {
    for (const TimePoint end = now + time; now < end; table.process_timers())
      table.advance_to(now += 50ms);
  }

  TimePoint now;
  std::uint64_t last_link = 0;
  std::set<LinkId> open;
  std::map<LinkId, std::vector<RpcResponse>> sent;
  std::map<LinkId, std::size_t> buffered;
  std::vector<ClientId> requesters;
  std::map<ClientId, ErrorCode> lost;
  std::set<ClientId> away, daemons;
  std::vector<std::string> log;
  ClientTable table{
      36,
      1,
      {.send = [this](LinkId link, const RpcResponse& response) { sent[link].push_back(response); },
       .close = [this](LinkId link) { open.erase(link); },
       .buffered = [this](LinkId link) { return buffered[link]; },
       .on_request =
           [this](ClientId client, LinkId, const RpcRequest& request) {
             requesters.push_back(client);
             if (request.has_registration()) daemons.insert(client);
           },
       .on_disconnect = [this](ClientId client, const Error& error) { lost[client] = error.code; },
       .set_away =
           [this](ClientId client, bool is_away) {
             away.erase(client);
             if (is_away) away.insert(client);
           },
       .is_daemon = [this](ClientId client) { return daemons.contains(client); },
       .log = [this](const std::string& text) { log.push_back(text); }}};
};

TEST_F(ClientTableTest, TheNewestWaitersAreDeferredAndLeaveRoom) {
  connect_steps(100);
  EXPECT_EQ(open.size(), 6U);
  EXPECT_EQ(*open.rbegin(), LinkId{6});
  EXPECT_EQ(away.size(), 94U);
  EXPECT_THAT(lost, IsEmpty());
  EXPECT_THAT(sent[LinkId{7}].back().notice(),
              HasSubstr("'ulimit -Hn' (LimitNOFILE for a service) above 36"));
  EXPECT_EQ(log.size(), 1U);
}

TEST_F(ClientTableTest, AClientThatComesBackKeepsItsPlaceAndGetsWhatItMissed) {
  connect_steps(8);
  close(LinkId{1});
  come_back(LinkId{8});
  RpcResponse notice;
  notice.set_notice("it waits");
  table.send(ClientId{7}, notice);
  const LinkId link = come_back(LinkId{7});
  EXPECT_THAT(away, ElementsAre(ClientId{8}));
  ASSERT_EQ(sent[link].size(), 1U);
  EXPECT_EQ(sent[link][0].notice(), "it waits");
  EXPECT_EQ(requesters.size(), 8U);  // A repeated request is not passed on.
  close(link);
  EXPECT_TRUE(lost.contains(ClientId{7}));
}

TEST_F(ClientTableTest, AHolderIsDeferredOnlyAfterAllWaiters) {
  connect_steps(6);
  for (std::uint64_t id = 2; id <= 8; ++id) {
    if (id > 6) table.on_authenticated(accept());
    if (id > 6) table.on_request(LinkId{id}, step_request());
    table.send(ClientId{id}, grant());
  }
  table.defer_surplus();
  EXPECT_THAT(away, ElementsAre(ClientId{1}, ClientId{8}));
}

TEST_F(ClientTableTest, AClientThatStaysAwayIsLostButNotWhileTheControllerIsStopped) {
  connect_steps(7);
  table.send(ClientId{7}, grant());
  now += 1h;
  pass(1s);
  EXPECT_TRUE(table.has_undelivered());
  pass(ClientTable::return_timeout - 1s);
  EXPECT_FALSE(table.has_undelivered());
  EXPECT_THAT(lost, IsEmpty());
  pass(2s);
  EXPECT_THAT(lost, ElementsAre(Pair(ClientId{7}, ErrorCode::timed_out)));
  come_back(LinkId{7});
  EXPECT_EQ(requesters.back(), ClientId{8});
}

TEST_F(ClientTableTest, IdleConnectionsGiveWayAndDaemonsNever) {
  RpcRequest registration;
  registration.mutable_registration();
  const LinkId daemon = connect(registration);
  const LinkId idle = connect({});
  pass(100ms);
  for (int i = 0; i < 7; ++i) accept();
  EXPECT_TRUE(table.is_full());
  pass(ClientTable::max_idle_time - 100ms);
  EXPECT_TRUE(sent[idle].back().has_deferral());
  // One that was silent in the kernel's queue has had its time.
  const LinkId silent = accept(5s);
  table.process_timers();
  EXPECT_FALSE(open.contains(silent));
  EXPECT_TRUE(open.contains(daemon));
  EXPECT_FALSE(table.is_full());
}

TEST_F(ClientTableTest, AClientThatAsksWithoutReadingIsDropped) {
  const LinkId hasty = connect({});
  for (int i = 0; i < 100; ++i) table.on_request(hasty, {});
  EXPECT_EQ(requesters.size(), ClientTable::max_unanswered);
  const LinkId deaf = connect({});
  buffered[deaf] = 2 * mebibyte;
  table.on_request(deaf, {});
  EXPECT_THAT(open, IsEmpty());
  EXPECT_THAT(sent[deaf].back().error(), HasSubstr("without reading"));
}

TEST_F(ClientTableTest, TheLargestStalledBuffersAreDroppedOnlyPastTheLimit) {
  const LinkId small = connect({});
  const LinkId large = connect({});
  buffered = {{small, mebibyte}, {large, ClientTable::max_buffered - mebibyte}};
  pass(5s);
  const LinkId reading = connect({});
  EXPECT_EQ(open.size(), 3U);
  buffered[reading] = ClientTable::max_buffered - mebibyte;
  pass(500ms);
  EXPECT_THAT(open, ElementsAre(small, reading));
  EXPECT_THAT(lost, ElementsAre(Pair(ClientId{2}, ErrorCode::timed_out)));
}

TEST(CheckDescriptors, RefusesMoreNodesThanDescriptors) {
  EXPECT_TRUE(check_descriptors(64, 30));
  EXPECT_THAT(check_descriptors(1024, 2000).error().message, HasSubstr("to at least 3024"));
}

}  // namespace
}  // namespace ramify::controller
