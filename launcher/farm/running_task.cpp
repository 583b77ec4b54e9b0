#include "launcher/farm/running_task.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <utility>

namespace ramify::farm {
namespace {

// How long a process that the task left behind may go on.
constexpr Duration linger_timeout{1000};
constexpr std::size_t max_read_since_kill = std::size_t{4} * 1024 * 1024;  // More than pipes hold.
// A task's launcher gives its ranks the grace period itself, and then waits for their hosts.
constexpr std::chrono::seconds launcher_exit_timeout{10};

}  // namespace

RunningTask::RunningTask(const Context& context, AttemptId id, StartedTask started,
                         std::function<void(Outcome)> on_ended)
    : context_(context),
      pid_(started.pid),
      groups_{pid_},
      cgroup_(std::move(started.cgroup)),
      on_ended_(std::move(on_ended)),
      deadline_(context.loop),
      next_step_(context.loop) {
  outcome_.set_id(number(id));
  context.signals.on_exit(pid_, [this](int status, const rusage&) { on_exit(status); });
  for (std::size_t stream = 0; stream < pipes_.size() && started.pipes[stream]; ++stream) {
    pipes_[stream].emplace(context.loop, std::move(started.pipes[stream]));
    pipes_[stream]->when_readable([this, stream] { read(stream); });
  }
  if (const Duration timeout(context.settings.timeout_ms()); timeout > Duration::zero())
    deadline_.after(timeout, [this] { terminate(Outcome::TIMED_OUT); });
  if (context.settings.ranks() == 0 && context.settings.memory_per_rank() > 0) limit_memory();
}

RunningTask::~RunningTask() {
  if (!has_exited_) context_.signals.forget(pid_);
}

void RunningTask::limit_memory() {
  const auto on_sample = [this](const auto&, std::optional<cgroup::OutOfMemory> excess) {
    if (!excess) return;
    outcome_.set_cause(Outcome::OUT_OF_MEMORY);
    kill();
  };
  memory_limit_.emplace(
      context_.loop, cgroup_, context_.settings.memory_per_rank(),
      cgroup::MemoryLimit::Sampling{.interval = Duration(100),
                                    .find_processes = [this] { return find_processes(); },
                                    .on_sample = on_sample});
}

// Their groups are remembered, since a process that loses its parent can be found by nothing else.
std::vector<cgroup::Process> RunningTask::find_processes() {
  std::vector<cgroup::Process> found;
  if (cgroup_) {
    found = cgroup_->processes();
  } else {
    std::set<pid_t> parents;
    for (const cgroup::Process& process : context_.descendants()) {
      if (!groups_.contains(process.group) && !parents.contains(process.parent)) continue;
      parents.insert(found.emplace_back(process).pid);
    }
  }
  groups_ = {pid_};
  for (const cgroup::Process& process : found) groups_.insert(process.group);
  return found;
}

// A launcher that has only just been forked may not lead its group yet.
void RunningTask::signal(int signal) const {
  for (const pid_t group : groups_) {
    if (::kill(-group, signal) != 0 && group == pid_ && !has_exited_) ::kill(pid_, signal);
  }
}

void RunningTask::terminate(Outcome::Cause cause) {
  if (has_exited_ || outcome_.cause() != Outcome::EXITED) return;
  outcome_.set_cause(cause);
  find_processes();
  signal(SIGTERM);
  Duration grace(context_.settings.grace_ms());
  if (context_.settings.ranks() > 0) grace += launcher_exit_timeout;
  deadline_.after(grace, [this] { kill(); });
}

void RunningTask::kill() {
  if (std::exchange(is_killed_, true)) return;
  find_processes();
  signal(SIGKILL);
  // A process that the kernel cannot release must not hold up the farm. The agent names it later.
  deadline_.after_running(cgroup::kill_timeout, [this] {
    if (!has_exited_) context_.signals.forget(pid_);
    on_exit(W_EXITCODE(0, SIGKILL));
  });
  if (has_exited_) read_pipes();
}

void RunningTask::on_exit(int wait_status) {
  if (std::exchange(has_exited_, true)) return;
  outcome_.set_wait_status(wait_status);
  outcome_.set_microseconds((Clock::now() - start_) / std::chrono::microseconds(1));
  read_pipes();
  if (outcome_.cause() != Outcome::EXITED) return;
  has_open_pipe() ? kill_after_lingering() : deadline_.cancel();
}

void RunningTask::kill_after_lingering() {
  deadline_.after(linger_timeout, [this] {
    outcome_.set_left_processes(true);
    kill();
  });
}

void RunningTask::read_pipes() {
  if (!has_open_pipe()) next_step_.soon([this] { finish(); });
  for (std::size_t stream = 0; stream < pipes_.size(); ++stream) read(stream);
}

void RunningTask::read(std::size_t stream) {
  constexpr std::size_t read_size = std::size_t{64} * 1024;
  std::optional<FdWatcher>& pipe = pipes_[stream];
  if (!pipe || resume_) return;
  if (!context_.reports.has_room()) {
    resume_ = std::make_shared<Callback>([this] {
      resume_.reset();
      read_pipes();
    });
    return context_.reports.await_room(resume_);
  }
  const ReadResult block = read_some(pipe->fd(), read_size);
  if (!block.data.empty())
    context_.reports.add_output(AttemptId{outcome_.id()}, stream == 1, block.data);

  // A process that has escaped SIGKILL may hold the pipe, so only what is there now is read.
  const bool is_closing = is_killed_ && has_exited_;
  if (is_closing) read_since_kill_ += block.data.size();
  if (block.ended ||
      (is_closing && (block.data.empty() || read_since_kill_ > max_read_since_kill))) {
    pipe.reset();
  } else {
    pipe->when_readable([this, stream] { read(stream); });
  }
  if (has_exited_ && !has_open_pipe()) {
    next_step_.soon([this] { finish(); });
  } else if (is_closing) {
    next_step_.soon([this] { read_pipes(); });
  }
}

void RunningTask::finish() {
  if (!has_exited_) return;
  const auto look_again = [this] { next_step_.after(cgroup::kill_interval, [this] { finish(); }); };
  // A shell that dies of SIGTERM does not cut short the grace period of the program that it runs.
  const auto has_member = [](pid_t group) { return ::kill(-group, 0) == 0; };
  if (!is_killed_ && std::ranges::any_of(groups_, has_member)) {
    if (!deadline_.pending()) kill_after_lingering();
    return look_again();
  }
  signal(SIGKILL);
  if (cgroup_) {
    const std::vector<cgroup::Process> left = cgroup_->processes();
    if (!left.empty() && kill_round(kill_schedule_, left, cgroup_)) return look_again();
    if (cgroup_->oom_kill()) outcome_.set_cause(Outcome::OUT_OF_MEMORY);
    cgroup_->destroy();
  }
  std::exchange(on_ended_, nullptr)(outcome_);
}

}  // namespace ramify::farm
