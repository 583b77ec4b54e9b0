#include "base/os/child_setup.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "base/fd.h"
#include "base/os/executable.h"
#include "base/syscalls.h"
#include "base/text.h"

namespace ramify::os {
namespace {

using Stage = SpawnFailure::Stage;

constexpr int report_descriptor = extra_descriptor + 1;

std::vector<std::string> candidate_paths(const std::string& program, std::string_view search_path) {
  if (program.empty() || program.find('/') != std::string::npos) return {program};
  std::vector<std::string> paths;
  for (const std::string_view directory : split(search_path, ':')) {
    paths.push_back(fmt::format("{}/{}", directory.empty() ? "." : directory, program));
  }
  return paths;
}

bool is_own_executable(const std::string& program) {
  static const std::string own = own_executable();
  return program == "/proc/self/exe" || program == own;
}

ProcessAttributes changed_limits(const ProcessAttributes& wanted,
                                 const InheritedAttributes& inherited) {
  ProcessAttributes changed{.umask = wanted.umask, .limits = wanted.limits};
  for (std::size_t i = 0; i < std::min(changed.limits.size(), inherited.limits.size()); ++i) {
    rlimit& limit = changed.limits[i];
    if (limit.rlim_cur == inherited.limits[i].rlim_cur &&
        limit.rlim_max == inherited.limits[i].rlim_max)
      limit = ProcessAttributes::unchanged_limit;
  }
  return changed;
}

// A dead file server can hold up chdir and exec, and with them our parent. Only SIGKILL ends such
// a wait. Unlike an alarm, this timer is deleted by an exec that succeeds.
void set_exec_timeout(Duration time) {
  sigevent death{.sigev_signo = SIGKILL, .sigev_notify = SIGEV_SIGNAL};
  const itimerspec expiry{.it_value = {time.count() / 1000, time.count() % 1000 * 1'000'000}};
  int timer = 0;
  if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &death, &timer) == 0) {
    syscall(SYS_timer_settime, timer, 0, &expiry, nullptr);
  }
}

}  // namespace

InheritedAttributes::InheritedAttributes() {
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    dispositions[signal] = action.sa_handler;
  }
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource)
    getrlimit(resource, &limits[resource]);
}

ProgramSearch::ProgramSearch(const SpawnRequest& request)
    : program(request.command.front()),
      search_path(request.search_path),
      directory(request.directory ? request.directory : ""),
      paths(candidate_paths(program, search_path)) {}

bool ProgramSearch::serves(const SpawnRequest& request) const {
  return program == request.command.front() && search_path == request.search_path &&
         directory == (request.directory ? request.directory : "");
}

ChildSetup::ChildSetup(const SpawnRequest& request, const InheritedAttributes& inherited,
                       ProgramSearch& search, int report)
    : request_(request),
      inherited_(inherited),
      search_(search),
      changed_limits_(changed_limits(request.attributes, inherited)),
      arguments_{"sh"},
      report_(report) {
  for (const std::string& argument : request.command) arguments_.push_back(argument.c_str());
  arguments_.push_back(nullptr);
  if (is_own_executable(request.command.front())) hidden_.emplace(request.environment);
}

void ChildSetup::run(bool is_in_cgroup) noexcept {
  has_run_ = true;
  if (request_.timeout > Duration::zero()) set_exec_timeout(request_.timeout);
  if (!is_in_cgroup && write(request_.cgroup.file, "0", 1) < 0)
    report_and_exit(Stage::cgroup, errno);
  if (request_.before_exec) request_.before_exec();
  for (const int file : request_.namespaces) {
    if (setns(file, 0) != 0) report_and_exit(Stage::container, errno);
  }
  if (request_.isolation >= SpawnRequest::Isolation::session) setsid();
  if (request_.isolation == SpawnRequest::Isolation::terminal)
    ioctl(request_.standard_streams[0], TIOCSCTTY, 0);
  if (request_.isolation == SpawnRequest::Isolation::group) setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, request_.parent_death_signal);
  if (request_.ptracer != 0) prctl(PR_SET_PTRACER, request_.ptracer, 0, 0, 0);
  std::to_chars(request_.pid_digits.data(), request_.pid_digits.data() + request_.pid_digits.size(),
                getpid());
  arrange_descriptors();
  if (request_.directory && chdir(request_.directory) != 0)
    report_and_exit(Stage::directory, errno);
  if (request_.starts_stopped) stop_at_exec();
  apply_limits(changed_limits_);
  set_signals();
  execute();
}

// A SIGSTOP from the parent could come too late, and ptrace may be forbidden. So the exec causes
// it: it closes one end of this pipe, and O_ASYNC on the other end then signals the process.
void ChildSetup::stop_at_exec() const {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) report_and_exit(Stage::process, errno);
  for (const int end : ends) {
    fcntl(end, F_SETOWN, getpid());
    fcntl(end, F_SETSIG, SIGSTOP);
    fcntl(end, F_SETFL, O_ASYNC);
  }
}

void ChildSetup::arrange_descriptors() {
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

int ChildSetup::copy_upwards(int fd) const {
  const int copy = fcntl(fd, F_DUPFD_CLOEXEC, report_descriptor + 1);
  if (copy < 0) report_and_exit(Stage::process, errno);
  return copy;
}

void ChildSetup::set_signals() const {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (int signal = 1; signal < NSIG; ++signal) {
    const sighandler_t wanted = request_.attributes.ignores(signal) ? SIG_IGN : SIG_DFL;
    if (wanted != inherited_.dispositions[signal]) std::signal(signal, wanted);
    if ((request_.attributes.blocked_signals >> (signal - 1)) % 2 == 1) sigaddset(&blocked, signal);
  }
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
}

void ChildSetup::execute() {
  int error = ENOENT;
  for (std::size_t i = search_.missing; i < search_.paths.size(); ++i) {
    const std::string& path = search_.paths[i];
    if (access(path.c_str(), F_OK) != 0) {
      if (search_.paths.size() == 1 && errno == EACCES) error = errno;
      if (errno == ENOENT && i == search_.missing) ++search_.missing;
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

void ChildSetup::exec(const char* path, const char* const* arguments) const {
  execve(path, const_cast<char* const*>(arguments),
         const_cast<char* const*>(hidden_ ? hidden_->entries() : request_.environment));
}

std::optional<std::string_view> ChildSetup::read_start(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const ssize_t size = read(file.get(), file_start_.data(), file_start_.size());
  if (size < 0) return std::nullopt;
  return std::string_view(file_start_.data(), size);
}

void ChildSetup::report_and_exit(Stage stage, int error) const {
  const SpawnFailure failure{stage, error};
  _exit(write(report_, &failure, sizeof failure) > 0 ? 127 : 126);
}

}  // namespace ramify::os
