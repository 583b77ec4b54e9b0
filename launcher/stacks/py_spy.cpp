#include "launcher/stacks/py_spy.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/environment.h"
#include "base/file.h"
#include "base/os/executable.h"
#include "base/os/spawn.h"
#include "launcher/stacks/ptrace_stop.h"

namespace ramify::stacks {
namespace {

constexpr Duration py_spy_timeout{5000};
constexpr int max_py_spy_runs = 3;
constexpr std::size_t max_dump_bytes = std::size_t{16} * 1024 * 1024;

// An agent that ssh has started has a bare PATH, so the rank's comes first. The interpreter of a
// virtual environment is a link, whose folder only the command line shows.
std::optional<std::filesystem::path> find_py_spy(pid_t pid) {
  std::string folders = getenv_or("PATH");
  // A rank that has become another user must not choose what this user runs.
  if (struct stat owner{};
      stat(fmt::format("/proc/{}", pid).c_str(), &owner) == 0 && owner.st_uid == geteuid()) {
    const std::string environment = proc_file(pid, "environ");
    const std::string arguments = proc_file(pid, "cmdline");
    const std::filesystem::path command = arguments.substr(0, arguments.find('\0'));
    const std::filesystem::path directory = fmt::format("/proc/{}/cwd", pid);
    folders =
        fmt::format("{}:{}:{}:{}", search_path_of(split(environment, '\0')),
                    command.has_parent_path() ? (directory / command).parent_path().native() : "",
                    os::executable_of(pid).parent_path().native(), folders);
  }
  return find_in_path("py-spy", folders, [](const auto& file) { return file.is_relative(); });
}

// --nonblocking reads the memory without ptrace. Otherwise py-spy would stop every thread, and make
// some system calls fail.
std::string run_py_spy(const std::string& py_spy, pid_t pid, TimePoint deadline) {
  const std::vector<std::string> command{py_spy,          "dump",  "--json",
                                         "--nonblocking", "--pid", std::to_string(pid)};
  const Fd null = open_null();
  Pipe output = make_pipe();
  const auto child = os::spawn({.command = command,
                                .environment = environ,
                                .standard_streams = {null.get(), output.writer.get(), null.get()},
                                .attributes = {},
                                .isolation = os::SpawnRequest::Isolation::none,
                                .parent_death_signal = SIGKILL});
  if (!child) return "";
  output.writer = Fd();
  std::string dump;
  while (dump.size() < max_dump_bytes) {
    const auto left =
        static_cast<int>(std::chrono::floor<Duration>(deadline - Clock::now()).count());
    pollfd readable{output.reader.get(), POLLIN};
    if (left <= 0 || poll(&readable, 1, left) <= 0) break;
    const ReadResult block = read_some(output.reader.get());
    if (block.ended) break;
    dump += block.data;
  }
  kill(*child, SIGKILL);
  waitpid(*child, nullptr, 0);
  return dump;
}

}  // namespace

bool runs_python(pid_t pid) {
  return is_python_interpreter(os::executable_of(pid).filename().native()) ||
         proc_file(pid, "maps").find("/libpython") != npos;
}

// A program that runs may change its frames while they are read, and then py-spy fails.
std::vector<PythonThread> read_python_threads(pid_t pid) {
  const auto py_spy = runs_python(pid) ? find_py_spy(pid) : std::nullopt;
  const TimePoint deadline = Clock::now() + py_spy_timeout;
  std::vector<PythonThread> threads;
  for (int run = 0; py_spy && threads.empty() && run < max_py_spy_runs && Clock::now() < deadline;
       ++run)
    threads = parse_py_spy_dump(run_py_spy(*py_spy, pid, deadline), pid);
  return threads;
}

}  // namespace ramify::stacks
