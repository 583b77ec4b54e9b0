#include "launcher/overlay/bring_command.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/os/executable.h"
#include "base/os/spawn.h"
#include "base/random.h"
#include "base/step_result.h"
#include "launcher/cache/cache.h"
#include "launcher/overlay/bring_script.h"
#include "launcher/spec/brought_ramify.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::overlay {
namespace {

volatile std::sig_atomic_t login_pid = 0;

void copy_stream(int from, int to) {
  for (ReadResult block; !block.ended; block = read_some(from)) {
    if (write_all(to, block.data) != 0) return;
  }
}

// A POSIX shell on another host. A failure to write to it shows in its answers, or in their end.
class Login {
 public:
  struct Answer {
    std::string word;
    std::string details;
  };

  static Result<Login> start(Words shell, std::string_view search_path);

  void send(std::string_view bytes) const { write_all(input_.get(), bytes); }
  Status send(const cache::OwnFiles::Member& member) const;
  // Skips whatever a login script has printed. Returns nothing if the shell has gone.
  std::optional<Answer> await_answer(std::string_view mark);
  // Returns when the shell's output has ended.
  void relay();
  // Returns the exit status.
  int finish();

 private:
  Login(pid_t pid, Fd input, Fd output)
      : pid_(pid), input_(std::move(input)), output_(std::move(output)) {}

  pid_t pid_;
  Fd input_;
  Fd output_;
  std::string unread_;
};

Result<Login> Login::start(Words shell, std::string_view search_path) {
  std::vector<std::string> command(shell.begin(), shell.end());
  command.emplace_back("exec sh");  // This means the same to every login shell.
  Pipe input = make_pipe();
  Pipe output = make_pipe();
  const auto pid =
      os::spawn({.command = command,
                 .search_path = search_path,
                 .environment = environ,
                 .standard_streams = {input.reader.get(), output.writer.get(), STDERR_FILENO},
                 .attributes = {},
                 .isolation = os::SpawnRequest::Isolation::none,
                 .parent_death_signal = SIGTERM});
  if (!pid) return fail("cannot run {}: {}", quote(command.front()), errno_text(pid.error().error));
  // The caller takes the exit of this process for that of the shell.
  login_pid = *pid;
  std::signal(SIGTERM, [](int signal) { kill(login_pid, signal); });
  std::signal(SIGPIPE, SIG_IGN);
  return Login(*pid, std::move(input.writer), std::move(output.reader));
}

// The shell would run any byte beyond the size that it expects.
Status Login::send(const cache::OwnFiles::Member& member) const {
  const Fd file(open(member.source.c_str(), O_RDONLY | O_CLOEXEC));
  for (std::uint64_t left = member.size; left > 0;) {
    const ReadResult block = read_some(file.get(), left);
    if (block.ended)
      return fail("{} has changed meanwhile. Start again", quote(member.source.native()));
    if (write_all(input_.get(), block.data) != 0) break;
    write_all(STDERR_FILENO, {&progress_mark, 1});
    left -= block.data.size();
  }
  return {};
}

std::optional<Login::Answer> Login::await_answer(std::string_view mark) {
  for (;;) {
    const std::size_t end = unread_.find('\n');
    if (end == npos) {
      const ReadResult block = read_some(output_.get());
      if (block.ended) return std::nullopt;
      unread_ += block.data;
      continue;
    }
    const std::string line = unread_.substr(0, end);
    unread_.erase(0, end + 1);
    if (!line.starts_with(mark)) continue;
    const std::string_view rest = trim(std::string_view(line).substr(mark.size()));
    const std::string_view word = rest.substr(0, rest.find(' '));
    return Answer{std::string(word), std::string(trim(rest.substr(word.size())))};
  }
}

void Login::relay() {
  std::thread([input = std::move(input_)] { copy_stream(STDIN_FILENO, input.get()); }).detach();
  write_all(STDOUT_FILENO, unread_);
  copy_stream(output_.get(), STDOUT_FILENO);
  shutdown(STDOUT_FILENO, SHUT_WR);
}

int Login::finish() {
  input_ = Fd();
  output_ = Fd();
  int wait_status = 0;
  waitpid(pid_, &wait_status, 0);
  std::signal(SIGTERM, SIG_DFL);
  return os::status_of(wait_status);
}

// Returns whether the role has started. If it has not, the login has failed, and says why itself.
Result<bool> start_role(Login& login, const BringScript& script) {
  login.send(script.search());
  auto answer = login.await_answer(script.mark);
  if (!answer) return false;
  if (answer->word == BringScript::absent) {
    login.send(script.receive());
    answer = login.await_answer(script.mark);
  }
  for (const cache::OwnFiles::Member& member : script.files.members) {
    if (!answer || answer->word != BringScript::next_file) break;
    if (!member.link_target.empty()) continue;
    if (const Status sent = login.send(member); !sent) return fail(sent.error());
    answer = login.await_answer(script.mark);
  }
  if (!answer) return fail("the connection ended during the transfer. Start again");
  if (answer->word == BringScript::starting) return true;
  return fail("{}", script.explain(answer->word, answer->details));
}

Result<BringScript> make_bring_script(Words arguments) {
  if (const auto settings = cache::Settings::parse(arguments[2], arguments[3]); !settings)
    return fail(settings.error());
  auto files = cache::OwnFiles::find();
  if (!files) return fail(files.error());
  if (const auto entry = spec::entry_of(os::own_executable());
      entry && entry->filename() != files->key) {
    return fail("the copy in {} on {} is damaged. Remove it", quote(entry->native()),
                spec::local_host_name());
  }
  utsname system{};
  uname(&system);
  return BringScript{.mark = random_hex(8),
                     .installed = arguments[0],
                     .role = arguments[1],
                     .system = std::string(system.sysname) + " " + system.machine,
                     .cache = arguments[2],
                     .cache_limit = arguments[3],
                     .files = std::move(*files)};
}

int refuse_to_bring(const Error& error) {
  print_error(error);
  return spec::not_brought_status;
}

}  // namespace

int run_bring(Words arguments) {
  constexpr std::size_t shell_position = 5;
  if (arguments.size() <= shell_position)
    return print_error({"'ramify bring' is for Ramify's own use"});
  prctl(PR_SET_NAME, "ramify-bring");
  const auto script = make_bring_script(arguments);
  if (!script) return refuse_to_bring(script.error());
  auto login = Login::start(arguments.subspan(shell_position), arguments[shell_position - 1]);
  if (!login) return refuse_to_bring(login.error());
  const auto has_started = start_role(*login, *script);
  if (has_started.value_or(false)) login->relay();
  const int status = login->finish();
  if (!has_started) return refuse_to_bring(has_started.error());
  // A status of 0 would pass for a daemon's success.
  return *has_started || status != 0 ? status : status::own_failure;
}

}  // namespace ramify::overlay
