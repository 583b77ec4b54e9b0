#include "launcher/agent/rank_progress.h"
#include "launcher/stacks/merger.h"
#include "launcher/step/hang_schedule.h"
#include "test/support.h"

namespace ramify {
namespace {

using namespace std::chrono_literals;

// A rank of two threads, which is read once a second.
class RankProgressTest : public testing::Test {
 protected:
  using State = agent::RankProgress::State;
  static constexpr pid_t main_id = 10;
  static constexpr pid_t side_id = 11;
  static constexpr std::uint64_t in_mpi = 0x4000;

  struct Sample {
    std::uint64_t digest = 1;
    std::uint64_t return_address = in_mpi;
    bool has_returned = false;
  };

  RankProgressTest() { EXPECT_EQ(read(), State::unknown); }

  cgroup::ThreadActivity& main() { return reading.threads[0]; }
  cgroup::ThreadActivity& side() { return reading.threads[1]; }

  static void wake(cgroup::ThreadActivity& thread, int times,
                   std::chrono::microseconds each = 50us) {
    thread.sleeps += times;
    thread.cpu_time += times * each;
  }

  State read(std::optional<Sample> found = std::nullopt) {
    reading.time += 1s;
    sampled = progress.on_reading(reading);
    for (const pid_t thread : found ? sampled : std::vector<pid_t>()) {
      proto::ThreadSample sample;
      sample.set_thread(thread);
      sample.set_digest(found->digest);
      sample.set_mpi_return_address(found->return_address);
      sample.set_stops(1);
      progress.on_sample(sample, found->has_returned);
      wake(thread == main_id ? main() : side(), 2);
    }
    return progress.conclude();
  }

  State spin(std::optional<Sample> found) {
    reading.uses_mpi = true;
    main().state = 'R';
    main().cpu_time += 1s;
    return read(found);
  }

