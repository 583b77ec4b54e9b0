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
constexpr Duration rank_trace_timeout{15'000};
constexpr Duration host_trace_timeout{30'000};
constexpr std::chrono::seconds exec_timeout{2};

}  // namespace

TracerPool::TracerPool(EventLoop& loop, os::Signals& signals, const proto::InspectQuery& query,
                       std::map<Rank, proto::RankProcess> ranks, OnStack on_stack, Callback on_done)
    : loop_(loop),
      signals_(signals),
      query_(query),
      waiting_(std::move(ranks)),
      on_stack_(std::move(on_stack)),
      on_done_(std::move(on_done)),
      next_start_(loop) {
  next_start_.soon([this] { start_next(); });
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
  if (waiting_.empty() && running_.empty()) on_done_();
  if (waiting_.empty() || running_.size() == max_tracers) return;
  const auto next = waiting_.extract(waiting_.begin());
  if (const Status started = start(next.key(), next.mapped()); !started)
    finish(next.key(), fail(started.error()));
  next_start_.soon([this] { start_next(); });
}

Status TracerPool::start(Rank rank, const proto::RankProcess& process) try {
  if (process.state() == 0 && process.pid() == 0) return fail("it has yet to start");
  if (process.state() == 0) {
    on_stack_(rank, stacks::missing_stack("it has exited", proto::Stack::EXITED));
    return {};
  }
  const Duration left =
      host_trace_timeout - std::chrono::floor<Duration>(Clock::now() - start_time_);
  const auto late =
      left < rank_trace_timeout
          ? fail("its host was not done within {}", format_duration(host_trace_timeout))
          : fail("tracing it took over {}. Check that host's file systems",
                 format_duration(rank_trace_timeout));
  if (left <= Duration::zero()) return late;

  const Fd null = open_null();
  Fd output = make_memory_file();
  const auto tracer = os::spawn({.command = stacks::tracer_command(process, query_),
                                 .environment = environ,
                                 .standard_streams = {null.get(), output.get(), null.get()},
                                 .attributes = {},
                                 .isolation = os::SpawnRequest::Isolation::group,
                                 .parent_death_signal = SIGKILL,
                                 .timeout = exec_timeout});
  if (!tracer) return fail("cannot start a tracer: {}", errno_text(tracer.error().error));

  const pid_t pid = *tracer;
  signals_.on_exit(pid, [this, rank, pid](int status, const rusage&) {
    proto::ThreadStacks threads;
    const std::string written = read_memory_file(running_.extract(pid).mapped().output);
    if (status == 0 && deserialize(written, threads)) {
      finish(rank, threads);
    } else {
      finish(rank, fail("its tracer {}", os::describe_wait_status(status)));
    }
  });
  Running& running = running_.emplace(pid, Running{std::move(output), Timer(loop_)}).first->second;
  running.timeout.after_running(std::min(left, rank_trace_timeout), [this, rank, pid, late] {
    abandon(pid);
    finish(rank, late);
  });
  return {};
} catch (const std::system_error& error) {  // Inspecting a step must not end it.
  return fail("{}", error.what());
}

void TracerPool::finish(Rank rank, const Result<proto::ThreadStacks>& threads) {
  if (threads) {
    for (const proto::Stack& stack : threads->stacks()) on_stack_(rank, stack);
  } else {
    on_stack_(rank, stacks::missing_stack(threads.error().message));
  }
  next_start_.soon([this] { start_next(); });
}

void TracerPool::abandon(pid_t tracer) {
  kill(tracer, SIGKILL);
  signals_.on_exit(tracer, [](int, const rusage&) {});  // It must not count as a rank's orphan.
  running_.erase(tracer);
}

}  // namespace ramify::agent
