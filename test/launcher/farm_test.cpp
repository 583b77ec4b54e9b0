#include <sys/wait.h>

#include <map>
#include <random>

#include "base/size.h"
#include "launcher/farm/host_slots.h"
#include "launcher/farm/scheduler.h"
#include "launcher/farm/tally.h"
#include "launcher/farm/task_parser.h"
#include "test/support.h"

namespace ramify::farm {
namespace {

using std::chrono::microseconds;
using std::chrono::seconds;

// A scheduler with hosts that only remember what they were sent.
class FarmModel {
 public:
  FarmModel(const std::vector<std::uint32_t>& slots, std::uint32_t ranks, std::uint32_t retries = 0)
      : scheduler({static_cast<std::uint32_t>(slots.size()), ranks, retries},
                  {.start = [this](const Attempt& any) { placed.emplace(any.id, any); },
                   .kill = [this](const Attempt& any) { killed.push_back(any.task.line); },
                   .record = std::bind_front(&FarmModel::record, this)}) {
    for (std::uint32_t host = 0; host < slots.size(); ++host)
      scheduler.on_host_ready(HostId{host}, slots[host]);
  }

  void add(std::uint64_t count) {
    while (count-- > 0) scheduler.add({.line = ++lines, .command = "true"});
    scheduler.dispatch();
  }

  const Attempt& attempt_of(std::uint64_t line) const {
    for (const auto& [id, attempt] : placed) {
      if (attempt.task.line == line && scheduler.is_placed(id)) return attempt;
    }
    throw std::logic_error("that task is not placed");
  }

  void end(std::uint64_t line, int status = 0, microseconds duration = seconds(1)) {
    Outcome outcome;
    outcome.set_id(number(attempt_of(line).id));
    outcome.set_wait_status(W_EXITCODE(status, 0));
    outcome.set_microseconds(duration.count());
    scheduler.on_ended(outcome);
    scheduler.dispatch();
  }

  // The lines of the tasks that have a part of the host, in the order in which they were sent.
  std::vector<std::uint64_t> on(std::uint32_t host) const {
    std::vector<std::uint64_t> found;
    for (const auto& [id, attempt] : placed) {
      if (scheduler.is_placed(id) &&
          std::ranges::count(attempt.parts, HostId{host}, &Attempt::Part::host) > 0)
        found.push_back(attempt.task.line);
    }
    return found;
  }

  std::map<AttemptId, Attempt> placed;
  std::vector<std::uint64_t> killed;
  std::map<std::uint64_t, Outcome> last_outcomes;
  std::uint64_t lines = 0;
  Scheduler scheduler;

