// The queue's indexes: they must give the answers of a walk over all jobs, without that walk.

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "launcher/controller/queue_pass.h"

namespace ramify::controller {
namespace {

using namespace std::chrono_literals;

// A queue with no database, on four nodes of eight cores and eight GiB.
struct BareQueue {
  BareQueue() : inventory(make_nodes()) {}

  static std::vector<sched::Node> make_nodes() {
    std::vector<sched::Node> nodes;
    for (const char* name : {"n1", "n2", "n3", "n4"})
      nodes.push_back({.name = name, .total = {.cores = 8, .memory = 8192 * mebibyte}});
    return nodes;
  }

  static proto::Submission job_of(std::uint32_t ranks, Duration limit,
                                  std::uint64_t mebibytes = 1) {
    proto::Submission submission;
    submission.mutable_job()->set_is_batch(true);
    sched::Request& request = *submission.mutable_job()->mutable_request();
    request.set_ranks(ranks);
    request.set_max_nodes(1 + (ranks - 1) / 8);
    request.set_time_limit_ms(limit.count());
    request.set_memory_per_node(mebibytes * mebibyte);
    return submission;
  }

  Jobs submit(const proto::Submission& submission, const DependencySpec& depends_on = {}) {
    Jobs jobs = queue.validate(submission, depends_on).value();
    for (const proto::Job& job : jobs) queue.add(job);
    return jobs;
  }

  void end(Job& job, JobResult::Reason reason) {
    queue.modify(job, [&] {
      job.transition(Job::End{make_result(reason)});
      job.transition(Job::NodesCleared{});
    });
    queue.forget(job.id());
  }

  // Each node has so many cores busy, for so long.
  sched::SchedulerInput input(const std::vector<std::pair<std::uint32_t, Duration>>& busy) {
    sched::SchedulerInput made{inventory, context.now, inventory.none()};
    placements.assign(busy.size(), {});
    for (std::uint32_t node = 0; const auto& [cores, left] : busy) {
      placements[node].push_back({NodeId{node}, cores, {.cores = cores}});
      made.running.push_back({JobId{UINT32_MAX - node}, &placements[node], context.now + left});
      ++node;
    }
    return made;
  }

