#include "base/os/daemonize.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "base/file.h"
#include "base/os/process_attributes.h"
#include "base/os/spawn.h"
#include "base/step_result.h"

namespace ramify::os {
namespace {

constexpr std::string_view ready_message = "\n";

}  // namespace

Result<pid_t> fork_session(std::span<const int> descriptors, const std::function<int()>& body) {
  const pid_t pid = fork();
  if (pid < 0) return fail("cannot make a process: {}. Raise 'ulimit -u'", errno_text());
  if (pid > 0) return pid;

  setsid();
  int next = 0;
  for (const int fd : descriptors) {
    dup2(fd, next);
    fcntl(next++, F_SETFD, 0);  // dup2 leaves close-on-exec set if the two are the same.
  }
  close_from(next);
  try {
    _exit(body());  // The destructors up the stack are for the parent to run.
  } catch (const std::exception& error) {
    _exit(print_error({error.what()}));
  }
}

Status daemonize(const std::function<Status(Callback ready)>& serve) {
  Pipe status_pipe = make_pipe();
  const Fd null = open_null();
  const auto pid = fork_session(std::array{null.get(), status_pipe.writer.get(), null.get()}, [&] {
    apply_signals({});
    checked(chdir("/"), "cannot leave the current directory");
    const auto ready = [] {
      write_all(STDOUT_FILENO, ready_message);
      dup2(STDIN_FILENO, STDOUT_FILENO);
    };
    Status served;
    try {
      served = serve(ready);
    } catch (const std::exception& error) {
      served = fail("{}", error.what());
    }
    if (served) return 0;
    write_all(STDOUT_FILENO, served.error().message);
    return print_error(served.error());
  });
  if (!pid) return fail(pid.error());

  status_pipe.writer = Fd();
  const std::string message = read_to_end(status_pipe.reader.get()).value_or("");
  if (message == ready_message) return {};
  int status = 0;
  waitpid(*pid, &status, 0);
  return fail("{}", message.empty() ? "the daemon " + describe_wait_status(status) : message);
}

}  // namespace ramify::os
