#include "launcher/agent/valet.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <list>

#include "base/bytes.h"
#include "base/file.h"
#include "base/text.h"
#include "launcher/agent/pump.h"
#include "launcher/process/caller.h"
#include "launcher/process/spawn.h"
#include "launcher/step/file_pattern.h"
#include "launcher/step/launcher.h"
#include "launcher/step/variables.h"
#include "tree/cipher.h"

namespace ramify {
namespace {

using Stream = wire::Service::Stream;

class Valet {
 public:
  Valet(wire::Service service, Caller caller);

  // Returns a status as wait() gives it.
  Result<int> serve(std::span<const std::string> command);

 private:
  std::string told(std::string_view name) const {
    return std::string(find_variable(caller_.environment, name).value_or(""));
  }
  Status open_input();
  Result<int> open_file(const std::string& pattern);
  Status route(const Stream& stream, int fd);
  Status attach_terminal();
  int run(std::span<const std::string> command, std::array<int, 3> streams);
  int run_prolog();

  wire::Service service_;
  Caller caller_;
  Rank rank_;
  PatternFields fields_;
  sigset_t signals_{};
  std::array<int, 3> streams_{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
  bool has_terminal_ = false;
  std::vector<Fd> owned_;
  std::list<Pump> pumps_;
};

// What is meant for the rank reaches its whole process group, and must not end us first.
Valet::Valet(wire::Service service, Caller caller)
    : service_(std::move(service)),
      caller_(std::move(caller)),
      rank_{parse_number<std::uint32_t>(told("RAMIFY_RANK")).value_or(0)},
      fields_{
          {'t', told("RAMIFY_RANK")}, {'n', told("RAMIFY_NODE_RANK")}, {'N', told("RAMIFY_HOST")}} {
  sigfillset(&signals_);
  sigprocmask(SIG_BLOCK, &signals_, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
}

Result<int> Valet::serve(std::span<const std::string> command) {
  const Status ready = service_.rows() > 0 && rank_ == Rank{0}
                           ? attach_terminal()
                           : open_input()
                                 .and_then([&] { return route(service_.output(), STDOUT_FILENO); })
                                 .and_then([&] { return route(service_.errors(), STDERR_FILENO); });
  if (!ready) return fail(ready.error());

  int status = service_.prolog().empty() ? 0 : run_prolog();
  if (status == 0) status = run(command, streams_);
  if (!service_.epilog().empty()) {
    const Fd null = open_null();
    if (const int outcome = run({&service_.epilog(), 1}, {null.get(), null.get(), STDERR_FILENO})) {
      complain(
          {fmt::format("the epilog of rank {} {}", number(rank_), describe_wait_status(outcome))});
    }
  }
  for (Pump& pump : pumps_) {
    if (const int error = pump.finish())
      return fail("cannot write the output of rank {}: {}. Some of it is lost", number(rank_),
                  errno_text(error));
  }
  return status;
}

Status Valet::open_input() {
  if (service_.input().empty()) return {};
  const std::string path = fill_in(service_.input(), fields_);
  streams_[0] = owned_.emplace_back(open(path.c_str(), O_RDONLY | O_CLOEXEC)).get();
  if (streams_[0] < 0)
    return fail("cannot read {} on {}: {}", quote(path), fields_['N'], errno_text());
  return {};
}

// Ranks may share a file, which only the first of them may empty. A mark in the step's directory
// says whether one has.
Result<int> Valet::open_file(const std::string& pattern) {
  const std::filesystem::path path = fill_in(pattern, fields_);
  std::error_code reported_below;
  if (service_.makes_folders()) create_directories(path.parent_path(), reported_below);
  const auto mark_path =
      std::filesystem::path(told("RAMIFY_HOSTFILE"))
          .replace_filename(fmt::format("opened-{:x}", tree::digest(path.native())));
  const Fd mark(open(mark_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  flock(mark.get(), LOCK_EX);
  const bool empties = !service_.appends() && read_some(mark.get()).data.empty();
  write_all(mark.get(), "!");
  const int file =
      owned_.emplace_back(open_output(path, empties ? OldContents::dropped : OldContents::kept))
          .get();
  if (file < 0)
    return fail("cannot write {} on {}: {}", quote(path.native()), fields_['N'], errno_text());
  return file;
}

Status Valet::route(const Stream& stream, int fd) {
  std::vector<Pump::Sink> sinks;
  if (stream.has_only_rank() && Rank{stream.only_rank()} != rank_) {
    sinks.push_back({owned_.emplace_back(open_null()).get()});
  } else if (stream.file().empty() || stream.is_copied()) {
    sinks.push_back({fd});
  }
  if (!stream.file().empty()) {
    const Result<int> file = open_file(stream.file());
    if (!file) return fail(file.error());
    const Label label{stream.label_before(), stream.label_after(), stream.label_width()};
    sinks.push_back({*file, stream.has_label_after() ? label.of(rank_) : ""});
  }

  const bool unbuffers = service_.unbuffers() && fd == STDOUT_FILENO;
  streams_[fd] = sinks.front().fd;
  if (sinks.size() == 1 && sinks.front().label.empty() && !unbuffers) return {};
  termios raw{};
  cfmakeraw(&raw);
  std::array<int, 2> ends{};
  // Where terminals have run out, a pipe only costs the promptness.
  Pipe pipe = unbuffers && openpty(ends.data(), &ends[1], nullptr, &raw, nullptr) == 0
                  ? Pipe{Fd(ends[0]), Fd(ends[1])}
                  : make_pipe();
  streams_[fd] = owned_.emplace_back(std::move(pipe.writer)).get();
  pumps_.emplace_back(std::move(pipe.reader), std::move(sinks));
  return {};
}

Status Valet::attach_terminal() {
  const winsize size{static_cast<std::uint16_t>(service_.rows()),
                     static_cast<std::uint16_t>(service_.columns())};
  int master = -1;
  int slave = -1;
  if (openpty(&master, &slave, nullptr, nullptr, &size) != 0)
    return fail("cannot make a terminal on {}: {}", fields_['N'], errno_text());
  streams_.fill(owned_.emplace_back(slave).get());
  has_terminal_ = true;
  pumps_.emplace_back(Fd(master), std::vector<Pump::Sink>{{STDOUT_FILENO}});
  // This thread outlives the pump, which closes `master`.
  std::thread([terminal = duplicate(master)] {
    for (ReadResult keys; !(keys = read_some(STDIN_FILENO)).ended;)
      write_all(terminal.get(), keys.data);
  }).detach();
  return {};
}

int Valet::run(std::span<const std::string> command, std::array<int, 3> streams) {
  const bool is_apart = has_terminal_ && streams == streams_;
  // The task is the program, and not its valet.
  std::vector<std::string> environment = caller_.environment;
  std::span<char> pid_digits;
  if (const auto own = std::ranges::find(environment, fmt::format("SLURM_TASK_PID={}", getpid()));
      own != environment.end()) {
    *own = "SLURM_TASK_PID=" + std::string(most_pid_digits, '\0');
    pid_digits = std::span(*own).last(most_pid_digits);
  }
  const auto pid =
      spawn({.command = command,
             .search_path = std::string(search_path_of(environment)) + ":.",
             .environment = pointers_to(environment).data(),
             .pid_digits = pid_digits,
             .standard_streams = streams,
             .extra = extra_descriptor,
             .heritage = caller_.heritage,
             .apart = is_apart ? SpawnRequest::Apart::terminal : SpawnRequest::Apart::none,
             .signal_on_our_death = SIGKILL,
             .tracers_below = getppid()});
  if (!pid) {
    wire::Failure failure;
    failure.set_rank(number(rank_));
    failure.mutable_not_started()->set_stage(number(pid.error().stage));
    failure.mutable_not_started()->set_error(pid.error().error);
    failure.mutable_not_started()->set_subject(command.front());
    const std::string& host = fields_['N'];
    const Verdict verdict = judge(failure, host, fmt::format("rank {} on {}", number(rank_), host));
    conclude(verdict);
    return W_EXITCODE(
        status_of(verdict, {.failed_exec_gives_errno = service_.failed_exec_gives_errno()}), 0);
  }
  int status = 0;
  while (waitpid(*pid, &status, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&signals_, nullptr);
    if (is_apart && signal > 0 && signal != SIGCHLD) kill(*pid, signal);
  }
  return status;
}

// Its output is a list of orders: "export NAME=VALUE", "unset NAME" and "print TEXT".
int Valet::run_prolog() {
  const Fd null = open_null();
  const Fd orders = make_memory_file();
  const int status = run({&service_.prolog(), 1}, {null.get(), orders.get(), STDERR_FILENO});
  if (status != 0)
    complain(
        {fmt::format("the prolog of rank {} {}", number(rank_), describe_wait_status(status))});
  const std::string text = contents_of(orders);
  for (const std::string_view line : words(text, "\n")) {
    const std::string_view order = trim(line).substr(0, trim(line).find_first_of(whitespace));
    const std::string rest(trim(trim(line).substr(order.size())));
    if (order == "print") write_all(streams_[1], rest + '\n');
    if (order == "export" && rest.find('=') != npos)
      set_variables(caller_.environment, std::span(&rest, 1));
    if (order == "unset")
      std::erase_if(caller_.environment,
                    [&](std::string_view entry) { return name_of(entry) == rest; });
  }
  return status != 0 && access(service_.prolog().c_str(), X_OK) != 0 ? W_EXITCODE(1, 0) : status;
}

// The rank has dumped its own core.
void die_of(int signal) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(signal);
}

}  // namespace

std::vector<std::string> with_valet(const wire::Service& service, const std::string& executable,
                                    std::span<const std::string> command) {
  std::vector<std::string> all{executable, "valet", tree::to_hex(service.SerializeAsString())};
  all.insert(all.end(), command.begin(), command.end());
  return all;
}

std::vector<std::string> users_command(const wire::Plan::Program& program) {
  const bool has_valet = program.command_size() > 3 && program.command(1) == "valet";
  return {program.command().begin() + (has_valet ? 3 : 0), program.command().end()};
}

int run_valet(std::span<const std::string> arguments) {
  wire::Service service;
  auto caller = Caller::capture();
  if (!caller) return complain(caller.error());
  if (arguments.size() < 2 || !deserialize(tree::from_hex(arguments.front()), service))
    return complain({"'ramify valet' is for Ramify's own use"});
  prctl(PR_SET_NAME, "ramify-valet");
  const Result<int> status =
      Valet(std::move(service), std::move(*caller)).serve(arguments.subspan(1));
  if (status && WIFSIGNALED(*status)) die_of(WTERMSIG(*status));
  _exit(status ? status_of(*status)
               : conclude({1, status.error().message}));  // A thread may wait for keys.
}

}  // namespace ramify