  sched::Inventory inventory;
  JobContext context{inventory, Time(1h)};
  ReservationTable reservations{inventory, {}};
  Queue queue{context, reservations, 1};
  std::vector<sched::Placement> placements;
};

// The starts and the plans of a pass, by job.
using Outcome = std::map<JobId, std::pair<Time, std::string>>;

void add_to(Outcome& outcome, const BareQueue& bare, JobId id, const sched::Decision& decision) {
  if (decision.start == never) return;
  outcome[id] = {decision.start, bare.inventory.fold(nodes_of(bare.inventory, decision.placement))};
}

Outcome pass_over_every_task(const BareQueue& bare, sched::SchedulerInput input) {
  for (const auto& [id, job] : bare.queue.jobs()) {
    const proto::Job& record = job.record();
    const JobId array{record.task().first_job()};
    if (record.task().throttle() > 0) input.throttles[array] = record.task().throttle();
    for (std::uint32_t task = record.id(); task < ids_of(record).end; ++task)
      input.queue.push_back({JobId{task}, job.scheduling.request.get(), record.priority(), array});
  }
  std::ranges::stable_sort(input.queue, std::greater(), &sched::PendingJob::priority);
  Outcome outcome;
  for (std::size_t i = 0; const auto& decision : schedule(input, sched::PassMode::with_reasons))
    add_to(outcome, bare, input.queue[i++].id, decision);
  return outcome;
}

TEST(QueuePass, LeavingJobsOutChangesNoStartAndNoPlan) {
  std::mt19937 random(1);
  const auto pick = [&](std::uint32_t least, std::uint32_t most) {
    return least + static_cast<std::uint32_t>(random() % (most - least + 1));
  };
  for (int round = 0; round < 150; ++round) {
    BareQueue bare;
    for (int i = 0; i < 25; ++i) {
      const std::uint32_t ranks = std::array{1U, 2U, 6U, 20U}.at(pick(0, 3));
      proto::Submission job = BareQueue::job_of(ranks, pick(0, 9) * 10min, pick(1, 4) * 1500);
      job.mutable_job()->set_priority(pick(0, 3) == 0 ? 1 : 0);
      if (pick(0, 5) == 0) job.set_array(fmt::format("1-{}%{}", pick(1, 6), pick(0, 2)));
      if (ranks < 8 && pick(0, 3) == 0)
        job.mutable_job()->mutable_request()->set_required_hosts("n4");
      bare.submit(job);
    }
    ASSERT_EQ(bare.queue.review(), nullptr);
    std::vector<std::pair<std::uint32_t, Duration>> busy;
    busy.reserve(4);
    for (int node = 0; node < 4; ++node) busy.emplace_back(pick(3, 8), pick(1, 9) * 10min);
    sched::SchedulerInput input = bare.input(busy);
    input.backfill_depth = pick(0, 3);
    if (pick(0, 2) == 0) input.unavailable.insert(NodeId{3});
    if (pick(0, 2) == 0) {
      input.reservations.push_back({"r", bare.inventory.none(), input.now + 35min, input.now + 2h});
      input.reservations.back().nodes.insert(NodeId{0});
    }

    const Outcome expected = pass_over_every_task(bare, input);
    QueuePass pass(bare.queue, input, sched::PassMode::with_reasons);
    Outcome outcome;
    bool may_start = true;
    while (const auto job = pass.next()) {
      const sched::Decision decision = pass.decide(*job);
      add_to(outcome, bare, job->id, decision);
      ASSERT_TRUE(may_start || decision.start != input.now) << round;
      may_start = may_start && pass.may_start_any();
    }
    ASSERT_EQ(outcome, expected) << round;
  }
}

TEST(QueuePass, LooksAtNoMoreJobsBecauseMoreWait) {
  const std::map<std::string, std::function<proto::Submission(std::uint32_t)>> loads{
      {"identical", [](std::uint32_t) { return BareQueue::job_of(4, 2h); }},
      {"too long to backfill",
       [](std::uint32_t i) { return BareQueue::job_of(i ? 1 : 24, 2h + i * 1s); }},
      {"too wide", [](std::uint32_t i) { return BareQueue::job_of(4, 1min + i * 1s, i + 1); }},
      {"on a drained node", [](std::uint32_t i) { return BareQueue::job_of(32, 1min + i * 1s); }}};
  for (const auto& [name, job_number] : loads) {
    BareQueue bare;
    for (std::uint32_t i = 0; i < 200; ++i) bare.submit(job_number(i));
    ASSERT_EQ(bare.queue.review(), nullptr);
    sched::SchedulerInput input = bare.input({{6, 1h}, {6, 1h}, {6, 1h}});
    input.unavailable.insert(NodeId{3});
    input.backfill_depth = 4;
    QueuePass pass(bare.queue, input, sched::PassMode::starts_only);
    std::size_t decisions = 0;
    for (; const auto job = pass.next(); ++decisions) pass.decide(*job);
    EXPECT_LE(decisions, input.backfill_depth + 1) << name;
  }
}

Dependency dependency_on(Dependency::Kind kind, Range ids) {
  Dependency dependency;
  dependency.set_kind(kind);
  if (kind == Dependency::SINGLETON) return dependency;
  dependency.set_first_job(ids.first);
  dependency.set_end_job(ids.end);
  dependency.set_name(std::to_string(ids.first));
  return dependency;
}

// One record for each task, and no index.
struct NaiveQueue {
  enum class Verdict { ready, waits, broken };

  Verdict verdict_on(const proto::Job& job, const Dependency& dependency) const {
    const Dependency::Kind kind = dependency.kind();
    bool any_pending = false;
    bool any_failed = false;
    for (const auto& [id, other] : tasks) {
      const bool is_named = kind == Dependency::SINGLETON
                                ? id < job.id() && other.name() == job.name()
                                : dependency.first_job() <= id && id < dependency.end_job();
      any_pending |= is_named && is_pending(other);
      any_failed |= is_named && has_failed(other);
    }
    if (any_failed && (kind == Dependency::AFTER_OK || kind == Dependency::AFTER_SAME_TASK))
      return Verdict::broken;
    if (any_pending) return Verdict::waits;
    return kind == Dependency::AFTER_NOT_OK && !any_failed ? Verdict::broken : Verdict::ready;
  }

  Verdict verdict_on(const proto::Job& job) const {
    std::vector<Verdict> each;
    for (const Dependency& dependency : job.dependencies())
      each.push_back(verdict_on(job, dependency));
    if (each.empty()) return Verdict::ready;
    return job.needs_one_dependency() ? std::ranges::min(each) : std::ranges::max(each);
  }

  void end(std::uint32_t id, JobResult::Reason reason) {
    tasks.at(id).set_state(proto::Job::ENDED);
    *tasks.at(id).mutable_result() = make_result(reason);
  }

  // Jobs depend only on older ones.
  void cancel_broken() {
    for (const auto& [id, task] : tasks) {
      if (is_pending(task) && verdict_on(task) == Verdict::broken)
        end(id, JobResult::DEPENDENCY_BROKEN);
    }
  }

