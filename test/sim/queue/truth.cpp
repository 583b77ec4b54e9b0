#include "test/sim/queue/truth.h"

#include <algorithm>

namespace ramify::sim::queue {

using proto::Dependency;

SubmissionFacts& Truth::identify(const std::string& token, std::uint32_t first_id) {
  const auto submission = std::ranges::find(submissions, token, &SubmissionFacts::token);
  require(submission != submissions.end(), "nobody has submitted job {}", first_id);
  if (submission->id == first_id) return *submission;
  require(submission->id == 0, "jobs {} and {} come from one submission", submission->id, first_id);
  submission->id = first_id;
  for (std::uint32_t id = first_id; id < submission->end_id(); ++id) {
    JobFacts& job = jobs[id];
    require(!job.submission, "two submissions have the id {}", id);
    job.submission = &*submission;
    job.may_requeue = job.must_requeue = submission->wants_requeue;
    if (submission->time_limit > 0ms) job.shortest_limit = submission->time_limit;
  }
  return *submission;
}

void Truth::on_dispatch(DaemonFacts& daemon, std::uint32_t run, const proto::JobStart& start) {
  const std::uint32_t id = start.job();
  // The text of a script is its submission's token, and a label begins with the array's id.
  if (start.has_script())
    identify(start.script().text(), static_cast<std::uint32_t>(std::stoul(start.label())));
  JobFacts& job = jobs[id];
  if (!job.runs.contains(run)) {
    world_.trace(controller_host, "dispatches job {} run {}", id, run);
    if (start.has_script()) check_dispatch(id);
    job.runs[run].dispatched = world_.now();
  }
  RunFacts& facts = job.runs[run];
  if (std::ranges::count(facts.daemons, &daemon) > 0) return world_.count("starts sent again");
  if (daemon.offers.erase(id) == 0) {
    require(daemon.has_ended_short_job, "job {} is started on {}, which has not accepted it", id,
            name_of(daemon.host));
    world_.count("runs without an offer");
  }
  facts.daemons.push_back(&daemon);
  facts.cpus[daemon.host] = load_ranges<Cpu>(start.resources().cpus());
  if (facts.daemons.size() == 2) world_.count("runs on several nodes");
}

void Truth::check_dispatch(std::uint32_t id) {
  const JobFacts& job = jobs.at(id);
  require(!job.is_cancelled, "job {} is started after it was cancelled", id);
  require(!job.is_held, "job {} is started while it is held", id);
  const SubmissionFacts& submission = *job.submission;
  if (submission.dependency) {
    world_.count("runs with a dependency");
    require(is_dependency_met(id), "job {} is started before its dependency is met", id);
  }
  if (submission.throttle == 0) return;
  world_.count("runs under a throttle");
  std::uint32_t running = 0;
  for (std::uint32_t task = submission.id; task < submission.end_id(); ++task) {
    const auto& runs = jobs.at(task).runs;
    const bool starts_now = !runs.empty() && runs.rbegin()->second.dispatched == world_.now() &&
                            !runs.rbegin()->second.has_started;
    if (task != id && (starts_now || is_running(task))) ++running;
  }
  require(running < submission.throttle, "job {} is started beyond its array's throttle", id);
}

RunFacts& Truth::on_start(const DaemonFacts& daemon, std::uint32_t job, std::uint32_t run) {
  RunFacts& facts = jobs.at(job).runs.at(run);
  facts.has_reached_a_node = true;
  if (facts.daemons.front() != &daemon) return facts;
  require(!facts.has_started, "job {} runs twice as run {}", job, run);
  check_rerun(job, facts);
  facts.has_started = true;
  world_.count("runs");
  return facts;
}

void Truth::on_clean(DaemonFacts& daemon, std::uint32_t job, std::uint32_t run) {
  const auto& runs = jobs.at(job).runs;
  if (runs.contains(run) && world_.now() - runs.at(run).dispatched <= short_job_time)
    daemon.has_ended_short_job = true;
}

// A node ends a job when it is cut off only if it knows that the job will run again. So a run can
// meet its original only on a lost node, and only through a later request of its user's.
void Truth::check_rerun(std::uint32_t id, const RunFacts& run) {
  const JobFacts& job = jobs.at(id);
  std::uint32_t earlier = 0;
  std::uint32_t lost = 0;
  for (const auto& [number, other] : job.runs) {
    if (&other == &run || !other.has_started) continue;
    ++earlier;
    const bool is_lost = lost_a_node(other, world_.now());
    if (is_lost && job.may_requeue) ++lost;
    require(other.processes == 0 || (is_lost && job.may_overlap),
            "job {} runs again beside its run {}", id, number);
  }
  require(earlier <= job.requeues + std::min(lost, world_.max_batch_requeue),
          "job {} runs twice without having asked to", id);
  if (earlier > job.requeues) world_.count("runs after a lost node");
  if (earlier > lost) world_.count("runs after a user's requeue");
}

// A signal is sent even while the disk is full, and the next controller knows nothing of that.
void Truth::on_signal(std::uint32_t job) {
  JobFacts& facts = jobs.at(job);
  require(--facts.signals >= 0 || facts.first_signal <= unsaved_lost_at,
          "job {} gets a signal twice", job);
  world_.count("signals");
}

void Truth::on_grant(StepFacts& step, const proto::StepGrant& grant) {
  const auto& runs = jobs[grant.job().id()].runs;
  const auto run = runs.find(grant.job().restarts());
  require(run != runs.end() && run->second.has_started_as(grant.job()),
          "job {} gets a step before it has started", grant.job().id());
  step.run = &run->second;
  for (const proto::NodeAllocation& node : grant.nodes())
    require(!node.resources().cpus().empty(), "a step gets no CPU of {}", node.name());
  hold_cpus(step, grant.nodes());
}

// The controller frees the CPUs of a step whose launcher it has given up. It also grants steps
// while its disk is full, and the next controller knows nothing of those.
void Truth::hold_cpus(StepFacts& step,
                      const google::protobuf::RepeatedPtrField<proto::NodeAllocation>& nodes) {
  const auto may_be_forgotten = [&](const StepFacts& any) {
    return any.requested <= unsaved_lost_at ||
           any.silences.reached(client_timeout, any.requested, world_.now());
  };
  if (may_be_forgotten(step)) return;
  for (const proto::NodeAllocation& node : nodes) {
    const Host host = host_of(node.name());
    const CpuSet& cpus = step.cpus[host] |= load_ranges<Cpu>(node.resources().cpus());
    require(step.run->cpus.contains(host) && (cpus - step.run->cpus.at(host)).empty(),
            "a step gets CPUs of {} that its job lacks", node.name());
    for (StepFacts& other : steps) {
      if (&other == &step || other.run != step.run || may_be_forgotten(other)) continue;
      require(!other.cpus[host].intersects(cpus), "two steps get a CPU of {}", node.name());
    }
  }
}

bool Truth::was_lost(const DaemonFacts& daemon, const RunFacts& run, Nanos until) const {
  return daemon.gone_at <= until ||
         daemon.silences.reached(world_.slurmd_timeout, run.dispatched, until);
}

bool Truth::lost_a_node(const RunFacts& run, Nanos until, std::size_t first_node) const {
  return std::any_of(run.daemons.begin() + static_cast<int>(first_node), run.daemons.end(),
                     [&](const DaemonFacts* daemon) { return was_lost(*daemon, run, until); });
}

// A script on a lost node counts against neither a throttle nor a dependency.
bool Truth::is_running(std::uint32_t id) const {
  return std::ranges::any_of(jobs.at(id).runs, [&](const auto& entry) {
    const RunFacts& run = entry.second;
    return run.script_is_running && !was_lost(*run.daemons.front(), run, world_.now());
  });
}

bool Truth::may_have_failed(std::uint32_t id) const {
  const JobFacts& job = jobs.at(id);
  return job.was_cancelled || may_be_ruled_out(id) ||
         std::ranges::any_of(job.runs, [&](const auto& entry) {
           const RunFacts& run = entry.second;
           return lost_a_node(run, world_.now()) ||
                  (run.has_started && !run.script_is_running && run.exit_status != 0);
         });
}

std::vector<std::uint32_t> Truth::awaited_by(std::uint32_t id) const {
  const SubmissionFacts& own = *jobs.at(id).submission;
  std::vector<std::uint32_t> ids;
  if (own.dependency == Dependency::SINGLETON) {
    for (const SubmissionFacts& other : submissions) {
      if (other.dependency == own.dependency && other.id != 0 && &other != &own)
        ids.push_back(other.id);
    }
  } else if (const SubmissionFacts* other = own.depends_on) {
    const std::uint32_t index = id - own.id;
    if (own.dependency == Dependency::AFTER_SAME_TASK && own.tasks > 0 && index < other->tasks)
      return {other->id + index};
    for (std::uint32_t task = other->id; task < other->end_id(); ++task) ids.push_back(task);
  }
  return ids;
}

bool Truth::is_dependency_met(std::uint32_t id) const {
  const auto has_started = [&](std::uint32_t other) {
    return !jobs.at(other).runs.empty() || may_have_failed(other);
  };
  const auto has_succeeded = [&](std::uint32_t other) {
    const auto& runs = jobs.at(other).runs;
    return !runs.empty() && runs.rbegin()->second.exit_status == 0;
  };
  const auto has_failed = std::bind_front(&Truth::may_have_failed, this);
  const auto has_ended = [&](std::uint32_t other) {
    return !is_running(other) && (has_succeeded(other) || has_failed(other));
  };
  const std::vector<std::uint32_t> others = awaited_by(id);
  switch (jobs.at(id).submission->dependency.value()) {
    case Dependency::SINGLETON:
      return std::ranges::none_of(others, std::bind_front(&Truth::is_running, this));
    case Dependency::AFTER_START: return std::ranges::all_of(others, has_started);
    case Dependency::AFTER_ANY: return std::ranges::all_of(others, has_ended);
    case Dependency::AFTER_NOT_OK:
      return std::ranges::all_of(others, has_ended) && std::ranges::any_of(others, has_failed);
    default: return std::ranges::all_of(others, has_succeeded);
  }
}

bool Truth::may_be_ruled_out(std::uint32_t id) const {
  const auto kind = jobs.at(id).submission->dependency;
  if (kind == Dependency::AFTER_OK || kind == Dependency::AFTER_SAME_TASK)
    return std::ranges::any_of(awaited_by(id), std::bind_front(&Truth::may_have_failed, this));
  const auto has_ever_succeeded = [&](std::uint32_t other) {
    return std::ranges::any_of(jobs.at(other).runs,
                               [](const auto& entry) { return entry.second.exit_status == 0; });
  };
  return kind == Dependency::AFTER_NOT_OK &&
         std::ranges::all_of(awaited_by(id), has_ever_succeeded);
}

}  // namespace ramify::sim::queue
