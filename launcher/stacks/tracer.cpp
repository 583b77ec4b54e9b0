#include "launcher/stacks/tracer.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.h"
#include "base/step_result.h"
#include "base/text.h"
#include "cgroup/process_table.h"
#include "launcher/stacks/merger.h"
#include "launcher/stacks/ptrace_stop.h"
#include "launcher/stacks/py_spy.h"
#include "launcher/stacks/report.h"
#include "launcher/stacks/sampler.h"
#include "launcher/stacks/unwinder.h"

namespace ramify::stacks {
namespace {

// No further child is read after this, so that the rank's own stack is not lost to a timeout.
constexpr Duration python_children_timeout{3000};

// Without ptrace or libdw, /proc still tells where in the kernel a thread sleeps.
proto::Stack untraced_stack(pid_t thread, const std::string& kernel_function, const Error& why) {
  const char state = state_of_thread(thread);
  if (state == 'X') return missing_stack(why.message, proto::Stack::EXITED);
  if (state == 'D') return missing_stack(why.message, proto::Stack::UNINTERRUPTIBLE);
  proto::Stack stack = missing_stack(why.message, proto::Stack::UNTRACED);
  if (!kernel_function.empty()) {
    proto::StackFrame& frame = *stack.add_frames();
    frame.set_function(kernel_function);
    frame.set_module(kernel_module);
  }
  return stack;
}

// The first thread that can be stopped opens the `unwinder`, which the others share.
proto::Stack stack_of(pid_t thread, std::optional<Unwinder>& unwinder, bool mpi_frames) {
  // This is read first, since a stop wakes the thread.
  const std::string kernel_function = cgroup::ProcessTable().kernel_function_of(thread);
  // The temporary keeps the thread stopped until the end of the statement.
  const auto frames =
      PtraceStop(thread)
          .attach()
          .and_then([&] {
            return unwinder ? *unwinder : Unwinder::open(thread, Unwinder::Detail::lines);
          })
          .and_then(
              [&](Unwinder opened) { return unwinder.emplace(std::move(opened)).unwind(thread); });
  if (!frames) return untraced_stack(thread, kernel_function, frames.error());
  return choose_frames(
      frames->size(), [&](std::size_t i) { return unwinder->look_up((*frames)[i].address); },
      mpi_frames);
}

void add_threads(proto::ThreadStacks& found, pid_t pid, bool mpi_frames, bool all_threads) {
  std::vector<cgroup::Process> threads = cgroup::ProcessTable().threads_of(pid);
  std::erase_if(threads, [](const cgroup::Process& thread) { return thread.state == 'Z'; });
  if (threads.empty()) {
    *found.add_stacks() = missing_stack("it has exited", proto::Stack::EXITED);
    return;
  }
  if (!all_threads) threads.resize(1);

  // Reading the memory of a process in uninterruptible sleep may never end.
  const auto python =
      threads.front().state == 'D' ? std::vector<PythonThread>() : read_python_threads(pid);
  std::optional<Unwinder> unwinder;
  for (const cgroup::Process& thread : threads) {
    proto::Stack stack = stack_of(thread.pid, unwinder, mpi_frames);
    if (const auto same = std::ranges::find(python, thread.pid, &PythonThread::id);
        same != python.end())
      add_python_frames(stack, same->frames);
    if (thread.state == 'T') {
      if (stack.condition() == proto::Stack::NORMAL) stack.set_remark("stopped by a signal");
      stack.set_condition(proto::Stack::STOPPED);
    }
    stack.set_is_side_thread(!found.stacks().empty());
    *found.add_stacks() = std::move(stack);
  }
}

// A data loader hangs in a worker process, while the rank's own stack shows only that it waits.
void add_python_children(proto::ThreadStacks& found, pid_t pid) {
  if (found.stacks(0).condition() == proto::Stack::UNINTERRUPTIBLE || !runs_python(pid)) return;
  const TimePoint deadline = Clock::now() + python_children_timeout;
  for (const cgroup::Process& child : cgroup::ProcessTable().descendants_of(pid)) {
    if (Clock::now() >= deadline) return;
    if (child.state == 'D') continue;
    const std::vector<PythonThread> threads = read_python_threads(child.pid);
    const auto first = std::ranges::find(threads, child.pid, &PythonThread::id);
    if (first == threads.end() || first->frames.empty()) continue;
    proto::Stack& stack = *found.add_stacks();
    add_python_frames(stack, first->frames);
    stack.set_is_side_thread(true);
    stack.set_is_child_process(true);
  }
}

}  // namespace

// /proc/self/exe is the agent's own executable, even if its file has since been replaced.
std::vector<std::string> tracer_command(const proto::RankProcess& process,
                                        const proto::InspectQuery& query) {
  std::vector<std::string> command{"/proc/self/exe", "trace", std::to_string(process.pid())};
  if (query.subject() == proto::InspectQuery::PROGRESS) {
    command.insert(command.end(), {"sample", join(process.sampled_threads(), ",")});
    return command;
  }
  const char* const fewest = query.python_children() ? "children" : "first";
  command.insert(command.end(),
                 {query.mpi_frames() ? "full" : "brief", query.all_threads() ? "all" : fewest});
  return command;
}

int run_tracer(std::span<const std::string> arguments) {
  const auto pid = arguments.size() == 3 ? parse_number<pid_t>(arguments[0]) : std::nullopt;
  if (!pid) return print_error({"'ramify trace' is for Ramify's own use. Try 'ramify stacks'"});
  prctl(PR_SET_NAME, "ramify-tracer");

  proto::ThreadStacks found;
  if (arguments[1] == "sample") {
    for (const std::string_view thread : words(arguments[2], ",")) {
      const proto::Stack& stack = *found.add_stacks() =
          sample_thread(parse_number<pid_t>(thread).value_or(0));
      // One thread that works settles the question, so the rest are spared.
      if (stack.sample().mpi_return_address() == 0) break;
    }
  } else {
    add_threads(found, *pid, arguments[1] == "full", arguments[2] == "all");
    if (arguments[2] == "children") add_python_children(found, *pid);
  }
  return write_all(STDOUT_FILENO, found.SerializeAsString()) == 0 ? 0 : status::own_failure;
}

}  // namespace ramify::stacks
