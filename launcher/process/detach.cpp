#include "launcher/process/detach.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "base/file.h"
#include "launcher/process/heritage.h"
#include "launcher/process/spawn.h"
#include "launcher/step/verdict.h"

namespace ramify {
namespace {

constexpr std::string_view all_is_well = "\n";

}  // namespace

Result<pid_t> fork_apart(std::span<const int, 3> streams, const std::function<int()>& body) {
  const pid_t pid = fork();
  if (pid < 0) return fail("cannot make a process: {}. Raise 'ulimit -u'", errno_text());
  if (pid > 0) return pid;

  setsid();
  for (int fd = 0; fd < 3; ++fd) dup2(streams[fd], fd);
  close_from(3);
  try {
    _exit(body());  // Our callers' destructors belong to the parent.
  } catch (const std::exception& error) {
    _exit(complain({error.what()}));
  }
}

Status detach(const std::function<Status(Callback ready)>& serve) {
  Pipe news = make_pipe();
  const Fd null = open_null();
  const auto pid = fork_apart(std::array{null.get(), news.writer.get(), null.get()}, [&] {
    adopt_signals({});
    checked(chdir("/"), "cannot leave the current directory");
    const auto ready = [] {
      write_all(STDOUT_FILENO, all_is_well);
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
    return complain(served.error());
  });
  if (!pid) return fail(pid.error());

  news.writer = Fd();
  const std::string said = read_to_end(news.reader.get()).value_or("");
  if (said == all_is_well) return {};
  int status = 0;
  waitpid(*pid, &status, 0);
  return fail("{}", said.empty() ? "the daemon " + describe_wait_status(status) : said);
}

}  // namespace ramify