 private:
  void record(const Attempt& attempt, const Outcome& outcome, bool runs_again) {
    if (!runs_again) {
      EXPECT_TRUE(last_outcomes.emplace(attempt.task.line, outcome).second);
    }
  }
};

TEST(FarmScheduler, SpreadsTasksAndQueuesNoneThatMayBeLong) {
  FarmModel model({2, 2}, 0);
  model.add(9);
  EXPECT_THAT(model.on(0), ElementsAre(1, 3));
  EXPECT_THAT(model.on(1), ElementsAre(2, 4));
  model.end(2);
  EXPECT_THAT(model.on(1), ElementsAre(4, 5));
  EXPECT_EQ(model.scheduler.running(), 4U);
}

TEST(FarmScheduler, ShortTasksQueueUntilTheHostReturnsThem) {
  FarmModel model({1, 1}, 0);
  model.add(6);
  model.end(1, 0, microseconds(500));
  EXPECT_THAT(model.on(0), ElementsAre(3, 4, 5, 6));
  for (const std::uint64_t line : {4, 5, 6}) model.scheduler.on_returned(model.attempt_of(line).id);
  model.end(2);
  EXPECT_THAT(model.on(0), ElementsAre(3));
  EXPECT_THAT(model.on(1), ElementsAre(4));
}

TEST(FarmScheduler, ARetryPrefersAnotherHost) {
  FarmModel model({1, 3}, 0, 1);
  model.add(6);
  const std::uint64_t line = model.on(0).front();
  model.end(line, 1);
  EXPECT_THAT(model.on(0), ElementsAre(5));
  model.end(model.on(1).front());
  EXPECT_EQ(model.attempt_of(line).first_host(), HostId{1});
  model.end(line, 1);
  EXPECT_FALSE(is_success(model.last_outcomes.at(line)));
}

TEST(FarmScheduler, AStepTakesFewHostsAndKeepsItsSlotsUntilItIsGone) {
  FarmModel model({4, 3, 2}, 3);
  model.add(4);
  EXPECT_THAT(model.on(0), ElementsAre(1, 3));
  EXPECT_THAT(model.on(1), ElementsAre(2));
  EXPECT_EQ(model.attempt_of(3).first_host(), HostId{2});

  model.scheduler.on_host_lost(HostId{0});
  model.scheduler.dispatch();
  EXPECT_THAT(model.killed, ElementsAre(3));
  EXPECT_THAT(model.on(2), ElementsAre(3));
  model.end(3, 137);
  model.end(2);
  EXPECT_THAT(model.on(1), ElementsAre(1));
  EXPECT_EQ(model.last_outcomes.size(), 1U);  // The other two use up no retry.

  model.scheduler.on_host_lost(HostId{1});
  EXPECT_TRUE(model.scheduler.is_stuck());
}

TEST(FarmScheduler, ATaskThatKeepsLosingHostsFails) {
  FarmModel model(std::vector<std::uint32_t>(Scheduler::max_losses + 1, 1), 0);
  model.add(1);
  for (std::uint32_t loss = 0; loss < Scheduler::max_losses; ++loss) {
    model.scheduler.on_host_lost(model.attempt_of(1).first_host());
    model.scheduler.dispatch();
  }
  EXPECT_EQ(model.last_outcomes.at(1).cause(), Outcome::HOST_LOST);
  EXPECT_TRUE(model.scheduler.is_idle());
}

// An attempt that is being killed still lists its slots on a host that has been started anew.
void expect_no_shared_slot(const FarmModel& model) {
  std::map<HostId, SlotSet> taken;
  for (const auto& [id, attempt] : model.placed) {
    if (!model.scheduler.is_placed(id) || std::ranges::count(model.killed, attempt.task.line) > 0)
      continue;
    for (const auto& [host, slots] : attempt.parts) {
      EXPECT_FALSE(taken[host].intersects(slots));
      taken[host] |= slots;
    }
  }
}

TEST(FarmScheduler, EveryTaskEndsOnceWhateverHappens) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    FarmModel model({3, 1, 2, 4}, seed % 4, 1);
    model.add(100);
    while (!model.scheduler.is_idle()) {
      const auto host = static_cast<std::uint32_t>(random() % 4);
      const std::vector<std::uint64_t> there = model.on(host);
      if (random() % 30 == 0) {
        model.scheduler.on_host_starting(HostId{host});
        model.scheduler.on_host_ready(HostId{host}, 1 + random() % 4);
      } else if (!there.empty() && random() % 10 == 0) {
        model.scheduler.on_returned(model.attempt_of(there.back()).id);
      } else if (!there.empty()) {
        model.end(there.front(), random() % 5 == 0 ? 1 : 0, microseconds(random() % 9000));
      }
      model.scheduler.dispatch();
      expect_no_shared_slot(model);
    }
    EXPECT_EQ(model.last_outcomes.size(), 100U) << seed;
    EXPECT_EQ(model.scheduler.running(), 0U) << seed;
  }
}

TEST(FarmScheduler, WantsOnlyAFewTasksAhead) {
  FarmModel model({2}, 0);
  while (model.scheduler.wants_tasks()) model.add(1);
  EXPECT_LT(model.lines, 1000U);
}

// Gives "LINE=COMMAND" for each task, and then any error.
std::vector<std::string> tasks_in(std::string_view text, std::size_t block_size) {
  std::vector<std::string> found;
  TaskParser parser("tasks", [&](std::uint64_t line, std::string_view command) {
    found.push_back(fmt::format("{}={}", line, command));
  });
  Status parsed;
  for (; parsed && !text.empty(); text.remove_prefix(std::min(text.size(), block_size)))
    parsed = parser.feed(text.substr(0, block_size));
  if (parsed) parsed = parser.feed("");
  if (!parsed) found.push_back(parsed.error().message);
  return found;
}

