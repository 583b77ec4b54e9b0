#include "test/sim/queue/workload.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <utility>

#include "launcher/controller/submission.h"
#include "test/sim/queue/programs.h"

namespace ramify::sim::queue {

Workload::Workload(Cluster& cluster) : cluster_(cluster) {
  for (int count = random_.between(1, 5); count > 0; --count)
    world_.events.after(world_.between(0ms, length / 3), [this] { submit(); });
  for (int count = random_.between(0, 6); count > 0; --count)
    world_.events.after(world_.between(1s, length), [this] { change_a_job(choose_submission()); });
  // A job is ending only briefly, unless a node is silent, and a random request would seldom meet
  // it.
  cluster.on_ending = [this](std::uint32_t job) {
    const bool has_silence = std::ranges::any_of(cluster_.truth.daemons, [](const auto& daemon) {
      return daemon.gone_at == Nanos::max() && daemon.silences.is_silent();
    });
    if (world_.now() > 2 * length || !random_.one_in(has_silence ? 2 : 20)) return;
    world_.events.after(world_.between(0ms, has_silence ? 5s : 0s),
                        [this, job] { change_a_job(cluster_.truth.jobs.at(job).submission); });
  };
}

void Workload::submit() {
  SubmissionFacts facts{.is_batch = !random_.one_in(6)};
  RpcRequest rpc;
  proto::Submission& submission = *rpc.mutable_submit();
  proto::ResourceRequest& request = *submission.mutable_job()->mutable_request();
  const auto usable = static_cast<std::uint32_t>(world_.node_count - (world_.doomed_node ? 1 : 0));
  request.set_min_nodes(random_.one_in(2) ? 1 : random_.between(1U, usable));
  request.set_max_nodes(request.min_nodes());
  request.set_ranks_per_node(random_.between(1U, world_.cpus_per_node));
  if (random_.one_in(4)) facts.time_limit = world_.between(2s, 30s);
  request.set_time_limit_ms(facts.time_limit.count());
  facts.outlives_nodes = request.min_nodes() > 1 && random_.one_in(2);
  if (facts.is_batch) {
    facts.wants_requeue = random_.one_in(2);
    if (random_.one_in(world_.has_short_jobs ? 2 : 4)) {
      facts.tasks = random_.between(2U, world_.has_short_jobs ? 10U : 4U);
      facts.throttle = facts.widest_throttle = random_.between(0U, 2U);
      submission.set_array(fmt::format("0-{}%{}", facts.tasks - 1, facts.throttle));
    }
    if (random_.one_in(3)) choose_dependency(facts, submission);
  }
  facts.token = fmt::format("request {}", ++requests_);
  world_.trace(login_host, "{} is {} -N{} --ntasks-per-node={} -t {} -a '{}' -d '{}'{}{}",
               facts.token, facts.is_batch ? "sbatch" : "salloc", request.min_nodes(),
               request.ranks_per_node(), format_duration(facts.time_limit), submission.array(),
               submission.dependencies(), facts.wants_requeue ? " --requeue" : "",
               facts.outlives_nodes ? " --no-kill" : "");
  rpc.set_token(facts.token);
  submission.mutable_job()->set_is_batch(facts.is_batch);
  submission.mutable_job()->set_wants_requeue(facts.wants_requeue);
  submission.mutable_job()->set_outlives_nodes(facts.outlives_nodes);
  SubmissionFacts& kept = cluster_.truth.submissions.emplace_back(std::move(facts));
  if (!kept.is_batch) return run_salloc(cluster_, rpc, kept);

  submission.mutable_script()->add_command("job.sh");
  submission.mutable_script()->set_text(kept.token);
  ++unanswered_;
  run_command(cluster_, rpc, [this, &kept](const RpcResponse& response) {
    --unanswered_;
    if (!response.has_accepted()) return;
    cluster_.truth.identify(kept.token, response.accepted());
    if (random_.one_in(3))
      world_.events.after(world_.between(0ms, 2s), [this, &kept] { change_a_job(&kept); });
  });
}

void Workload::choose_dependency(SubmissionFacts& facts, proto::Submission& submission) {
  const std::size_t kind = random_.between<std::size_t>(0, controller::dependency_kinds.size() - 1);
  const SubmissionFacts* other = choose_submission();
  if (kind == proto::Dependency::SINGLETON) {
    if (facts.tasks > 0) return;
    submission.mutable_job()->set_name("alone");
    submission.set_dependencies("singleton");
  } else {
    if (!other || !other->is_batch) return;
    facts.depends_on = other;
    submission.set_dependencies(
        fmt::format("{}:{}", controller::dependency_kinds.at(kind), other->id));
  }
  facts.dependency = static_cast<proto::Dependency::Kind>(kind);
}

// It prefers those that have yet to finish.
SubmissionFacts* Workload::choose_submission() {
  auto& all = cluster_.truth.submissions;
  if (all.empty()) return nullptr;
  const auto is_unfinished = [this](const SubmissionFacts& any) {
    if (any.id == 0) return false;
    const auto& runs = cluster_.truth.jobs.at(any.id).runs;
    return runs.empty() || !runs.rbegin()->second.exit_status;
  };
  SubmissionFacts* chosen = &all[random_.between<std::size_t>(0, all.size() - 1)];
  if (!is_unfinished(*chosen)) chosen = &all[random_.between<std::size_t>(0, all.size() - 1)];
  return chosen->id != 0 ? chosen : nullptr;
}

Workload::Change Workload::select(SubmissionFacts& submission, bool is_whole) {
  Change change{submission};
  if (is_whole) {
    change.selection.add_jobs(std::to_string(submission.id));
    for (std::uint32_t id = submission.id; id < submission.end_id(); ++id)
      change.jobs.push_back(&cluster_.truth.jobs.at(id));
  } else {
    const std::uint32_t index = random_.between(0U, submission.tasks - 1);
    change.selection.add_jobs(fmt::format("{}_{}", submission.id, index));
    change.jobs.push_back(&cluster_.truth.jobs.at(submission.id + index));
  }
  return change;
}

void Workload::change_a_job(SubmissionFacts* submission) {
  if (!submission || submission->has_command) return;
  constexpr auto kinds = std::to_array<void (Workload::*)(Change&)>(
      {&Workload::cancel, &Workload::cancel, &Workload::signal, &Workload::hold, &Workload::release,
       &Workload::requeue, &Workload::requeue, &Workload::update, &Workload::update});
  Change change = select(*submission, submission->tasks == 0 || random_.one_in(2));
  (this->*world_.choose(kinds, enabled_kinds_))(change);
  send(std::move(change));
}

void Workload::release(std::uint32_t job) {
  SubmissionFacts& submission = *cluster_.truth.jobs.at(job).submission;
  if (submission.has_command) return;
  Change change = select(submission, true);
  release(change);
  send(std::move(change));
}

void Workload::send(Change change) {
  change.request.set_token(
      fmt::format("request {}: {} {}", ++requests_, change.words, change.selection.jobs(0)));
  change.submission.has_command = true;
  ++unanswered_;
  run_command(cluster_, change.request,
              [this, &submission = change.submission, on_done = change.on_done](auto& response) {
                --unanswered_;
                submission.has_command = false;
                if (response.has_done() && on_done) on_done();
              });
}

void Workload::cancel(Change& change) {
  change.words = "cancel";
  *change.request.mutable_cancel() = change.selection;
  for (JobFacts* job : change.jobs) {
    job->was_cancelled = true;
    job->min_runs = 0;
  }
  change.on_done = [this, jobs = change.jobs] {
    world_.count("cancels");
    for (JobFacts* job : jobs) job->is_cancelled = true;
  };
}

void Workload::signal(Change& change) {
  change.words = "signal";
  proto::JobSignal& signal =
      *(*change.request.mutable_cancel() = change.selection).mutable_signal();
  signal.set_number(SIGUSR1);
  signal.set_to_script(true);
  for (JobFacts* job : change.jobs) {
    job->signals = std::max(job->signals, 0) + 1;
    job->first_signal = std::min(job->first_signal, world_.now());
  }
}

// Holding an array succeeds if any of its tasks is pending, so it says nothing of a certain task.
void Workload::hold(Change& change) {
  change.words = "hold";
  *change.request.mutable_hold() = change.selection;
  change.on_done = [this, jobs = change.jobs] {
    world_.count("holds");
    if (jobs.size() == 1) jobs.front()->is_held = true;
  };
}

void Workload::release(Change& change) {
  change.words = "release";
  *change.request.mutable_release() = change.selection;
  for (JobFacts* job : change.jobs) job->is_held = false;
}

void Workload::requeue(Change& change) {
  const bool holds = random_.one_in(4);
  change.words = holds ? "requeuehold" : "requeue";
  *change.request.mutable_requeue()->mutable_jobs() = change.selection;
  change.request.mutable_requeue()->mutable_requeue()->set_holds(holds);
  for (JobFacts* job : change.jobs) {
    ++job->requeues;
    job->may_overlap = true;
    job->is_cancelled = job->is_held = false;
  }
  // If all tasks have ended, one that is requeued has the throttle with which it ended.
  change.submission.throttle = change.submission.widest_throttle;
  if (change.jobs.size() > 1) return;
  JobFacts& job = *change.jobs.front();
  const bool has_ended = !job.runs.empty() && job.runs.rbegin()->second.exit_status;
  change.on_done = [this, &job, has_ended, runs = job.runs.size()] {
    if (has_ended) world_.count("requeues of ended jobs");
    job.min_runs = runs + 1;
  };
}

void Workload::update(Change& change) {
  proto::JobUpdate& update = *change.request.mutable_update();
  *update.mutable_jobs() = change.selection;
  SubmissionFacts& submission = change.submission;
  const int field = submission.tasks > 0 && random_.one_in(2) ? 0 : random_.between(1, 4);
  if (field == 0) {
    update.set_throttle(random_.between(0U, 3U));
    change.words = fmt::format("update ArrayTaskThrottle={}", update.throttle());
    for (std::uint32_t* throttle : {&submission.throttle, &submission.widest_throttle})
      *throttle =
          *throttle == 0 || update.throttle() == 0 ? 0 : std::max(*throttle, update.throttle());
  } else if (field == 1) {
    const Duration limit = world_.between(2s, 40s);
    update.set_time_limit_ms(limit.count());
    change.words = "update TimeLimit=" + format_duration(limit);
    for (JobFacts* job : change.jobs) job->shortest_limit = std::min(job->shortest_limit, limit);
  } else if (field == 2) {
    update.set_forbids_requeue(random_.one_in(2));
    change.words = fmt::format("update Requeue={:d}", !update.forbids_requeue());
    for (JobFacts* job : change.jobs) {
      job->may_requeue = job->may_overlap = true;
      job->must_requeue = false;
    }
  } else if (field == 3) {
    const Duration begin = std::chrono::floor<Duration>(world_.now()) + world_.between(0s, 10s);
    update.set_not_before((wall_clock_origin + begin).count());
    change.words = "update StartTime=" + format_duration(begin);
    for (JobFacts* job : change.jobs) job->may_overlap = true;
  } else {
    update.set_priority(random_.between(0, 2));
    change.words = fmt::format("update Priority={}", update.priority());
  }
  change.on_done = [this, &submission, field, throttle = update.throttle()] {
    world_.count("updates");
    if (field == 0) submission.throttle = throttle;
  };
}

}  // namespace ramify::sim::queue
