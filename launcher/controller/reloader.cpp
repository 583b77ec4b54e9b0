#include "launcher/controller/reloader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <system_error>
#include <utility>

#include "base/bytes.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/os/executable.h"
#include "base/os/loader_variables.h"
#include "base/os/spawn.h"
#include "base/step_result.h"
#include "base/text.h"

namespace ramify::controller {
namespace {

constexpr std::chrono::seconds check_timeout{30};
// The controller is blocked while the checker's executable is read, perhaps from a dead server.
constexpr std::chrono::seconds checker_exec_timeout{4};

std::string file_version_of(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return "";
  return fmt::format("{} {} {}.{}", info.st_ino, info.st_size, info.st_mtim.tv_sec,
                     info.st_mtim.tv_nsec);
}

void set_close_on_exec(const proto::Handover::Descriptors& descriptors, bool closes) {
  for (const int fd : {descriptors.listener(), descriptors.name_socket(), descriptors.directory(),
                       descriptors.pid_file(), descriptors.previous_executable()}) {
    if (fd > 0) fcntl(fd, F_SETFD, closes ? FD_CLOEXEC : 0);
  }
}

}  // namespace

void Reloader::check(const proto::ReloadRequest& request) try {
  abandon_checker();
  const proto::ControllerSetup& current = config_.setup.record;
  check_.Clear();
  check_.set_directory(config_.directory.path());
  check_.set_force(request.force());
  proto::ControllerSetup& setup = *check_.mutable_setup();
  *setup.mutable_cluster() = current.cluster();
  change_file(*setup.mutable_cluster(), request.file());
  std::error_code absent;
  const bool keeps_path =
      request.executable().empty() ||
      std::filesystem::equivalent(request.executable(), current.installed_path(), absent);
  setup.set_installed_path(keeps_path ? current.installed_path() : request.executable());

  const Fd input = make_memory_file(check_.SerializeAsString());
  output_ = make_memory_file();
  errors_ = make_memory_file();
  const auto pid =
      os::spawn({.command = std::vector<std::string>{setup.installed_path(), "check-reload"},
                 .environment = environ,
                 .standard_streams = {input.get(), output_.get(), errors_.get()},
                 .attributes = {},
                 .isolation = os::SpawnRequest::Isolation::session,
                 .parent_death_signal = SIGKILL,
                 .timeout = checker_exec_timeout});
  if (!pid) {
    return fail_soon(fmt::format("cannot run {}: {}. Check that installation",
                                 setup.installed_path(), errno_text(pid.error().error)));
  }
  checker_ = *pid;
  // A process that waits for a dead file server may outlive SIGKILL, so its exit is not awaited.
  timer_.after_running(check_timeout, [this] {
    abandon_checker();
    fail_soon(fmt::format(
        "{} has not read the configuration and the queue in {}. Check the disks that hold them",
        check_.setup().installed_path(), format_duration(check_timeout)));
  });
  signals_.on_exit(*pid, [this](int status, const rusage&) { on_checker_exit(status); });
} catch (const std::system_error& error) {  // There may be no descriptor left.
  fail_soon(error.what());
}

void Reloader::abandon_checker() {
  if (checker_ == 0) return;
  signals_.forget(checker_);
  kill(-std::exchange(checker_, 0), SIGKILL);
}

void Reloader::on_checker_exit(int wait_status) {
  checker_ = 0;
  timer_.cancel();
  const std::string executable = check_.setup().installed_path();
  const std::string output = read_memory_file(std::exchange(output_, {}));
  const std::string errors = read_memory_file(std::exchange(errors_, {}));
  if (wait_status == 0 && deserialize(output, check_) && check_.has_result())
    return done_(check_.result());
  fail_soon(fmt::format("{} {} instead of checking the configuration{}. Check that installation",
                        executable, os::describe_wait_status(wait_status),
                        errors.empty() ? "" : fmt::format(", saying {}", quote(trim(errors)))));
}

void Reloader::replace(const proto::ControllerEndpoint& endpoint, const StateLock& lock,
                       int listener, proto::ReloadState state) try {
  const std::string& executable = check_.setup().executable();
  if (file_version_of(executable) != check_.executable_id())
    return fail_soon(fmt::format("{} changed while it was being checked. Try again", executable));
  proto::Handover handover;
  *handover.mutable_endpoint() = endpoint;
  *handover.mutable_setup() = check_.setup();
  *handover.mutable_previous_setup() = config_.setup.record;
  *handover.mutable_state() = std::move(state);
  handover.set_is_foreground(config_.mode == ControllerMode::foreground);
  const Fd own_executable = os::open_executable("/proc/self/exe");
  lock.describe(*handover.mutable_descriptors());
  handover.mutable_descriptors()->set_listener(listener);
  handover.mutable_descriptors()->set_previous_executable(std::max(own_executable.get(), 0));
  fail_soon(execute_controller(executable, handover, config_.caller.environment).message);
} catch (const std::system_error& error) {
  fail_soon(error.what());
}

void Reloader::fail_soon(const std::string& error) {
  proto::ReloadResult result;
  result.set_error(error);
  timer_.soon([this, result] { done_(result); });
}

Error execute_controller(const std::string& executable, const proto::Handover& handover,
                         const std::vector<std::string>& environment) {
  const Fd file = make_memory_file(handover.SerializeAsString());
  const std::vector<std::string> arguments{"ramify", "controller", std::to_string(file.get())};
  const std::vector<const char*> entries = to_envp(environment);
  const os::HiddenLoaderVariables hidden(entries.data());
  fcntl(file.get(), F_SETFD, 0);
  set_close_on_exec(handover.descriptors(), false);
  const Error error = os::execute(executable, arguments, hidden.entries());
  set_close_on_exec(handover.descriptors(), true);
  return {fmt::format("cannot run {}: {}. Check that installation", executable, error.message)};
}

int run_reload_check() {
  proto::ReloadCheck check;
  const auto bytes = isatty(STDIN_FILENO) ? "" : read_to_end(STDIN_FILENO).value_or("");
  if (!deserialize(bytes, check) || check.directory().empty())
    return print_error(
        {"'ramify check-reload' is for Ramify's own use. See 'ramify config check'"});
  check.set_executable_id(file_version_of("/proc/self/exe"));
  check.mutable_setup()->set_executable(os::own_executable().native());
  const auto found = check_setup({check.directory(), {}}, check.setup(), check.force());
  proto::ReloadResult& result = *check.mutable_result();
  if (found) {
    *check.mutable_setup() = found->setup.record;
    result.mutable_notices()->Add(found->notices.begin(), found->notices.end());
  } else {
    result.set_error(found.error().message);
  }
  return write_all(STDOUT_FILENO, check.SerializeAsString()) == 0 ? 0 : status::own_failure;
}

}  // namespace ramify::controller
