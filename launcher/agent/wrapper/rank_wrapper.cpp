#include "launcher/agent/wrapper/rank_wrapper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <list>
#include <thread>

#include "base/bytes.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/os/pty.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "launcher/container/container.h"
#include "launcher/spec/failure.h"
#include "launcher/spec/file_pattern.h"
#include "launcher/spec/invocation_context.h"
#include "tree/net/secure_channel.h"

namespace ramify::agent::wrapper {
namespace {

using Stream = proto::WrapperOptions::Stream;

// Copies a pipe or a terminal to some files, on a thread of its own.
class StreamCopier {
 public:
  struct Sink {
    int fd;
    std::function<std::string()> label;  // If set, it gives the beginning of each line.
  };

  StreamCopier(Fd source, std::vector<Sink> sinks)
      : source_(std::move(source)), sinks_(std::move(sinks)), thread_([this] { copy(); }) {}
  ~StreamCopier() { finish(); }

  // Copies what has been written, and waits for no more. Returns the first errno, or 0.
  int finish() {
    stop_.writer = Fd();
    if (thread_.joinable()) thread_.join();
    return error_;
  }

 private:
  void copy() {
    constexpr std::size_t max_after_stop = std::size_t{2} * 1024 * 1024;  // Twice the largest pipe.
    for (std::size_t after_stop = 0; after_stop < max_after_stop;) {
      std::array<pollfd, 2> watched{{{source_.get(), POLLIN}, {stop_.reader.get(), POLLIN}}};
      poll(watched.data(), watched.size(), -1);
      const bool is_stopped = watched[1].revents != 0;
      // A terminal passes bytes on a moment after they are written, unless it is polled.
      if (is_stopped && poll(watched.data(), 1, 0) == 0) break;
      if (watched[0].revents == 0) continue;
      const ReadResult block = read_some(source_.get());
      if (block.ended) break;
      if (!block.data.empty()) write_to_sinks(block.data);
      if (is_stopped) after_stop += block.data.size();
    }
    for (const auto& [fd, label] : sinks_) {
      if (is_mid_line_ && label) write_all(fd, "\n");
    }
  }

  void write_to_sinks(std::string_view block) {
    for (const auto& [fd, label] : sinks_) {
      const std::string start = label ? label() : "";
      std::string text;
      for (std::string_view rest = block; !rest.empty();) {
        if (!is_mid_line_ || rest.size() < block.size()) text += start;
        const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size()) + 1);
        text += line;
        rest.remove_prefix(line.size());
      }
      if (const int error = write_all(fd, text); error_ == 0) error_ = error;
    }
    is_mid_line_ = !block.ends_with('\n');
  }

  Fd source_;
  std::vector<Sink> sinks_;
  Pipe stop_ = make_pipe();
  bool is_mid_line_ = false;
  int error_ = 0;
  std::thread thread_;
};

class RankWrapper {
 public:
  RankWrapper(proto::WrapperOptions options, spec::InvocationContext context);

  Status open_container(std::string_view namespace_paths);
  // Returns a wait status.
  Result<int> serve(Words command);

 private:
  std::string variable(std::string_view name) const {
    return std::string(find_variable(context_.environment, name).value_or(""));
  }
  spec::LineOrigin origin() const;
  Status open_input();
  Result<int> open_file(const std::string& pattern);
  Status route(const Stream& stream, int fd);
  int run(Words command, std::array<int, 3> streams);
  int run_hook(std::string_view name, const std::string& program, int output);
  int run_prolog();

