#include "launcher/stacks/tracer.h"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <thread>

#include "base/file.h"
#include "base/shared_library.h"
#include "base/step_result.h"
#include "base/text.h"
#include "cgroup/process_table.h"
#include "launcher/stacks/merger.h"
#include "launcher/stacks/report.h"

namespace ramify::stacks {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_depth = 1000;
constexpr Duration stop_timeout{1000};

// elfutils' libdw is loaded only by the tracer, so a launch neither pays for it nor needs it.
struct Libdw : SharedLibrary {
  Libdw() : SharedLibrary("libdw.so.1") {}

#define RAMIFY_IMPORT(name) decltype(dwfl_##name)* name = find<decltype(dwfl_##name)>("dwfl_" #name)
  RAMIFY_IMPORT(begin);
  RAMIFY_IMPORT(end);
  RAMIFY_IMPORT(errmsg);
  RAMIFY_IMPORT(linux_proc_find_elf);
  RAMIFY_IMPORT(standard_find_debuginfo);
  RAMIFY_IMPORT(linux_proc_report);
  RAMIFY_IMPORT(report_end);
  RAMIFY_IMPORT(linux_proc_attach);
  RAMIFY_IMPORT(getthread_frames);
  RAMIFY_IMPORT(frame_pc);
  RAMIFY_IMPORT(addrmodule);
  RAMIFY_IMPORT(module_info);
  RAMIFY_IMPORT(module_addrinfo);
  RAMIFY_IMPORT(module_getsrc);
  RAMIFY_IMPORT(lineinfo);
#undef RAMIFY_IMPORT
};

const Libdw& libdw() {
  static const Libdw library;
  return library;
}

// libdw gives an errno, or -1 for an error of its own.
std::string libdw_error(int code) { return code > 0 ? errno_text(code) : libdw().errmsg(-1); }

std::string demangle(std::string_view symbol) {
  std::string name(symbol.substr(0, symbol.find('@')));  // Without its version.
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : name;
}

using Session = std::shared_ptr<Dwfl>;
using Addresses = std::vector<std::uint64_t>;

Result<Session> open_session(pid_t pid) {
  unsetenv("DEBUGINFOD_URLS");  // Otherwise libdw asks a server about every rank's libraries.
  const Libdw& dw = libdw();
  if (!dw.has_all_symbols()) return fail("cannot load libdw.so.1. Install elfutils there");
  static const Dwfl_Callbacks callbacks{.find_elf = dw.linux_proc_find_elf,
                                        .find_debuginfo = dw.standard_find_debuginfo};
  Dwfl* const session = dw.begin(&callbacks);
  Session owned(session, dw.end);
  int error = session ? dw.linux_proc_report(session, pid) : -1;
  if (error == 0) error = dw.report_end(session, nullptr, nullptr);
  if (error == 0) error = dw.linux_proc_attach(session, pid, true);
  if (error != 0) return fail("cannot read its memory map: {}", libdw_error(error));
  return owned;
}

// Returns the address of each frame, from the innermost. The thread must be stopped by ptrace.
Result<Addresses> unwind(const Session& session, pid_t thread) {
  const auto visit = [](Dwfl_Frame* frame, void* list) -> int {
    Addresses& found = *static_cast<Addresses*>(list);
    Dwarf_Addr address = 0;
    bool was_interrupted = false;
    if (!libdw().frame_pc(frame, &address, &was_interrupted)) return DWARF_CB_ABORT;
    // A return address lies after its call, and so maybe on another line or in another function.
    found.push_back(was_interrupted ? address : address - 1);
    return found.size() < max_depth ? DWARF_CB_OK : DWARF_CB_ABORT;
  };
  Addresses addresses;
  // A complete walk often ends in an error too, because the outermost frame is not marked.
  libdw().getthread_frames(session.get(), thread, visit, &addresses);
  if (addresses.empty()) return fail("cannot unwind it: {}", libdw_error(-1));
  return addresses;
}

// Finds the function and the source line. The thread need not be stopped for this.
proto::StackFrame look_up_frame(const Session& session, std::uint64_t address) {
  const Libdw& dw = libdw();
  proto::StackFrame frame;
  Dwfl_Module* module = dw.addrmodule(session.get(), address);
  if (!module) return frame;
  Dwarf_Addr start = 0;
  const std::string_view path =
      dw.module_info(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr);
  frame.set_module(fs::path(path).filename().string());
  if (path.starts_with("[vdso")) frame.set_module("vdso");  // libdw adds the pid to that name.

  GElf_Off offset = 0;
  GElf_Sym symbol;
  const char* name =
      dw.module_addrinfo(module, address, &offset, &symbol, nullptr, nullptr, nullptr);
  if (name) frame.set_function(demangle(name));

  int line = 0;
  Dwfl_Line* source = dw.module_getsrc(module, address);
  if (const char* file =
          source ? dw.lineinfo(source, nullptr, &line, nullptr, nullptr, nullptr) : nullptr) {
    frame.set_file(fs::path(file).filename().string());
    frame.set_line(line);
  } else {
    frame.set_offset(name ? offset : address - start);
  }
  return frame;
}

std::string proc_file(pid_t thread, const char* name) {
  return read_file(fmt::format("/proc/{}/{}", thread, name)).value_or("");
}

// /proc/TID/stat describes the whole process, so this reads /proc/TID/task/TID/stat.
char state_of_thread(pid_t thread) {
  const cgroup::ProcessTable threads(fmt::format("/proc/{}/task", thread));
  return threads.find(thread).value_or(cgroup::Process{.state = 'X'}).state;
}

Error explain_refusal(pid_t thread, int error) {
  if (error == ESRCH || state_of_thread(thread) == 'X') return {"it has exited"};
  if (cgroup::value_of("TracerPid:", proc_file(thread, "status")).value_or(0) != 0)
    return {"a debugger is attached to it"};
  const std::string scope(trim(read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0")));
  return {fmt::format("ptrace was refused: {}. {}", errno_text(error),
                      scope == "0" ? "It may be setuid, not dumpable, or in a sandbox"
                                   : "kernel.yama.ptrace_scope is " + scope + " there")};
}

// Keeps a thread stopped until it is destroyed. PTRACE_ATTACH would do so by SIGSTOP, which would
// leave the rank stopped for good if the tracer were killed before it arrived. PTRACE_SEIZE sends
// no signal.
class PtraceStop {
 public:
  explicit PtraceStop(pid_t thread) : thread_(thread) {}
  PtraceStop(const PtraceStop&) = delete;
  PtraceStop& operator=(const PtraceStop&) = delete;
  ~PtraceStop() { ptrace(PTRACE_DETACH, thread_, nullptr, intercepted_); }

  Status attach() {
    if (ptrace(PTRACE_SEIZE, thread_, nullptr, nullptr) != 0)
      return fail(explain_refusal(thread_, errno));
    ptrace(PTRACE_INTERRUPT, thread_, nullptr, nullptr);
    const TimePoint deadline = Clock::now() + stop_timeout;
    int status = 0;
    while (waitpid(thread_, &status, __WALL | WNOHANG) == 0) {
      if (Clock::now() >= deadline && state_of_thread(thread_) == 'D') {
        const std::string function = proc_file(thread_, "wchan");
        return fail("it is in uninterruptible sleep{}",
                    function.size() > 1 ? ", waiting in " + function : "");
      }
      std::this_thread::sleep_for(Duration(1));
    }
    if (!WIFSTOPPED(status)) return fail("it has exited");
    if (status >> 16 != PTRACE_EVENT_STOP) intercepted_ = WSTOPSIG(status);
    return {};
  }

 private:
  pid_t thread_;
  long intercepted_ = 0;  // A signal that was on its way to the thread.
};

// The first thread that can be stopped opens the `session`, which the others share.
proto::Stack stack_of(const cgroup::Process& thread, Session& session, bool mpi_frames) {
  // The temporary keeps the thread stopped until the end of the statement.
  const auto addresses = PtraceStop(thread.pid)
                             .attach()
                             .and_then([&] { return session ? session : open_session(thread.pid); })
                             .and_then([&](Session opened) {
                               return unwind(session = std::move(opened), thread.pid);
                             });
  if (!addresses) return missing_stack(addresses.error().message);
  proto::Stack stack = choose_frames(
      addresses->size(), [&](std::size_t i) { return look_up_frame(session, (*addresses)[i]); },
      mpi_frames);
  if (thread.state == 'T') stack.set_remark("stopped by a signal");
  return stack;
}

}  // namespace

// /proc/self/exe is the agent's own executable, even if its file has since been replaced.
std::vector<std::string> tracer_command(pid_t pid, const proto::InspectQuery& query) {
  return {"/proc/self/exe", "trace", std::to_string(pid), query.mpi_frames() ? "full" : "brief",
          query.all_threads() ? "all" : "first"};
}

int run_tracer(std::span<const std::string> arguments) {
  const auto pid = arguments.size() == 3 ? parse_number<pid_t>(arguments[0]) : std::nullopt;
  if (!pid) return print_error({"'ramify trace' is for Ramify's own use. Try 'ramify stacks'"});
  prctl(PR_SET_NAME, "ramify-tracer");

  std::vector<cgroup::Process> threads = cgroup::ProcessTable().threads_of(*pid);
  std::erase_if(threads, [](const cgroup::Process& thread) { return thread.state == 'Z'; });
  if (arguments[2] != "all" && !threads.empty()) threads.resize(1);

  proto::ThreadStacks found;
  Session session;
  for (const cgroup::Process& thread : threads) {
    proto::Stack stack = stack_of(thread, session, arguments[1] == "full");
    stack.set_is_side_thread(!found.stacks().empty());
    *found.add_stacks() = std::move(stack);
  }
  if (threads.empty()) *found.add_stacks() = missing_stack("it has exited");
  return write_all(STDOUT_FILENO, found.SerializeAsString()) == 0 ? 0 : status::own_failure;
}

}  // namespace ramify::stacks
