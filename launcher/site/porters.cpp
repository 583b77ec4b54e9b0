#include "launcher/site/porters.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/text.h"
#include "launcher/node/porter.h"
#include "launcher/process/spawn.h"
#include "launcher/step/starter.h"
#include "launcher/step/task_environment.h"
#include "launcher/step/variables.h"

namespace ramify::site {
namespace {

// Returns whether there is something to read.
bool await_news(const Fd& news, TimePoint deadline) {
  pollfd watched{.fd = news.get(), .events = POLLIN};
  const auto left = std::chrono::ceil<Duration>(deadline - Clock::now()).count();
  return poll(&watched, 1, static_cast<int>(std::clamp<std::int64_t>(left, 0, INT32_MAX))) != 0;
}

// What srun itself says, such as that the step must wait, is for the user. Its remarks on our own
// options are not.
void pass_on(std::string_view line) {
  constexpr std::array remarks{"lacks support for cpu binding", "can't honor", "can't run",
                               "Ignoring --gpus-per-socket"};
  if (std::ranges::none_of(remarks, [&](const char* text) { return line.find(text) != npos; }))
    write_all(STDERR_FILENO, fmt::format("{}\n", line));
}

// "srun: error: n2: task 3: Exited with exit code 1". The other tasks would wait for it for ever.
bool tells_of_failed_task(std::string_view line) {
  return line.find("srun: error: ") != npos && line.find(": task") != npos;
}

}  // namespace

Result<std::unique_ptr<Porters>> Porters::start(const std::string& srun,
                                                std::span<const SrunCall> calls,
                                                std::optional<Duration> patience,
                                                const Caller& caller) {
  std::unique_ptr<Porters> porters(new Porters);
  porters->lease_.set_by_porters(true);
  porters->lease_.set_secret(tree::to_bytes(tree::random_secret()));
  for (const SrunCall& call : calls) {
    const Status heard =
        porters->add_srun(call.command(srun, {caller.executable, "porter"}), call).and_then([&] {
          return porters->listen(porters->sruns_.back(), patience);
        });
    if (!heard) return fail(heard.error());
  }
  return porters;
}

Status Porters::add_srun(const std::vector<std::string>& command, const SrunCall& call) {
  Pipe line = make_pipe();
  Pipe news = make_pipe();
  // srun reads nothing until its step has started, so the pipe must hold it all.
  const std::string input =
      cluster::PorterInput{tree::to_secret(lease_.secret()),
                           digest_values(call.exported.value_or(call.environment))}
          .write();
  if (fcntl(line.writer.get(), F_SETPIPE_SZ, static_cast<int>(input.size())) < 0)
    return fail("cannot pass {} to srun: {}", count_of(call.environment.size(), "variable"),
                errno_text());
  write_all(line.writer.get(), input);

  const auto pid =
      spawn({.command = command,
             .environment = pointers_to(call.environment).data(),
             .standard_streams = {line.reader.get(), news.writer.get(), news.writer.get()},
             .heritage = {},
             .apart = SpawnRequest::Apart::session,
             .signal_on_our_death = SIGTERM});
  if (!pid) return fail("cannot run {}: {}", quote(command.front()), errno_text(pid.error().error));
  sruns_.push_back({*pid, std::move(line.writer), std::move(news.reader), hosts_.size()});
  return {};
}

Status Porters::listen(const Srun& srun, std::optional<Duration> patience) {
  const TimePoint deadline = Clock::now() + patience.value_or(Duration());
  std::string text;
  while (hosts_.size() == srun.first_host || heard_ < hosts_.size()) {
    if (patience && !await_news(srun.news, deadline)) {
      kill(srun.pid, SIGTERM);
      return fail(
          "Slurm's srun started Ramify on only {} in {}. Check that 'srun --overlap hostname' "
          "works in this job, or raise --start-timeout",
          count_of(heard_, "node"), format_duration(*patience));
    }
    const ReadResult block = read_some(srun.news.get());
    if (block.ended)
      return fail(
          "Slurm's srun did not start the step. The job must have room for it, and Ramify the same "
          "path on each node");
    text += block.data;
    for (std::size_t end = 0; (end = text.find('\n')) != npos; text.erase(0, end + 1)) {
      const std::string_view line = std::string_view(text).substr(0, end);
      if (!take_line(srun, line)) pass_on(line);
      if (!tells_of_failed_task(line)) continue;
      kill(srun.pid, SIGTERM);
      return fail(
          "a task of Slurm's failed before Ramify had started in it. Check that 'srun hostname' "
          "works in this job, and that Ramify has the same path on each node");
    }
  }
  return {};
}

bool Porters::take_line(const Srun& srun, std::string_view line) {
  const auto card = cluster::PorterCard::read(line);
  if (!card) return false;
  const std::size_t end = srun.first_host + card->nodes;
  const std::size_t place = srun.first_host + card->place;
  if (hosts_.size() != srun.first_host && hosts_.size() != end) return false;
  hosts_.resize(end);
  while (std::cmp_less(lease_.doors_size(), end)) lease_.add_doors();
  hosts_[place] = {.name = card->node, .slots = card->tasks, .cpus = card->cpus};
  wire::Lease::Door& door = *lease_.mutable_doors(static_cast<int>(place));
  door.set_address(card->address);
  door.set_port(card->port);
  if (srun.first_host == 0) lease_.set_step(card->step);
  most_gpus_ = std::max(most_gpus_, card->gpus);
  ++heard_;
  return true;
}

// So that the step's CPUs are free, and its nodes clean, when we return.
Porters::~Porters() {
  for (Srun& srun : sruns_) srun.line = Fd();
  const TimePoint deadline = Clock::now() + 2 * default_grace;
  for (const Srun& srun : sruns_) {
    std::string last_words;
    for (ReadResult block;
         await_news(srun.news, deadline) && !(block = read_some(srun.news.get())).ended;) {
      last_words += block.data;
    }
    if (heard_ > 0) std::ranges::for_each(words(last_words, "\n"), pass_on);
    waitpid(srun.pid, nullptr, Clock::now() < deadline ? 0 : WNOHANG);
  }
}

}  // namespace ramify::site
