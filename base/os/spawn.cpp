#include "base/os/spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <optional>
#include <thread>

#include "base/error.h"
#include "base/fd.h"
#include "base/os/loader_variables.h"
#include "base/syscalls.h"
#include "base/text.h"

namespace ramify::os {
namespace {

using Stage = SpawnFailure::Stage;

std::vector<std::string> candidate_paths(const std::string& program, std::string_view search_path) {
  if (program.empty() || program.find('/') != std::string::npos) return {program};
  std::vector<std::string> paths;
  for (const std::string_view directory : split(search_path, ':')) {
    paths.push_back(fmt::format("{}/{}", directory.empty() ? "." : directory, program));
  }
  return paths;
}

bool is_own_executable(const std::string& program) {
  constexpr const char* link = "/proc/self/exe";
  std::error_code unreadable;
  static const std::string own = std::filesystem::read_symlink(link, unreadable);
  return program == link || program == own;
}

// What the child does before exec. It shares its parent's memory until then, so it may not
// allocate.
class ChildSetup {
 public:
  ChildSetup(const SpawnRequest& request, int report)
      : request_(request),
        paths_(candidate_paths(request.command.front(), request.search_path)),
        arguments_{"sh"},
        report_(report) {
    for (const std::string& argument : request.command) arguments_.push_back(argument.c_str());
    arguments_.push_back(nullptr);
    if (is_own_executable(request.command.front())) hidden_.emplace(request.environment);
  }

  // Kept out of line, so that the child's stack frames lie beyond ours.
  [[noreturn, gnu::noinline]] void run(bool is_in_cgroup) noexcept {
    if (request_.timeout > Duration::zero()) set_exec_timeout(request_.timeout);
    if (!is_in_cgroup && write(request_.cgroup.file, "0", 1) < 0)
      report_and_exit(Stage::cgroup, errno);
    if (request_.before_exec) request_.before_exec();
    if (request_.isolation >= SpawnRequest::Isolation::session) setsid();
    if (request_.isolation == SpawnRequest::Isolation::terminal)
      ioctl(request_.standard_streams[0], TIOCSCTTY, 0);
    if (request_.isolation == SpawnRequest::Isolation::group) setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, request_.parent_death_signal);
    if (request_.ptracer != 0) prctl(PR_SET_PTRACER, request_.ptracer, 0, 0, 0);
    std::to_chars(request_.pid_digits.data(),
                  request_.pid_digits.data() + request_.pid_digits.size(), getpid());
    arrange_descriptors();
    if (request_.directory && chdir(request_.directory) != 0)
      report_and_exit(Stage::directory, errno);
    if (request_.starts_stopped) stop_at_exec();
    apply_limits(request_.attributes);
    apply_signals(request_.attributes);
    execute();
  }

 private:
  static constexpr int report_descriptor = extra_descriptor + 1;

