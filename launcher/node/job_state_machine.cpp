#include "launcher/node/job_state_machine.h"

#include <algorithm>
#include <utility>

#include "base/size.h"
#include "base/step_result.h"

namespace ramify::node {
namespace {

// A launcher hears of the end from the controller, and can give a better reason than its agents.
constexpr Duration agent_signal_delay{500};
// The controller enforces the time limit first. The node does so only while there is none.
constexpr std::chrono::seconds time_limit_delay{1};
// A keeper can be stuck too, as in opening a job's output.
constexpr std::chrono::seconds keeper_exit_timeout{5};

}  // namespace

JobStateMachine::JobStateMachine(std::uint32_t job, std::uint32_t run, std::string node,
                                 Actions actions)
    : node_(std::move(node)), actions_(std::move(actions)) {
  status_.set_job(job);
  status_.set_restarts(run);
}

void JobStateMachine::on_step_exited(pid_t keeper, bool may_have_orphans) {
  steps_.erase(keeper);
  if (may_have_orphans && !std::exchange(has_orphans_, true)) actions_.kill_orphans();
  update_clean();
}

void JobStateMachine::on_orphans_gone() {
  has_orphans_ = false;
  update_clean();
}

// An agent fails its own step, and the script may go on. That is enough if the step broke a smaller
// limit of its own, or was the only one to run. Otherwise the job as a whole is too large.
void JobStateMachine::on_oom_kill(pid_t keeper, const cgroup::OutOfMemory& oom,
                                  std::uint64_t job_limit, TimePoint now) {
  NodeStep& victim = steps_.at(keeper);
  if (std::exchange(victim.has_oom_kill, true) || oom.limit == 0) return;
  const bool is_alone = std::ranges::none_of(steps_, [&](const auto& entry) {
    return entry.second.has_agent() && entry.second.name != victim.name &&
           !entry.second.has_oom_kill;
  });
  // The kernel rounds a limit down to whole pages, which are at most 64 KiB.
  const bool is_jobs_limit = oom.limit + 64 * kibibyte > job_limit;
  if (is_jobs_limit && !(victim.has_agent() && is_alone)) on_out_of_memory(victim.name, oom, now);
}

void JobStateMachine::on_out_of_memory(const std::string& step, const cgroup::OutOfMemory& oom,
                                       TimePoint now) {
  if (phase_ != Phase::running) return;
  log_event(step, "ran out of memory on " + node_);
  end(client::make_result(proto::JobResult::MEMORY_LIMIT,
                          {.step = step, .limit = oom.limit, .peak = oom.peak}),
      now);
}

void JobStateMachine::set_time_left(Duration left, TimePoint now) {
  if (phase_ != Phase::running) return;
  deadline_ = left > Duration::zero() ? std::optional(now + left + time_limit_delay) : std::nullopt;
}

void JobStateMachine::end(const proto::JobResult& result, TimePoint now) {
  if (phase_ != Phase::running) return;
  phase_ = Phase::ending;
  deadline_ = now + agent_signal_delay;
  *status_.mutable_result() = result;
  has_changed_ = true;
  for (const auto& [keeper, step] : steps_) {
    if (step.has_agent()) continue;
    log_event(step.name, "gets SIGTERM on " + node_);
    actions_.terminate(keeper, step);
  }
  update_clean();
}

void JobStateMachine::on_deadline(TimePoint now) {
  if (phase_ == Phase::running) {
    end(client::make_result(proto::JobResult::TIME_LIMIT), now);
  } else if (phase_ == Phase::ending) {
    phase_ = Phase::terminating;
    deadline_ = now + default_grace - agent_signal_delay;
    for (const auto& [keeper, step] : steps_) {
      if (step.has_agent()) actions_.terminate(keeper, step);
    }
  } else if (phase_ == Phase::terminating) {
    phase_ = Phase::killing;
    deadline_ = now + keeper_exit_timeout;
    for (const auto& [keeper, step] : steps_) {
      log_event(step.name, fmt::format("gets SIGKILL on {}, after a grace of {}", node_,
                                       format_duration(default_grace)));
      actions_.kill(keeper, step);
    }
  } else {
    phase_ = Phase::abandoned;
    deadline_.reset();
    for (const auto& [keeper, step] : std::map(steps_)) {
      actions_.abandon(keeper, step);
      on_step_exited(keeper, true);
    }
  }
}

void JobStateMachine::log_event(std::string step, std::string text, bool drains_node) {
  proto::JobEvent& event = *status_.add_events();
  event.set_step(std::move(step));
  event.set_text(std::move(text));
  event.set_drains_node(drains_node);
  has_changed_ = true;
}

void JobStateMachine::update_clean() {
  if (phase_ == Phase::running || !steps_.empty() || has_orphans_) return;
  status_.set_clean(true);
  has_changed_ = true;
}

}  // namespace ramify::node