TEST(FarmParser, ReadsAnyLineEndingsInBlocksOfAnySize) {
  for (const std::size_t size : {1, 2, 3, 100}) {
    for (const char* ending : {"\n", "\r\n", "\r"}) {
      const std::string text = fmt::format("\xef\xbb\xbf ls{0}{0}\t# no{0} \t{0}x \\ {0}y", ending);
      EXPECT_THAT(tasks_in(text, size), ElementsAre("1=ls", "5=x \\ ", "6=y"));
    }
    EXPECT_THAT(tasks_in("a\ntr -d '\r'\n", size), ElementsAre("1=a", "2=tr -d '\r'"));
  }
}

TEST(FarmParser, JoinsALineThatEndsInABackslash) {
  for (const std::size_t size : {1, 100}) {
    EXPECT_THAT(tasks_in("a \\\r\n b\\\r\n\r\n# c\\\r\nd\\\\\r\ne\\", size),
                ElementsAre("1=a \\\n b\\\n", "5=d\\\\", "6=e\\"));
  }
}

TEST(FarmParser, RefusesWhatIsNoCommand) {
  EXPECT_THAT(tasks_in(std::string_view("l\0s\0", 4), 100), ElementsAre(HasSubstr("UTF-16")));
  EXPECT_THAT(tasks_in("a\n" + std::string(max_command_size + 1, 'x'), 8192),
              ElementsAre("1=a", HasSubstr("tasks:2: the line is over 1.5 MiB")));
}

TEST(FarmSlots, TheScarcestResourceDecides) {
  HostCapacity host{.cpus = 64, .are_cpus_stated = true, .memory = 1000 * mebibyte, .gpus = 4};
  proto::FarmSettings settings;
  EXPECT_EQ(count_slots(host, settings).value(), 64U);
  settings.set_cpus_per_rank(6);
  EXPECT_EQ(count_slots(host, settings).value(), 10U);
  settings.set_memory_per_rank(300 * mebibyte);
  EXPECT_EQ(count_slots(host, settings).value(), 3U);
  host.gpus_per_rank = 2;
  EXPECT_EQ(count_slots(host, settings).value(), 2U);
  settings.set_memory_per_rank(2000 * mebibyte);
  EXPECT_THAT(error_of(count_slots(host, settings)), HasSubstr("the farm has 1000 MiB there"));
}

TEST(FarmSlots, OnlyCpusThatNobodyStatedAreOversubscribedUnasked) {
  proto::FarmSettings settings;
  settings.set_cpus_per_rank(4);
  settings.set_min_slots(3);
  EXPECT_EQ(count_slots({.cpus = 2}, settings).value(), 3U);
  const HostCapacity stated{.cpus = 2, .are_cpus_stated = true};
  EXPECT_THAT(error_of(count_slots(stated, settings)), HasSubstr("a rank takes 4 CPUs"));
  settings.set_oversubscribes(true);
  EXPECT_EQ(count_slots(stated, settings).value(), 3U);
}

TEST(FarmTally, TheEstimateLeavesOutWhatAnEarlierRunHasDone) {
  Tally tally{.total = 1000, .expected_skips = 600, .skipped = 10, .succeeded = 99};
  Outcome failure;
  failure.set_cause(Outcome::TIMED_OUT);
  tally.add({.line = 7}, failure);
  EXPECT_EQ(tally.progress(4, seconds(50)),
            "700 of 1000 tasks done, 1 failed, 4 running, about 2m30s left");
  EXPECT_EQ(tally.summary(seconds(50)),
            "1000 tasks in 50s: 99 succeeded, 1 failed (line 7), 10 had succeeded before, "
            "890 unfinished");
  tally.total.reset();
  EXPECT_EQ(tally.progress(4, seconds(50)), "700 tasks done, 1 failed, 4 running");
}

}  // namespace
}  // namespace ramify::farm