  // A dead file server can hold up chdir and exec, and with them our parent. Only SIGKILL ends such
  // a wait. Unlike an alarm, this timer is deleted by an exec that succeeds.
  static void set_exec_timeout(Duration time) {
    sigevent death{.sigev_signo = SIGKILL, .sigev_notify = SIGEV_SIGNAL};
    const itimerspec expiry{.it_value = {time.count() / 1000, time.count() % 1000 * 1'000'000}};
    int timer = 0;
    if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &death, &timer) == 0) {
      syscall(SYS_timer_settime, timer, 0, &expiry, nullptr);
    }
  }

  // A SIGSTOP from the parent could come too late, and ptrace may be forbidden. So the exec causes
  // it: it closes one end of this pipe, and O_ASYNC on the other end then signals the process.
  void stop_at_exec() const {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) report_and_exit(Stage::process, errno);
    for (const int end : ends) {
      fcntl(end, F_SETOWN, getpid());
      fcntl(end, F_SETSIG, SIGSTOP);
      fcntl(end, F_SETFL, O_ASYNC);
    }
  }

  void arrange_descriptors() {
    for (int fd = 0; fd < 3; ++fd) dup2(request_.standard_streams[fd], fd);
    // The report pipe and the extra descriptor may have each other's final numbers, so move both up
    // first.
    report_ = copy_upwards(report_);
    if (request_.extra >= 0) dup2(copy_upwards(request_.extra), extra_descriptor);
    report_ = dup3(report_, report_descriptor, O_CLOEXEC);
    for (int fd = 3; fd < extra_descriptor; ++fd) close(fd);
    if (request_.extra < 0) close(extra_descriptor);
    close_from(report_descriptor + 1);
  }

  int copy_upwards(int fd) const {
    const int copy = fcntl(fd, F_DUPFD_CLOEXEC, report_descriptor + 1);
    if (copy < 0) report_and_exit(Stage::process, errno);
    return copy;
  }

  [[noreturn]] void execute() {
    int error = ENOENT;
    for (const std::string& path : paths_) {
      if (access(path.c_str(), F_OK) != 0) {
        if (paths_.size() == 1 && errno == EACCES) error = errno;
        continue;
      }
      exec(path.c_str(), &arguments_[1]);
      error = errno;
      const auto start = error == ENOENT || error == ENOEXEC ? read_start(path) : std::nullopt;
      const bool is_script = start && start->starts_with("#!");
      if (error == ENOENT) report_and_exit(is_script ? Stage::interpreter : Stage::loader, error);
      // A script with no #! line goes to the shell. A binary for another machine must not.
      if (error == ENOEXEC && start && start->find('\0') == npos) {
        arguments_[1] = path.c_str();
        exec("/bin/sh", arguments_.data());
        error = errno;
      }
      if (error != EACCES) break;
    }
    report_and_exit(Stage::program, error);
  }

  void exec(const char* path, const char* const* arguments) const {
    execve(path, const_cast<char* const*>(arguments),
           const_cast<char* const*>(hidden_ ? hidden_->entries() : request_.environment));
  }

  std::optional<std::string_view> read_start(const std::string& path) {
    const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    const ssize_t size = read(file.get(), file_start_.data(), file_start_.size());
    if (size < 0) return std::nullopt;
    return std::string_view(file_start_.data(), size);
  }

  [[noreturn]] void report_and_exit(Stage stage, int error) const {
    const SpawnFailure failure{stage, error};
    _exit(write(report_, &failure, sizeof failure) > 0 ? 127 : 126);
  }

  const SpawnRequest& request_;
  std::vector<std::string> paths_;
  std::vector<const char*> arguments_;  // The first is used only if a shell must run the file.
  std::optional<HiddenLoaderVariables> hidden_;
  std::array<char, 128> file_start_{};
  int report_;
};

// Unlike fork, vfork takes no longer when the agent holds a large dictionary. posix_spawn uses it
// too, but cannot set limits or the parent-death signal.
[[gnu::noinline]] pid_t start(ChildSetup& child, CgroupFds cgroup) {
  // Moving into a version 2 cgroup stalls for tens of milliseconds; starting there does not.
  // Old kernels and some sandboxes refuse the call.
  if (cgroup.directory >= 0) {
    CloneArgs arguments{.flags = CloneArgs::into_cgroup | CLONE_VFORK,
                        .exit_signal = SIGCHLD,
                        .cgroup = static_cast<std::uint64_t>(cgroup.directory)};
    const auto pid = static_cast<pid_t>(syscall(SYS_clone3, &arguments, sizeof arguments));
    if (pid == 0) child.run(true);
    if (pid > 0) return pid;
  }
  const pid_t pid = vfork();
  if (pid == 0) child.run(cgroup.file < 0);
  return pid;
}

// vfork returns a moment before a dying child can be waited for.
bool dies_of_sigkill(pid_t pid) {
  siginfo_t end{};
  for (int attempt = 0; attempt < 100 && end.si_pid == 0; ++attempt) {
    std::this_thread::sleep_for(Duration(1));
    waitid(P_PID, pid, &end, WEXITED | WNOHANG | WNOWAIT);
  }
  return end.si_code == CLD_KILLED && end.si_status == SIGKILL;
}

}  // namespace

tl::expected<pid_t, SpawnFailure> spawn(const SpawnRequest& request) {
  Pipe report = make_pipe();
  ChildSetup child(request, report.writer.get());

  const TimePoint began = Clock::now();
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = start(child, request.cgroup);
  SpawnFailure failure{Stage::process, errno};
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (pid < 0) return tl::unexpected(failure);

  close(report.writer.release());
  if (read(report.reader.get(), &failure, sizeof failure) <= 0) {
    const bool is_late =
        request.timeout > Duration::zero() && Clock::now() - began >= request.timeout;
    if (!is_late || !dies_of_sigkill(pid)) return pid;
    failure = {Stage::hung, ETIMEDOUT};
  }
  waitpid(pid, nullptr, 0);
  return tl::unexpected(failure);
}

int status_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::string describe_wait_status(int status) {
  return WIFSIGNALED(status) ? "was killed by " + signal_name(WTERMSIG(status))
                             : fmt::format("exited with status {}", WEXITSTATUS(status));
}

}  // namespace ramify::os
