#include "launcher/node/node_job.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "launcher/agent/keeper.h"
#include "launcher/client/completion_handover.h"
#include "launcher/client/request_check.h"
#include "launcher/node/batch_step.h"
#include "launcher/node/extern_step.h"
#include "launcher/node/keeper_channel.h"
#include "launcher/node/step_keeper.h"
#include "launcher/overlay/launch_listener.h"

namespace ramify::node {

using cgroup::Process;
using cgroup::ProcessTable;

NodeJob::NodeJob(const Context& context, std::uint32_t job, std::uint32_t run)
    : context_(context), state_(job, run, context.node, actions()) {}

NodeJob::~NodeJob() {
  if (cgroup_) cgroup_->destroy();
}

JobStateMachine::Actions NodeJob::actions() {
  const auto terminate = [this](pid_t pid, const NodeStep& step) {
    Keeper& keeper = *keepers_.at(pid);
    if (step.name == "batch")
      keeper.send_end_notice(end_notice(start_, context_.node, status().result()));
    keeper.signal(step.has_agent() ? SIGTERM : agent::end_signal);
  };
  const auto kill_step = [this](pid_t keeper, const NodeStep& step) {
    if (step.has_agent()) return signal_all(ProcessTable().descendants_of(keeper), SIGKILL);
    keepers_.at(keeper)->signal(SIGTERM);
  };
  const auto abandon = [this](pid_t keeper, const NodeStep& step) {
    release_step(keeper, step, {});
  };
  // An agent whose keeper was killed has a second to clean up in its place.
  const cgroup::KillSchedule schedule(Duration(1000), Duration(2000));
  return {terminate, kill_step, abandon,
          [this, schedule] { next_kill_.soon([this, schedule] { kill_orphans(schedule); }); }};
}

void NodeJob::start(proto::JobStart start) {
  start_ = std::move(start);
  accounting_.on_job_started(Clock::now(), Duration(start_.elapsed_ms()));
  next_poll_.after(JobAccounting::poll_interval, [this] { poll_usage(); });
  if (!start_.has_script()) {
    contain(std::nullopt);
  } else if (const Status started = start_script(); !started) {
    end(client::make_result(proto::JobResult::START_FAILED, {.detail = started.error().message}));
  }
  state_.set_time_left(Duration(start_.time_left_ms()), Clock::now());
  update();
}

Status NodeJob::start_script() {
  proto::BatchScript script = std::move(*start_.mutable_script());
  start_.clear_script();
  const auto keeper = context_.keepers.take(KeeperPool::Work::scripts,
                                            context_.resource_map.cpus(start_.resources()));
  if (!keeper) return fail(keeper.error());
  proto::KeeperCommand command;
  *command.mutable_script() = start_;
  *command.mutable_script()->mutable_script() = std::move(script);
  command.set_cgroup_exists(contain(std::exchange((*keeper)->spare_cgroup, {})));
  return begin_step(**keeper, {"batch"}, std::move(command));
}

Status NodeJob::start_agent(const proto::LaunchRequest& request, const Fd& connection) {
  check_new_oom_kills();  // An earlier kill must be judged without this step.
  update();
  if (status().has_result()) return fail("{}", client::describe(start_.label(), status().result()));
  if (Status admitted = overlay::admit(request, seen_requests_); !admitted) return admitted;
  const NodeStep step{std::to_string(request.step())};
  if (is_of_own_version(request) && context_.keepers.has_room_for_agent()) {
    proto::KeeperCommand command;
    command.set_bootstrap(request.bootstrap());
    return context_.keepers.take(KeeperPool::Work::agents).and_then([&](Keeper* keeper) {
      return begin_step(*keeper, step, std::move(command), connection);
    });
  }
  const auto supervise = [&] {
    return run_step_keeper(request, context_.resource_map, cgroup_of(getpid(), step));
  };
  return context_.keepers.fork(supervise, connection).map([&](Keeper* keeper) {
    add_step(*keeper, step);
  });
}

void NodeJob::adopt(pid_t pid, OnAdopted on_adopted) {
  // A client asks again if it loses the controller.
  if (std::ranges::any_of(steps(), [&](auto& entry) { return entry.second.adopted == pid; }))
    return on_adopted({});
  if (status().has_result())
    return on_adopted(fail("{}", client::describe(start_.label(), status().result())));
  const auto process = find_adoptable(pid);
  if (!process) return on_adopted(fail(process.error()));
  const NodeStep step{"extern", pid};
  const auto keeper = context_.keepers.fork([&] {
    return run_extern_step(pid, context_.resource_map.cpus(start_.resources()),
                           cgroup_of(getpid(), step));
  });
  if (!keeper) return on_adopted(fail(keeper.error()));
  add_step(**keeper, step);
  // The process's memory so far stays charged to its old cgroup, and it may not be movable at all.
  if (memory_limit_) memory_limit_->enforce_by_sampling();

  adoptions_[(*keeper)->pid()] = [this, pid, name = process->name,
                                  done = std::move(on_adopted)](bool is_adopted) {
    if (!is_adopted)
      return done(fail("the keeper for process {} could not start on {}", pid, context_.node));
    state_.log_event("extern",
                     fmt::format("adopted process {} ({}) on {}", pid, name, context_.node));
    update();
    done({});
  };
}

void NodeJob::finish_adoption(pid_t keeper, bool is_adopted) {
  if (const auto adoption = adoptions_.extract(keeper)) adoption.mapped()(is_adopted);
}

void NodeJob::set_deadline(const proto::NodeCommand::Deadline& deadline) {
  state_.set_time_left(Duration(deadline.time_left_ms()), Clock::now());
  if (!deadline.suspended()) {
    if (suspension_) suspension_->continue_all();
    suspension_.reset();
  } else if (!suspension_ && !status().has_result()) {
    suspension_.emplace(context_.loop, [this] { return processes(); });
  }
  update();
}

void NodeJob::signal_script(int signal) const {
  for (const auto& [keeper, step] : steps()) {
    if (step.name == "batch") keepers_.at(keeper)->signal(agent::relay_signal, signal);
  }
}

void NodeJob::end(const proto::JobResult& result) {
  state_.end(result, Clock::now());
  update();
}

Status NodeJob::take_completion(std::string_view bytes, const Fd& connection) {
  proto::Completion completion;
  if (!deserialize(bytes, completion) || completion.restarts() != status().restarts())
    return fail("that run of job {} has ended", status().job());
  if (seen_requests_.insert(tree::net::digest(bytes)).second) {
    accounting_.on_completion(completion, status().has_result(), Clock::now());
    if (completion.has_job_result()) {
      client::normalize_result(*completion.mutable_job_result());
      end(completion.job_result());
    }
    report();
  }
  write_some(connection.get(), client::completion_taken);
  return {};
}

void NodeJob::on_reports_saved(const proto::NodeCommand& command) {
  if (command.restarts() == status().restarts()) accounting_.on_saved(command.saved_reports());
}

Status NodeJob::begin_step(Keeper& keeper, NodeStep step, proto::KeeperCommand command,
                           const Fd& connection) {
  set_step_cgroup(command, cgroup_of(keeper.pid(), step));
  if (const Status sent = keeper.begin_step(command, connection); !sent) {
    context_.keepers.release(keeper, false);
    return fail("the daemon of {} cannot reach a keeper: {}", context_.node, sent.error().message);
  }
  add_step(keeper, std::move(step));
  return {};
}

void NodeJob::add_step(Keeper& keeper, NodeStep step) {
  const pid_t pid = keeper.pid();
  keepers_[pid] = &keeper;
  keeper.watch({.on_adopted = [this, pid] { finish_adoption(pid, true); },
                .on_end = std::bind_front(&NodeJob::on_step_end, this, pid)});
  accounting_.on_step_started(pid, step, Clock::now());
  state_.on_step_started(pid, std::move(step));
}

void NodeJob::on_step_end(pid_t keeper, const proto::StepEnd& end) {
  const NodeStep step = steps().at(keeper);
  // The kernel's record goes with the step's cgroup.
  if (step.name != "batch") check_new_oom_kills();
  release_step(keeper, step, end);
  state_.on_step_exited(keeper, !end.is_clean() || !orphaned_cgroups_.empty());
  if (!end.survivor().empty()) state_.log_event(step.name, end.survivor(), true);
  if (step.name == "batch") {
    state_.log_event(step.name, client::format_step_result(start_.label(), end.result()));
    state_.end(end.result(), Clock::now());
  }
  update();
}

void NodeJob::poll_usage() {
  if (status().clean()) return;
  for (const auto& [pid, keeper] : keepers_) {
    if (auto sample = keeper->usage().read()) accounting_.on_sample(pid, std::move(*sample));
  }
  accounting_.on_all_sampled();
  next_poll_.after(JobAccounting::poll_interval, [this] { poll_usage(); });
  if (accounting_.is_report_due(Clock::now())) report();
}

void NodeJob::release_step(pid_t pid, const NodeStep& step, const proto::StepEnd& end) {
  Keeper& keeper = *keepers_.extract(pid).mapped();
  if (auto sample = keeper.usage().read()) accounting_.on_sample(pid, std::move(*sample));
  std::optional<JobAccounting::KeeperUsage> reaped;
  if (end.has_reaped())
    reaped = {{end.reaped().user_us(), end.reaped().system_us()}, end.reaped().memory()};
  accounting_.on_step_ended(pid, reaped);
  finish_adoption(pid, false);

  const auto step_cgroup = cgroup_of(pid, step);
  const bool is_empty = !step_cgroup || leave_cgroup_to(keeper, step) || step_cgroup->remove();
  if (!is_empty) orphaned_cgroups_.push_back(*step_cgroup);
  context_.keepers.release(keeper, is_empty);
}

void NodeJob::kill_orphans(cgroup::KillSchedule schedule) {
  using Round = cgroup::KillSchedule::Round;
  std::vector<Process> orphans = context_.orphans();
  for (const cgroup::Cgroup& orphaned : orphaned_cgroups_)
    std::ranges::move(orphaned.processes(), std::back_inserter(orphans));
  const Round round = schedule.next(Clock::now(), true);
  if (!orphans.empty() && round != Round::give_up) {
    if (round == Round::kill_all) signal_all(orphans, SIGKILL);
    return next_kill_.after(Duration(50), [this, schedule] { kill_orphans(schedule); });
  }
  if (!orphans.empty())
    state_.log_event("", ProcessTable().describe_survivor(orphans.front()), true);
  for (const Process& orphan : orphans) context_.give_up_on(orphan.pid);
  for (const cgroup::Cgroup& orphaned : std::exchange(orphaned_cgroups_, {})) orphaned.destroy();
  agent::StepSandbox::remove_abandoned();
  state_.on_orphans_gone();
  update();
}

void NodeJob::update() {
  if (status().has_result()) suspension_.reset();
  deadline_.cancel();
  if (const auto deadline = state_.deadline()) {
    deadline_.at(*deadline, [this] {
      state_.on_deadline(Clock::now());
      update();
    });
  }
  if (state_.take_change() || accounting_.is_report_due(Clock::now())) report();
}

void NodeJob::report() { context_.on_status(accounting_.report(status(), Clock::now())); }

}  // namespace ramify::node
