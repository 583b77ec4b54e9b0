#include "launcher/agent/tracer_pool.h"

#include <unistd.h>

#include <csignal>

#include "base/bytes.h"
#include "base/file.h"
#include "base/os/spawn.h"
#include "launcher/stacks/tracer.h"

namespace ramify::agent {
namespace {

constexpr std::size_t max_tracers = 8;
constexpr std::chrono::seconds rank_trace_timeout{15};
constexpr std::chrono::seconds exec_timeout{2};

}  // namespace

TracerPool::TracerPool(EventLoop& loop, os::Signals& signals, proto::InspectQuery query,
                       std::deque<Target> targets, Events events)
    : loop_(loop),
      signals_(signals),
      query_(std::move(query)),
      waiting_(std::move(targets)),
      events_(std::move(events)),
      next_start_(loop),
      timeout_(loop) {
  next_start_.soon([this] { start_next(); });
  timeout_.after(host_trace_timeout, [this] { on_timeout(); });
}

TracerPool::~TracerPool() {
  for (const pid_t tracer : pids()) abandon(tracer);
}

std::set<pid_t> TracerPool::pids() const {
  std::set<pid_t> tracers;
  for (const auto& [tracer, running] : running_) tracers.insert(tracer);
  return tracers;
}

// Starts one tracer in each turn of the loop, which must also serve the ranks.
void TracerPool::start_next() {
  if (waiting_.empty() && running_.empty()) {
    timeout_.cancel();
    events_.on_done();
  } else if (!waiting_.empty() && running_.size() < max_tracers) {
    const Target target = waiting_.front();
    waiting_.pop_front();
    if (const Status started = start(target); !started)
      events_.on_stack(target.rank, stacks::missing_stack(started.error().message));
    next_start_.soon([this] { start_next(); });
  }
}

Status TracerPool::start(const Target& target) try {
  const Fd null = open_null();
  Fd output = make_memory_file();
  const auto tracer = os::spawn({.command = stacks::tracer_command(target.pid, query_),
                                 .environment = environ,
                                 .standard_streams = {null.get(), output.get(), null.get()},
                                 .attributes = {},
                                 .isolation = os::SpawnRequest::Isolation::group,
                                 .parent_death_signal = SIGKILL,
                                 .timeout = exec_timeout});
  if (!tracer) return fail("cannot start a tracer: {}", errno_text(tracer.error().error));

  signals_.on_exit(*tracer,
                   [this, pid = *tracer](int status, const rusage&) { on_exit(pid, status); });
  running_.emplace(*tracer, Running{target.rank, std::move(output), Timer(loop_)});
  running_.at(*tracer).timeout.after_running(rank_trace_timeout, [this, target, pid = *tracer] {
    abandon(pid);
    events_.on_stack(target.rank, stacks::missing_stack(fmt::format(
                                      "tracing it took over {}. Check that host's file systems",
                                      format_duration(rank_trace_timeout))));
    next_start_.soon([this] { start_next(); });
  });
  return {};
} catch (const std::system_error& error) {  // Inspecting a step must not end it.
  return fail("{}", error.what());
}

void TracerPool::on_exit(pid_t tracer, int wait_status) {
  const Running done = std::move(running_.extract(tracer).mapped());
  if (proto::ThreadStacks threads;
      wait_status == 0 && deserialize(read_memory_file(done.output), threads)) {
    for (const proto::Stack& stack : threads.stacks()) events_.on_stack(done.rank, stack);
  } else {
    events_.on_stack(done.rank,
                     stacks::missing_stack("its tracer " + os::describe_wait_status(wait_status)));
  }
  next_start_.soon([this] { start_next(); });
}

void TracerPool::abandon(pid_t tracer) {
  kill(tracer, SIGKILL);
  signals_.on_exit(tracer, [](int, const rusage&) {});  // It must not count as a rank's orphan.
  running_.erase(tracer);
}

void TracerPool::on_timeout() {
  const proto::Stack late = stacks::missing_stack(
      fmt::format("its host was not done within {}", format_duration(host_trace_timeout)));
  for (const pid_t tracer : pids()) {
    events_.on_stack(running_.at(tracer).rank, late);
    abandon(tracer);
  }
  for (const Target& target : std::exchange(waiting_, {})) events_.on_stack(target.rank, late);
  next_start_.soon([this] { start_next(); });
}

}  // namespace ramify::agent
