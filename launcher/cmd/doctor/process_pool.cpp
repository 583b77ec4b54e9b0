#include "launcher/cmd/doctor/process_pool.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/environment.h"
#include "base/file.h"
#include "base/host_list.h"
#include "base/os/spawn.h"
#include "base/size.h"
#include "base/step_result.h"
#include "launcher/step/console.h"

namespace ramify::cmd::doctor {
namespace {

constexpr std::array ending_signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT};
constexpr std::size_t max_parallel = 64;
constexpr std::size_t max_output_kept = mebibyte;
constexpr Duration poll_interval{100};
constexpr std::chrono::seconds cleanup_timeout{20};
constexpr std::chrono::seconds min_wait_shown{2};

}  // namespace

ProcessPool::ProcessPool(const spec::InvocationContext& caller)
    : caller_(caller), signals_(loop_, ending_signals, [this](int signal) {
        if (!caller_.attributes.ignores(signal)) interrupted_by_ = signal;
      }) {}

void ProcessPool::run(std::span<const Task> tasks, const std::string& activity,
                      std::string_view detail) {
  if (!step::Console::is_terminal() && std::exchange(last_activity_, activity) != activity)
    write_all(STDERR_FILENO, format_message(activity));
  const TimePoint began = Clock::now();
  Timer poll_timer(loop_);
  for (;;) {
    for (; !tasks.empty() && children_.size() < max_parallel && !interrupted_by_;
         tasks = tasks.subspan(1)) {
      start(tasks.front());
    }
    if (children_.empty()) break;
    std::string line = fmt::format("ramify: {}{}", activity, detail);
    const auto waited = std::chrono::floor<std::chrono::seconds>(Clock::now() - began);
    HostNames awaited;
    for (const auto& [pid, child] : children_)
      std::ranges::copy(child.task.hosts, std::back_inserter(awaited));
    if (waited >= min_wait_shown && !awaited.empty())
      line += fmt::format("; waiting {} for {}", format_duration(waited), fold_hosts(awaited));
    show_progress(std::move(line));
    poll_timer.after(poll_interval, [this] { loop_.stop(); });
    loop_.run();
    kill_overdue();
  }
  show_progress("");
  if (interrupted_by_) throw Interruption{*interrupted_by_};
}

void ProcessPool::start(const Task& task) {
  Pipe output = make_pipe();
  Fd events = make_memory_file();
  const Fd input = task.input ? Fd(open(task.input->c_str(), O_RDONLY | O_CLOEXEC)) : open_null();
  const TimePoint now = Clock::now();
  CapturedRun captured{.began = std::chrono::system_clock::now()};
  // In a session of its own, the child gets no Ctrl-C from the terminal, and cannot prompt.
  const auto pid =
      os::spawn({.command = task.command,
                 .search_path = search_path_of(caller_.environment),
                 .environment = to_envp(caller_.environment).data(),
                 .standard_streams = {input.get(), output.writer.get(), output.writer.get()},
                 .extra = events.get(),
                 .attributes = caller_.attributes,
                 .isolation = os::SpawnRequest::Isolation::session,
                 .parent_death_signal = SIGTERM});
  if (!pid) {
    captured.status = status::cannot_run;
    captured.start_error = pid.error().error;
    task.on_end(captured);
    return;
  }
  Child child{task, FdWatcher(loop_, std::move(output.reader)), std::move(events), now, captured};
  read_output(children_.emplace(*pid, std::move(child)).first->second);
  signals_.on_exit(*pid, [this, id = *pid](int status, const rusage&) { on_exit(id, status); });
}

void ProcessPool::read_output(Child& child) {
  const ReadResult block = read_some(child.output.fd());
  std::string& text = child.captured.output.append(block.data);
  if (text.size() > 2 * max_output_kept) text.erase(0, text.size() - max_output_kept);
  if (!block.ended) child.output.when_readable([&child] { read_output(child); });
}

void ProcessPool::on_exit(pid_t pid, int wait_status) {
  Child& child = children_.at(pid);
  read_output(child);  // One read empties the pipe. A lingering ssh may delay its end of file.
  child.captured.status = os::status_of(wait_status);
  child.captured.took = std::chrono::ceil<Duration>(Clock::now() - child.started);
  child.captured.events = read_memory_file(child.events);
  if (!interrupted_by_) child.task.on_end(child.captured);
  children_.erase(pid);
  loop_.stop();
}

void ProcessPool::kill_overdue() {
  const TimePoint now = Clock::now();
  for (auto& [pid, child] : children_) {
    if (child.terminated_at) {
      if (now - *child.terminated_at > cleanup_timeout) kill(-pid, SIGKILL);
      continue;
    }
    child.captured.deadline = child.task.timeout();
    if (!interrupted_by_ && now - child.started < child.captured.deadline) continue;
    child.terminated_at = now;
    child.captured.was_killed = true;
    kill(-pid, SIGTERM);
  }
}

void ProcessPool::show_progress(std::string line) {
  if (line == progress_line_ || !step::Console::is_terminal()) return;
  if (const pid_t foreground = tcgetpgrp(STDERR_FILENO); foreground >= 0 && foreground != getpgrp())
    return;
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  write_all(STDERR_FILENO, "\r\33[K" + line.substr(0, size.ws_col > 0 ? size.ws_col - 1 : 79));
  progress_line_ = std::move(line);
}

}  // namespace ramify::cmd::doctor