  std::map<std::uint32_t, proto::Job> tasks;
};

void submit_at_random(BareQueue& bare, NaiveQueue& naive, std::mt19937& random) {
  proto::Submission submission = BareQueue::job_of(1, 1h);
  submission.mutable_job()->set_name(std::to_string(random() % 3));
  if (random() % 2 == 0) submission.set_array(fmt::format("0-6:{}", 1 + random() % 2));
  DependencySpec depends_on{.one_is_enough = random() % 4 == 0};
  for (auto count = naive.tasks.empty() ? 0 : random() % 3; count > 0; --count) {
    const proto::Job& other =
        naive.tasks.at(1 + static_cast<std::uint32_t>(random() % naive.tasks.size()));
    const Range ids =
        other.has_task() ? Range{other.task().first_job(), other.task().end_job()} : ids_of(other);
    const auto kind =
        static_cast<Dependency::Kind>(std::min<std::size_t>(random() % 9, Dependency::Kind_MAX));
    depends_on.list.push_back(dependency_on(kind, ids));
    client::TaskIndexes indexes;
    for (std::uint32_t id = ids.first; id < ids.end; ++id) {
      indexes.add({naive.tasks.at(id).task().index()});
      if (has_failed(naive.tasks.at(id))) depends_on.failed_jobs.insert(JobId{id});
    }
    if (other.has_task()) depends_on.arrays[std::to_string(ids.first)] = indexes;
  }
  for (const proto::Job& record : bare.submit(submission, depends_on)) {
    for (std::uint32_t i = 0; i < client::task_count(record); ++i)
      depends_on.apply_to(naive.tasks[record.id() + i] = client::tasks_of(record, i));
  }
}

TEST(Queue, FindsTheSameJobsReadyAsAWalkOverEveryTask) {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    BareQueue bare;
    NaiveQueue naive;
    for (int event = 0; event < 40; ++event) {
      const auto id = static_cast<std::uint32_t>(random() % bare.queue.next_id());
      if (event < 24 && event % 3 == 0) {
        submit_at_random(bare, naive, random);
      } else if (bare.queue.record_with(JobId{id})) {
        const auto reason = random() % 5 == 0 ? JobResult::SCRIPT_FAILED : JobResult::SUCCEEDED;
        bare.end(bare.queue.split_off(JobId{id}), reason);
        naive.end(id, reason);
      }
      while (const Job* broken = bare.queue.review())
        bare.end(bare.queue.at(broken->id()), JobResult::DEPENDENCY_BROKEN);
      naive.cancel_broken();
      for (const auto& [each, task] : naive.tasks) {
        const Job* job = bare.queue.record_with(JobId{each});
        ASSERT_EQ(job != nullptr, is_pending(task)) << round << ' ' << each;
        if (!job) continue;
        ASSERT_EQ(job->scheduling.waits_for_nodes,
                  naive.verdict_on(task) == NaiveQueue::Verdict::ready)
            << round << ' ' << each;
      }
    }
  }
}

// In each graph, job i depends on these jobs. They then end in the order of their ids.
TEST(DependencyTracker, WakesEachJobAFewTimesHoweverManyThereAre) {
  constexpr std::uint32_t count = 300;
  const auto after = [](std::uint32_t first, std::uint32_t end) {
    std::vector<Dependency> list;
    for (std::uint32_t id = std::max(first, 1U); id < end; ++id)
      list.push_back(dependency_on(Dependency::AFTER_OK, {id, id + 1}));
    return list;
  };
  const std::map<std::string, std::function<std::vector<Dependency>(std::uint32_t)>> graphs{
      {"a chain", [&](std::uint32_t i) { return after(i - 1, i); }},
      {"one after all", [&](std::uint32_t i) { return after(1, i == count ? i : 1); }},
      {"all after one", [&](std::uint32_t i) { return after(1, std::min(i, 2U)); }},
      {"all after an array",
       [](std::uint32_t i) {
         return std::vector(i > 100 ? 1 : 0, dependency_on(Dependency::AFTER_OK, {1, 101}));
       }},
      {"singletons",
       [](std::uint32_t) { return std::vector{dependency_on(Dependency::SINGLETON, {})}; }}};
  for (const auto& [name, dependencies_of] : graphs) {
    DependencyTracker tracker;
    Jobs jobs(count);
    std::size_t woken = 0;
    for (std::uint32_t id = 0; proto::Job & job : jobs) {
      job.set_id(++id);
      for (const Dependency& each : dependencies_of(id)) *job.add_dependencies() = each;
      tracker.add(job);
      woken += tracker.take_affected().size();
    }
    for (proto::Job& job : jobs) {
      ASSERT_TRUE(tracker.are_met(job)) << name;
      tracker.remove(job);
      job.set_state(proto::Job::ENDED);
      tracker.add(job);
      woken += tracker.take_affected().size();
    }
    EXPECT_LE(woken, 2 * count) << name;
  }
}

}  // namespace
}  // namespace ramify::controller
