#include "launcher/node/node_job.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/file.h"
#include "base/os/spawn.h"
#include "base/size.h"
#include "launcher/agent/keeper.h"
#include "launcher/client/completion_handover.h"
#include "launcher/client/request_check.h"
#include "launcher/node/batch_step.h"
#include "launcher/node/extern_step.h"
#include "launcher/node/launch_listener.h"
#include "launcher/node/step_keeper.h"

namespace ramify::node {

using cgroup::Process;
using cgroup::ProcessTable;

NodeJob::NodeJob(const Context& context, std::uint32_t job, std::uint32_t run)
    : context_(context), state_(job, run, context.node, actions()) {}

NodeJob::~NodeJob() {
  if (cgroup_) cgroup_->destroy();
}

JobStateMachine::Actions NodeJob::actions() {
  const auto terminate = [this](pid_t keeper, const NodeStep& step) {
    if (step.name == "batch")
      write_some(channels_.at(keeper).socket.fd(),
                 end_notice(start_, context_.node, status().result()));
    kill(keeper, step.has_agent() ? SIGTERM : agent::end_signal);
  };
  const auto kill_step = [](pid_t keeper, const NodeStep& step) {
    if (step.has_agent()) return signal_all(ProcessTable().descendants_of(keeper), SIGKILL);
    kill(keeper, SIGTERM);
  };
  // An agent whose keeper was killed has a second to clean up in its place.
  const cgroup::KillSchedule schedule(Duration(1000), Duration(2000));
  return {terminate, kill_step, std::bind_front(&NodeJob::release_step, this),
          [this, schedule] { next_kill_.soon([this, schedule] { kill_orphans(schedule); }); }};
}

void NodeJob::start(proto::JobStart start) {
  start_ = std::move(start);
  accounting_.on_job_started(Clock::now(), Duration(start_.elapsed_ms()));
  next_poll_.after(JobAccounting::poll_interval, [this] { poll_usage(); });
  if (context_.node_cgroup) {
    cgroup_ = context_.node_cgroup->child(fmt::format("{}{}", cgroup::job_prefix, start_.job()));
    if (!cgroup_->create()) cgroup_.reset();
  }
  if (cgroup_) {
    cgroup_->enable_controllers_for_children();
    cgroup_->limit_cpus(context_.resource_map.cpus(start_.resources()));
  }
  const auto find_processes = [this] { return processes(); };
  const auto on_sample = [this](const auto&, auto excess) { on_memory_sample(excess); };
  // One sample over the limit is tolerated, so that an agent can fail its own step first.
  memory_limit_.emplace(context_.loop, cgroup_, start_.resources().memory(),
                        cgroup::MemoryLimit::Sampling{Duration(250), 1, find_processes, on_sample});
  if (start_.has_script()) {
    const auto keeper = start_keeper({"batch"}, [&](const auto& step_cgroup) {
      return run_batch_step(start_, context_.node, context_.resource_map, step_cgroup);
    });
    start_.clear_script();
    if (!keeper)
      end(client::make_result(proto::JobResult::START_FAILED, {.detail = keeper.error().message}));
  }
  state_.set_time_left(Duration(start_.time_left_ms()), Clock::now());
  update();
}

Status NodeJob::start_agent(const proto::LaunchRequest& request, const Fd& connection) {
  check_new_oom_kills();  // An earlier kill must be judged without this step.
  update();
  if (status().has_result()) return fail("{}", client::describe(start_.label(), status().result()));
  if (Status admitted = admit(request, seen_requests_); !admitted) return admitted;
  const auto supervise = [&](const auto& step_cgroup) {
    return run_step_keeper(request, context_.resource_map, step_cgroup);
  };
  return start_keeper({std::to_string(request.step())}, supervise, connection).map([](pid_t) {});
}

void NodeJob::adopt(pid_t pid, OnAdopted on_adopted) {
  // A client asks again if it loses the controller.
  if (std::ranges::any_of(steps(), [&](auto& entry) { return entry.second.adopted == pid; }))
    return on_adopted({});
  if (status().has_result())
    return on_adopted(fail("{}", client::describe(start_.label(), status().result())));
  const auto process = find_adoptable(pid);
  if (!process) return on_adopted(fail(process.error()));
  const auto keeper = start_keeper({"extern", pid}, [&](const auto& step_cgroup) {
    return run_extern_step(pid, context_.resource_map.cpus(start_.resources()), step_cgroup);
  });
  if (!keeper) return on_adopted(fail(keeper.error()));
  // The process's memory so far stays charged to its old cgroup, and it may not be movable at all.
  if (memory_limit_) memory_limit_->enforce_by_sampling();

  Channel& channel = channels_.at(*keeper);
  channel.on_ready = [this, &channel, pid, name = process->name, done = std::move(on_adopted)] {
    if (read_some(channel.socket.fd(), 1).data.empty())
      return done(fail("the keeper for process {} could not start on {}", pid, context_.node));
    state_.log_event("extern",
                     fmt::format("adopted process {} ({}) on {}", pid, name, context_.node));
    update();
    done({});
  };
  channel.socket.when_readable([&channel] { std::exchange(channel.on_ready, nullptr)(); });
}

void NodeJob::set_deadline(const proto::NodeCommand::Deadline& deadline) {
  state_.set_time_left(Duration(deadline.time_left_ms()), Clock::now());
  if (!deadline.suspended()) {
    suspension_.reset();
  } else if (!suspension_) {
    suspension_.emplace(context_.loop, [this] { return processes(); });
  }
  update();
}

void NodeJob::signal_script(int signal) const {
  for (const auto& [keeper, step] : steps()) {
    if (step.name == "batch") sigqueue(keeper, agent::relay_signal, {.sival_int = signal});
  }
}

void NodeJob::end(const proto::JobResult& result) {
  suspension_.reset();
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

// The name has the keeper's pid because a step that spawns may have several agents on a node.
std::optional<cgroup::Cgroup> NodeJob::cgroup_of(pid_t keeper, const NodeStep& step) const {
  if (!cgroup_) return std::nullopt;
  return cgroup_->child(fmt::format("step_{}.{}", step.name, keeper));
}

std::vector<Process> NodeJob::processes_of(pid_t keeper, const NodeStep& step) const {
  const auto step_cgroup = cgroup_of(keeper, step);
  if (step.adopted) return find_adopted({{*step.adopted}}, step_cgroup);
  if (step_cgroup) return step_cgroup->processes();
  std::vector<Process> processes = ProcessTable().descendants_of(keeper);
  // The keeper's only child is the agent, which is not the user's.
  if (step.has_agent()) std::erase_if(processes, [&](auto& each) { return each.parent == keeper; });
  return processes;
}

std::vector<Process> NodeJob::processes() const {
  std::vector<Process> all;
  for (const auto& [keeper, step] : steps())
    std::ranges::move(processes_of(keeper, step), std::back_inserter(all));
  return all;
}

// An agent's keeper is given the connection, and any other keeper a channel.
Result<pid_t> NodeJob::start_keeper(NodeStep step, const KeeperBody& body,
                                    const Fd& connection) try {
  const Fd usage_file = agent::SharedUsage::make_file();
  const auto run = [&] { return body(cgroup_of(getpid(), step)); };
  SocketPair socket = connection ? SocketPair() : make_socket_pair();
  Fd result = connection ? Fd() : make_memory_file();
  const auto keeper = connection ? agent::fork_keeper(connection, connection, run, usage_file)
                                 : agent::fork_keeper(socket.theirs, result, run, usage_file);
  if (!keeper) return keeper;
  if (!connection)
    channels_.emplace(*keeper, Channel{{context_.loop, std::move(socket.ours)}, std::move(result)});
  shared_usage_.try_emplace(*keeper, usage_file);
  accounting_.on_step_started(*keeper, step, Clock::now());
  state_.on_step_started(*keeper, std::move(step));
  context_.signals.on_exit(*keeper, std::bind_front(&NodeJob::on_keeper_exit, this, *keeper));
  return keeper;
} catch (const std::system_error& error) {
  return fail("the daemon of {} {}. Check 'ulimit -Hn' there", context_.node, error.what());
}

void NodeJob::on_keeper_exit(pid_t keeper, int wait_status, const rusage& used) {
  const NodeStep step = steps().at(keeper);
  if (WIFEXITED(wait_status))
    end_accounting(keeper, {{cgroup::CpuTime::of(used), used.ru_maxrss * kibibyte}});
  const std::string output = step.has_agent() ? "" : read_memory_file(channels_.at(keeper).result);
  // The kernel's record goes with the step's cgroup.
  if (step.name != "batch") check_new_oom_kills();
  release_step(keeper, step);
  state_.on_step_exited(keeper, wait_status != 0 || !orphaned_cgroups_.empty());
  if (step.name == "extern" && !output.empty()) state_.log_event(step.name, output, true);
  if (step.name == "batch") {
    proto::JobResult result;
    if (output.empty() || !deserialize(output, result)) {
      result = client::make_result(
          proto::JobResult::ERROR,
          {.detail = "its script's keeper " + os::describe_wait_status(wait_status)});
    }
    state_.log_event(step.name, client::format_step_result(start_.label(), result));
    state_.end(result, Clock::now());
  }
  update();
}

void NodeJob::end_accounting(pid_t keeper, const std::optional<JobAccounting::KeeperUsage>& usage) {
  const auto shared = shared_usage_.extract(keeper);
  if (!shared) return;
  if (auto sample = shared.mapped().read()) accounting_.on_sample(keeper, std::move(*sample));
  accounting_.on_step_ended(keeper, usage);
}

void NodeJob::poll_usage() {
  if (status().clean()) return;
  for (const auto& [keeper, shared] : shared_usage_) {
    if (auto sample = shared.read()) accounting_.on_sample(keeper, std::move(*sample));
  }
  accounting_.on_all_sampled();
  next_poll_.after(JobAccounting::poll_interval, [this] { poll_usage(); });
  if (accounting_.is_report_due(Clock::now())) report();
}

void NodeJob::release_step(pid_t keeper, const NodeStep& step) {
  end_accounting(keeper, std::nullopt);
  context_.signals.forget(keeper);
  if (auto channel = channels_.extract(keeper); channel && channel.mapped().on_ready)
    channel.mapped().on_ready();
  if (const auto step_cgroup = cgroup_of(keeper, step); step_cgroup && !step_cgroup->remove())
    orphaned_cgroups_.push_back(*step_cgroup);
}

void NodeJob::on_memory_sample(std::optional<cgroup::OutOfMemory> excess) {
  if (excess) {
    std::pair<std::uint64_t, std::string> largest;
    for (const auto& [keeper, step] : steps()) {
      std::uint64_t bytes = 0;
      for (const Process& each : processes_of(keeper, step))
        bytes += ProcessTable().own_bytes(each);
      largest = std::max(largest, {bytes, step.name});
    }
    state_.on_out_of_memory(largest.second, *excess, Clock::now());
  }
  check_oom_kills();
  update();
}

void NodeJob::check_oom_kills() {
  if (!cgroup_ || start_.resources().memory() == 0) return;
  for (const auto& [keeper, step] : steps()) {
    if (const auto oom = cgroup_of(keeper, step)->oom_kill())
      state_.on_oom_kill(keeper, *oom, start_.resources().memory(), Clock::now());
  }
}

// With many steps, it is quicker to see first whether the kernel has killed anything on this host.
void NodeJob::check_new_oom_kills() {
  constexpr std::size_t few_steps = 16;
  if (steps().size() > few_steps && start_.resources().memory() > 0) {
    const std::string counts = read_file("/proc/vmstat").value_or("");
    const std::size_t at = std::min(counts.find("oom_kill "), counts.size());
    const std::string line = counts.substr(at, counts.find('\n', at) - at);
    if (std::exchange(oom_count_, line) == line && !line.empty()) return;
  }
  check_oom_kills();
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
