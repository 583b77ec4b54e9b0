#include <string>
#include <vector>

#include "base/file.h"
#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Job 1 is an array whose tasks take half a node each. The first four run.
class ShortJobsTest : public ControllerFixture {
 protected:
  ShortJobsTest() { submit(batch_job(4, "1-20")); }

  // No time passes, and the controller has yet to hear of it.
  void succeed(std::uint32_t job) {
    for (auto& [node, daemon] : daemons) daemon.end(job, client::script_result(0));
  }
  // Tasks 5 to 8 take their places.
  void end_the_first_four() {
    for (std::uint32_t job = 1; job <= 4; ++job) succeed(job);
    run();
  }
  std::size_t offers() const { return daemons.at(n1).offers + daemons.at(n2).offers; }
  std::size_t starts() const {
    return daemons.at(n1).started_scripts.size() + daemons.at(n2).started_scripts.size();
  }
  std::vector<std::string> stored_log(std::uint32_t job) {
    std::vector<std::string> lines;
    for (const LogEntry& event : database->events_of(JobId{job})) lines.push_back(event.text);
    return lines;
  }
  // In SQLite's log, only the last frame of a transaction gives the size of the database.
  int transactions_since_checkpoint() {
    constexpr std::size_t log_header = 32, frame_header = 24;
    const auto page =
        static_cast<std::size_t>(database->sql().query("PRAGMA page_size").only_number());
    const std::string log = read_file(directory / "queue.db-wal").value();
    int count = 0;
    for (std::size_t frame = log_header; frame < log.size(); frame += frame_header + page) {
      if (log.substr(frame + 4, 4) != std::string(4, '\0')) ++count;
    }
    return count;
  }
  // The node's report arrives, and nothing that the controller sends after it.
  void succeed_and_fall_silent(std::uint32_t job, NodeId node) {
    succeed(job);
    FakeDaemon& daemon = daemons.at(node);
    controller->on_request(daemon.link.value(), daemon.outbox.back());
    daemon.is_cut_off = true;
  }
};

TEST_F(ShortJobsTest, OnlyTheJobThatFollowsAShortOneNeedsNoOffer) {
  run(answer_time);
  end_script(1, 0);
  EXPECT_THAT(states(5, 2), ElementsAre("running", "pending"));
  EXPECT_EQ(offers(), 4U);
  run(1ms);
  end_script(2, 0);
  EXPECT_THAT(states(5, 2), ElementsAre("running", "running"));
  EXPECT_EQ(offers(), 5U);
}

TEST_F(ShortJobsTest, AReportStandsForAnAnswerOnlyInItsOwnCycle) {
  RpcRequest hold;
  hold.mutable_hold()->add_jobs("1");
  call(hold);
  succeed_and_fall_silent(1, n1);
  run();
  submit(batch_job(4));
  run(1s);
  EXPECT_THAT(states(21, 1), ElementsAre("pending"));
}

TEST_F(ShortJobsTest, AReportThatAStoppedControllerActsOnLateStandsForNoAnswer) {
  succeed_and_fall_silent(1, n1);
  now += 1s;
  run(1s);
  EXPECT_THAT(states(5, 1), ElementsAre("pending"));
}

TEST_F(ShortJobsTest, AStartWithoutAnOfferIsSentAgainIfItWasLost) {
  succeed_and_fall_silent(1, n1);
  run(1s);
  EXPECT_THAT(states(5, 1), ElementsAre("running"));
  EXPECT_THAT(stored_log(5), IsEmpty());
  restart();
  EXPECT_THAT(daemons.at(n1).started_scripts, Contains(5U));
  EXPECT_EQ(starts(), 5U);
}

TEST_F(ShortJobsTest, EndsThatComeTogetherShareOneTransactionWithTheNextStarts) {
  end_the_first_four();
  database->sql().checkpoint();
  for (std::uint32_t job = 5; job <= 8; ++job) succeed(job);
  run();
  EXPECT_EQ(starts(), 12U);
  EXPECT_THAT(stored_log(8), Contains("started on n2"));
  EXPECT_EQ(transactions_since_checkpoint(), 1);
}

TEST_F(ShortJobsTest, TheReportOfAStartIsSavedSoonAndSurvivesACrashBeforeThat) {
  end_the_first_four();
  EXPECT_THAT(stored_log(5), IsEmpty());
  restart();
  EXPECT_THAT(stored_log(5), Contains("started on n1"));
  EXPECT_EQ(starts(), 8U);

  end_script(5, 0);
  EXPECT_THAT(stored_log(9), IsEmpty());
  run(50ms);
  EXPECT_THAT(stored_log(9), Contains("started on n1"));
}

TEST_F(ShortJobsTest, TheLogTellsOfAStartAsSoonAsItIsAskedFor) {
  end_the_first_four();
  RpcRequest log;
  log.set_log("1_5");
  EXPECT_THAT(call(log).json(), HasSubstr("started on n1"));
}

}  // namespace
}  // namespace ramify::controller