  agent::RankProgress progress;
  agent::RankProgress::Reading reading{.threads = {{main_id, 'S'}, {side_id, 'S'}},
                                       .main_thread = main_id};
  std::vector<pid_t> sampled;
};

TEST_F(RankProgressTest, ASleepingRankWaitsAndIsNotSampled) {
  reading.uses_mpi = true;
  EXPECT_EQ(read(), State::waits);
  main().state = 'D';
  EXPECT_EQ(read(), State::waits);
  EXPECT_THAT(sampled, IsEmpty());
}

TEST_F(RankProgressTest, CpuTimeInAnyThreadIsWork) {
  side().cpu_time += 5ms;
  EXPECT_EQ(read(), State::works);
  EXPECT_THAT(sampled, IsEmpty());
  wake(side(), 10'000, 20us);
  EXPECT_EQ(read(), State::works);
}

TEST_F(RankProgressTest, ARankThatGetsNoCpuWorks) {
  main().state = 'R';
  EXPECT_EQ(read(), State::works);
}

TEST_F(RankProgressTest, BytesNewThreadsAndADebuggerAreWork) {
  ++reading.bytes_moved;
  EXPECT_EQ(read(), State::works);
  side().id = 12;
  EXPECT_EQ(read(), State::works);
  reading.threads.pop_back();
  EXPECT_EQ(read(), State::works);
  main().state = 't';
  EXPECT_EQ(read(), State::works);
}

TEST_F(RankProgressTest, ALibrarysTimerIsNoWork) {
  wake(side(), 100);
  EXPECT_EQ(read(), State::waits);
}

TEST_F(RankProgressTest, SlowInputThatArrivesIsWork) {
  side().state = 'D';
  wake(side(), 1);
  EXPECT_EQ(read(), State::works);
}

TEST_F(RankProgressTest, ShortSleepsAreWork) {
  wake(main(), 10);
  EXPECT_EQ(read(), State::works);
}

TEST_F(RankProgressTest, ARankThatHasWokenIdlesUntilTheNextWait) {
  wake(main(), 1);
  EXPECT_EQ(read(), State::idles);
  EXPECT_EQ(read(), State::idles);
  progress.begin_wait();
  EXPECT_EQ(read(), State::waits);
}

TEST_F(RankProgressTest, AStoppedRankIdles) {
  main().state = 'T';
  EXPECT_EQ(read(), State::idles);
}

TEST_F(RankProgressTest, SpinningInOneMpiCallIsWaiting) {
  EXPECT_EQ(spin(Sample()), State::unknown);
  EXPECT_THAT(sampled, ElementsAre(main_id));
  EXPECT_EQ(spin(Sample()), State::waits);
}

TEST_F(RankProgressTest, ASideThreadsShortSleepsCountOnlyOutsideMpi) {
  side().kernel_function = "hrtimer_nanosleep";
  wake(side(), 10);
  EXPECT_EQ(read(), State::idles);
  spin(Sample());
  progress.begin_wait();
  wake(side(), 10);
  EXPECT_EQ(spin(Sample()), State::waits);
}

TEST_F(RankProgressTest, ALoopOfMpiCallsIsWork) {
  spin(Sample());
  EXPECT_EQ(spin(Sample{.has_returned = true}), State::works);
  EXPECT_EQ(spin(Sample{.digest = 2}), State::works);
}

TEST_F(RankProgressTest, SpinningOutsideMpiOrUntracedIsWork) {
  spin(Sample{.return_address = 0});
  EXPECT_EQ(spin(Sample{.return_address = 0}), State::works);
  spin(Sample());
  EXPECT_EQ(spin(std::nullopt), State::works);
}

TEST_F(RankProgressTest, APollThatChangesNothingIsWaiting) {
  reading.uses_mpi = true;
  for (const State expected : {State::idles, State::waits}) {
    progress.begin_wait();
    wake(main(), 1);
    EXPECT_EQ(read(Sample{.return_address = 0}), expected);
  }
  EXPECT_EQ(read(), State::waits);  // The tracer's own stop is no waking.
}

TEST(HangProgress, IsMergedOverHostsAndPages) {
  stacks::ResultMerger hosts;
  for (const bool works : {true, false}) {
    proto::QueryResult result;
    result.mutable_progress()->set_works(works);
    result.mutable_progress()->set_waits(!works);
    hosts.add(result);
  }
  stacks::ResultMerger launcher;
  for (const proto::QueryResult& page : hosts.pages(1)) launcher.add(page);
  EXPECT_TRUE(launcher.merged().progress().works());
  EXPECT_TRUE(launcher.merged().progress().waits());
}

class HangScheduleTest : public testing::Test {
 protected:
  static proto::InspectResponse answer(bool works, bool waits, Range silent = {}) {
    proto::InspectResponse response;
    response.mutable_result()->mutable_progress()->set_works(works);
    response.mutable_result()->mutable_progress()->set_waits(waits);
    store_ranges(HostSet(silent), *response.mutable_silent_hosts());
    return response;
  }

  // Returns the seconds until the hang, or -1 if a hundred such answers make none.
  long seconds_to_hang(const proto::InspectResponse& response) {
    const TimePoint start = now;
    for (int i = 0; i < 100; ++i) {
      give(response);
      if (schedule.is_hung()) return (now - start) / 1s;
    }
    return -1;
  }

  proto::InspectQuery give(const proto::InspectResponse& response) {
    proto::InspectQuery query = schedule.begin_query(now = schedule.next_query());
    schedule.on_answer(response, now);
    return query;
  }

  const proto::InspectResponse waiting = answer(false, true);
  TimePoint now;
  step::HangSchedule schedule{40s, now};
};

TEST_F(HangScheduleTest, TheTimeoutCountsFromTheFirstAnswer) {
  EXPECT_EQ(seconds_to_hang(waiting), 50);
}

TEST_F(HangScheduleTest, AShortTimeoutStillTakesSeveralAnswers) {
  schedule = step::HangSchedule(1ms, now);
  EXPECT_EQ(seconds_to_hang(waiting), 3);
}

TEST_F(HangScheduleTest, OneRankThatWorksOrNoneThatWaitsIsNoHang) {
  EXPECT_EQ(seconds_to_hang(answer(true, true)), -1);
  EXPECT_EQ(seconds_to_hang(answer(false, false)), -1);
  EXPECT_EQ(seconds_to_hang(waiting), 40);
}

TEST_F(HangScheduleTest, OutputPutsOffTheQueryAndOvertakesAnAnswer) {
  for (int i = 0; i < 4; ++i) give(waiting);
  schedule.begin_query(now += 10s);
  schedule.on_progress(now);
  schedule.on_answer(waiting, now);
  EXPECT_EQ(schedule.next_query(), now + 10s);
  EXPECT_EQ(seconds_to_hang(waiting), 50);
  schedule.on_progress(now);
  EXPECT_FALSE(schedule.is_hung());
}

TEST_F(HangScheduleTest, AgentsAreToldWhenAWaitBegins) {
  give(waiting);
  EXPECT_TRUE(give(waiting).begins_wait());
  EXPECT_FALSE(give(answer(true, true)).begins_wait());
  EXPECT_TRUE(give(waiting).begins_wait());
}

TEST_F(HangScheduleTest, AHostCountsOnlyIfItIsSilentThroughout) {
  for (int i = 0; i < 4; ++i) give(waiting);
  EXPECT_EQ(seconds_to_hang(answer(false, true, {1, 2})), 50);
}

}  // namespace
}  // namespace ramify
