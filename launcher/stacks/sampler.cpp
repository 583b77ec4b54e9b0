#include "launcher/stacks/sampler.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/bytes.h"
#include "base/duration.h"
#include "launcher/stacks/ptrace_stop.h"
#include "launcher/stacks/py_spy.h"
#include "launcher/stacks/report.h"
#include "launcher/stacks/return_probe.h"
#include "launcher/stacks/unwinder.h"

namespace ramify::stacks {
namespace {

constexpr std::uint64_t max_stack_bytes = std::uint64_t{256} * 1024;
constexpr int looks_without_probe = 32;
constexpr Duration look_interval{2};

// A thread's frames and their memory, at one moment.
struct Snapshot {
  std::vector<RawFrame> frames;
  std::string memory;  // From the innermost frame's stack pointer upwards.
};

Result<Snapshot> take_snapshot(const Unwinder& unwinder, pid_t thread) {
  const Fd memory(open(fmt::format("/proc/{}/mem", thread).c_str(), O_RDONLY | O_CLOEXEC));
  PtraceStop stop(thread);
  auto frames = stop.attach().and_then([&] { return unwinder.unwind(thread); });
  if (!frames) return fail(frames.error());
  Snapshot snapshot{std::move(*frames)};
  if (snapshot.frames.front().registers.empty()) return snapshot;
  const std::uint64_t start = snapshot.frames.front().registers.front();
  snapshot.memory.resize(
      std::min(snapshot.frames.back().registers.front() - start, max_stack_bytes));
  const ssize_t size = pread(memory.get(), snapshot.memory.data(), snapshot.memory.size(),
                             static_cast<off_t>(start));
  snapshot.memory.resize(std::max<ssize_t>(size, 0));
  return snapshot;
}

// The digest covers the call sites, registers and variables from the frame `caller` outwards. They
// rest while the thread is in one call, and a loop around that call usually has a counter there.
std::uint64_t digest_from(const Snapshot& snapshot, std::size_t caller) {
  std::string state;
  for (const RawFrame& frame : std::span(snapshot.frames).subspan(caller))
    append_integer(state, frame.address);
  const std::vector<std::uint64_t>& registers = snapshot.frames[caller].registers;
  for (const std::uint64_t value : registers) append_integer(state, value);
  if (!registers.empty()) {
    const std::uint64_t offset = registers.front() - snapshot.frames.front().registers.front();
    if (offset < snapshot.memory.size()) state.append(snapshot.memory, offset);
  }
  return std::hash<std::string>()(state) | 1U;
}

proto::ThreadSample sample_of(const Snapshot& snapshot, const Unwinder& unwinder, pid_t thread) {
  proto::ThreadSample sample;
  std::size_t innermost_own = 0;
  for (std::size_t i = snapshot.frames.size(); i-- > 0;) {
    const proto::StackFrame frame = normalized(unwinder.look_up(snapshot.frames[i].address));
    if (is_mpi(frame) && i + 1 < snapshot.frames.size()) {
      sample.set_mpi_return_address(snapshot.frames[i + 1].address + 1);
      sample.set_digest(digest_from(snapshot, i + 1));
      return sample;
    }
    if (!is_system(frame)) innermost_own = i;
  }
  // Python's variables are not on the stack.
  if (!runs_python(thread)) sample.set_digest(digest_from(snapshot, innermost_own));
  return sample;
}

Result<proto::ThreadSample> watch_thread(pid_t thread) {
  const auto unwinder = Unwinder::open(thread, Unwinder::Detail::functions);
  if (!unwinder) return fail(unwinder.error());
  proto::ThreadSample sample;
  for (int look = 0; look < looks_without_probe; ++look) {
    if (look > 0) std::this_thread::sleep_for(look_interval);
    if (!can_stop_unnoticed(thread)) continue;
    const auto snapshot = take_snapshot(*unwinder, thread);
    if (!snapshot) return fail(snapshot.error());
    const proto::ThreadSample before =
        std::exchange(sample, sample_of(*snapshot, *unwinder, thread));
    sample.set_stops(before.stops() + 1);
    sample.set_has_moved(before.stops() > 0 && before.digest() != sample.digest());
    if (sample.has_moved() || sample.mpi_return_address() == 0) break;
    // Where the agent can set a probe, more looks would add nothing.
    if (before.stops() == 0 && ReturnProbe::set(thread, sample.mpi_return_address())) break;
  }
  return sample;
}

}  // namespace

proto::Stack sample_thread(pid_t thread) {
  proto::Stack stack;
  // A thread in uninterruptible sleep would keep the tracer waiting.
  const auto sample = state_of_thread(thread) == 'D' ? proto::ThreadSample() : watch_thread(thread);
  if (sample) {
    *stack.mutable_sample() = *sample;
  } else if (state_of_thread(thread) != 'X') {
    stack.set_remark(sample.error().message);
  }
  stack.mutable_sample()->set_thread(thread);
  return stack;
}

}  // namespace ramify::stacks