  proto::WrapperOptions options_;
  spec::InvocationContext context_;
  Rank rank_;
  spec::PatternFields fields_;
  TimePoint start_ = Clock::now();
  std::array<int, 3> streams_{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
  std::vector<Fd> owned_;
  std::vector<int> namespaces_;
  std::list<StreamCopier> copiers_;
};

// A signal for the rank reaches its whole process group, and must not end the wrapper first.
RankWrapper::RankWrapper(proto::WrapperOptions options, spec::InvocationContext context)
    : options_(std::move(options)),
      context_(std::move(context)),
      rank_{parse_number<std::uint32_t>(variable("RAMIFY_RANK")).value_or(0)},
      fields_{{'t', variable("RAMIFY_RANK")},
              {'n', variable("RAMIFY_NODE_RANK")},
              {'N', variable("RAMIFY_HOST")}} {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
}

Status RankWrapper::open_container(std::string_view namespace_paths) {
  for (const std::string_view path : words(namespace_paths, ":")) {
    const Fd& file = owned_.emplace_back(open(std::string(path).c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) return fail("cannot join the container on {}: {}", fields_['N'], errno_text());
    namespaces_.push_back(file.get());
  }
  return {};
}

Result<int> RankWrapper::serve(Words command) {
  const Status ready =
      open_input().and_then([&] { return route(options_.output(), STDOUT_FILENO); }).and_then([&] {
        return route(options_.errors(), STDERR_FILENO);
      });
  if (!ready) return fail(ready.error());

  int status = options_.prolog().empty() ? 0 : run_prolog();
  if (status == 0) status = run(command, streams_);
  if (!options_.epilog().empty()) run_hook("epilog", options_.epilog(), open_null().get());
  for (StreamCopier& copier : copiers_) {
    if (const int error = copier.finish())
      return fail("cannot write the output of rank {}: {}. Some of it is lost", number(rank_),
                  errno_text(error));
  }
  return status;
}

// The agent knows the rank by the wrapper's process id.
spec::LineOrigin RankWrapper::origin() const {
  return {rank_,
          fields_.at('N'),
          HostId{parse_number<std::uint32_t>(fields_.at('n')).value_or(0)},
          getpid(),
          std::chrono::system_clock::now(),
          std::chrono::floor<std::chrono::seconds>(Clock::now() - start_)};
}

Status RankWrapper::open_input() {
  if (options_.input().empty()) return {};
  const std::string path = spec::expand_pattern(options_.input(), fields_);
  streams_[0] = owned_.emplace_back(open(path.c_str(), O_RDONLY | O_CLOEXEC)).get();
  if (streams_[0] < 0)
    return fail("cannot read {} on {}: {}", quote(path), fields_['N'], errno_text());
  return {};
}

// Ranks may share a file, which only the first of them may truncate. A marker file in the step's
// directory records that one has opened it.
Result<int> RankWrapper::open_file(const std::string& pattern) {
  const std::filesystem::path path = spec::expand_pattern(pattern, fields_);
  std::error_code reported_below;
  if (options_.makes_directories()) create_directories(path.parent_path(), reported_below);
  const auto mark_path =
      std::filesystem::path(variable("RAMIFY_HOSTFILE"))
          .replace_filename(fmt::format("opened-{:x}", tree::net::digest(path.native())));
  const Fd mark(open(mark_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  flock(mark.get(), LOCK_EX);
  const bool truncates = !options_.appends() && read_some(mark.get()).data.empty();
  write_all(mark.get(), "!");
  const int file =
      owned_.emplace_back(open_output(path, truncates ? OpenMode::truncate : OpenMode::append))
          .get();
  if (file < 0)
    return fail("cannot write {} on {}: {}", quote(path.native()), fields_['N'], errno_text());
  return file;
}

Status RankWrapper::route(const Stream& stream, int fd) {
  std::vector<StreamCopier::Sink> sinks;
  if (stream.has_only_rank() && Rank{stream.only_rank()} != rank_) {
    sinks.push_back({owned_.emplace_back(open_null()).get()});
  } else if (stream.file().empty() || stream.is_copied()) {
    sinks.push_back({fd});
  }
  if (!stream.file().empty()) {
    const Result<int> file = open_file(stream.file());
    if (!file) return fail(file.error());
    sinks.push_back({*file});
    if (const spec::Label label{stream.label(), stream.label_width()}; !label.pattern.empty())
      sinks.back().label = [this, label] { return label.of(origin()); };
  }

  // If the agent gave the rank a pty to keep it from buffering, its files need one too.
  const bool unbuffers = !stream.file().empty() && fd == STDOUT_FILENO && isatty(fd);
  streams_[fd] = sinks.front().fd;
  if (sinks.size() == 1 && !sinks.front().label && !unbuffers) return {};
  // If no pty is left, a pipe serves, and the output is merely buffered.
  Pipe pipe = unbuffers ? os::open_raw_pty().value_or(make_pipe()) : make_pipe();
  streams_[fd] = owned_.emplace_back(std::move(pipe.writer)).get();
  copiers_.emplace_back(std::move(pipe.reader), std::move(sinks));
  return {};
}

int RankWrapper::run(Words command, std::array<int, 3> streams) {
  // SLURM_TASK_PID must name the program, and not its wrapper.
  std::vector<std::string> environment = context_.environment;
  std::span<char> pid_digits;
  if (const auto own = std::ranges::find(environment, fmt::format("SLURM_TASK_PID={}", getpid()));
      own != environment.end()) {
    *own = "SLURM_TASK_PID=" + std::string(os::max_pid_digits, '\0');
    pid_digits = std::span(*own).last(os::max_pid_digits);
  }
  const std::string directory = variable("PWD");
  const auto pid = os::spawn({.command = command,
                              .search_path = std::string(search_path_of(environment)) + ":.",
                              .environment = to_envp(environment).data(),
                              .pid_digits = pid_digits,
                              .standard_streams = streams,
                              .extra = os::extra_descriptor,
                              .directory = namespaces_.empty() ? nullptr : directory.c_str(),
                              .attributes = context_.attributes,
                              .isolation = os::SpawnRequest::Isolation::none,
                              .parent_death_signal = SIGKILL,
                              .ptracer = getppid(),
                              .namespaces = namespaces_});
  if (!pid) {
    proto::Failure failure;
    failure.set_rank(number(rank_));
    failure.mutable_not_started()->set_stage(number(pid.error().stage));
    failure.mutable_not_started()->set_error(pid.error().error);
    failure.mutable_not_started()->set_subject(
        pid.error().stage == os::SpawnFailure::Stage::directory ? directory : command.front());
    if (!namespaces_.empty() && pid.error().error == ENOENT)
      failure.set_advice(container::advice_if_absent);
    const std::string& host = fields_['N'];
    const StepResult result =
        spec::describe_failure(failure, host, fmt::format("rank {} on {}", number(rank_), host));
    print_result(result);
    return W_EXITCODE(
        spec::status_of(result, {.failed_exec_gives_errno = options_.failed_exec_gives_errno()}),
        0);
  }
  int status = 0;
  waitpid(*pid, &status, 0);
  return status;
}

int RankWrapper::run_hook(std::string_view name, const std::string& program, int output) {
  const int status = run({&program, 1}, {open_null().get(), output, STDERR_FILENO});
  const std::string hook = fmt::format("the {} of rank {} ", name, number(rank_));
  if (status != 0) print_error({hook + os::describe_wait_status(status)});
  return status;
}

// The prolog prints directives: "export NAME=VALUE", "unset NAME" and "print TEXT".
int RankWrapper::run_prolog() {
  const Fd directives = make_memory_file();
  const int status = run_hook("prolog", options_.prolog(), directives.get());
  const std::string text = read_memory_file(directives);
  for (const std::string_view line : words(text, "\n")) {
    const std::string_view directive = trim(line).substr(0, trim(line).find_first_of(whitespace));
    const std::string rest(trim(trim(line).substr(directive.size())));
    if (directive == "print") write_all(streams_[1], rest + '\n');
    if (directive == "export" && rest.find('=') != npos)
      set_variables(context_.environment, std::span(&rest, 1));
    if (directive == "unset")
      std::erase_if(context_.environment,
                    [&](std::string_view entry) { return variable_name(entry) == rest; });
  }
  return status != 0 && access(options_.prolog().c_str(), X_OK) != 0 ? W_EXITCODE(1, 0) : status;
}

// Shows the agent the signal that killed the program. Only the program should dump core.
void die_by_signal(int signal) {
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

int run_rank_wrapper(Words arguments) {
  auto context = spec::InvocationContext::capture();
  if (!context) return print_error(context.error());
  std::string_view namespace_paths;
  if (arguments.size() > 1 && arguments.front() == "--join") {
    namespace_paths = arguments[1];
    arguments = arguments.subspan(2);
  }
  if (arguments.size() < 2) return print_error({"'ramify rank-wrapper' is for Ramify's own use"});
  const auto encoded = read_file(arguments.front());
  proto::WrapperOptions options;
  if (!encoded || !deserialize(*encoded, options)) {
    return print_error(
        {fmt::format("cannot read the rank wrapper's options in {}: {}", quote(arguments.front()),
                     encoded ? "they are malformed" : encoded.error().message)});
  }
  prctl(PR_SET_NAME, "ramify-wrapper");
  RankWrapper wrapper(std::move(options), std::move(*context));
  const Result<int> status = wrapper.open_container(namespace_paths).and_then([&] {
    return wrapper.serve(arguments.subspan(1));
  });
  if (status && WIFSIGNALED(*status)) die_by_signal(WTERMSIG(*status));
  return status ? os::status_of(*status) : print_result({1, status.error().message});
}

}  // namespace ramify::agent::wrapper
