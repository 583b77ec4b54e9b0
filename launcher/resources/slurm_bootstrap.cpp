#include "launcher/resources/slurm_bootstrap.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/environment.h"
#include "base/os/spawn.h"
#include "base/step_result.h"
#include "base/text.h"
#include "launcher/node/slurm_proxy.h"
#include "launcher/overlay/launch_method.h"
#include "launcher/spec/site_slurm_environment.h"

namespace ramify::resources {
namespace {

// A proxy exits at once when its step is over. srun would wait for a silent one until Slurm gives
// its node up, which takes minutes.
constexpr std::chrono::seconds proxy_exit_timeout{2};

// Returns whether there is something to read.
bool wait_readable(const Fd& output, TimePoint deadline) {
  pollfd watched{.fd = output.get(), .events = POLLIN};
  const auto left = std::chrono::ceil<Duration>(deadline - Clock::now()).count();
  return poll(&watched, 1, static_cast<int>(std::clamp<std::int64_t>(left, 0, INT32_MAX))) != 0;
}

// What srun itself says, such as that the step must wait, is for the user. Its remarks on our own
// options are not.
void forward_line(std::string_view line) {
  constexpr std::array remarks{"lacks support for cpu binding", "can't honor", "can't run",
                               "Ignoring --gpus-per-socket"};
  if (std::ranges::none_of(remarks, [&](const char* text) { return line.find(text) != npos; }))
    write_all(STDERR_FILENO, fmt::format("{}\n", line));
}

// "srun: error: n2: task 3: Exited with exit code 1". The launch would wait for that task for ever.
bool reports_failed_task(std::string_view line) {
  return line.find("srun: error: ") != npos && line.find(": task") != npos;
}

// A step that outlives its nodes has itself reported those that it lost.
bool reports_lost_proxy(std::string_view line) {
  return reports_failed_task(line) || line.find("Node failure on ") != npos ||
         line.find("Force Terminated ") != npos || line.find(" DUE TO NODE FAILURE") != npos;
}

}  // namespace

SlurmBootstrap::SlurmBootstrap() {
  credential_.set_via_slurm_proxy(true);
  credential_.set_secret(tree::net::to_bytes(tree::net::random_secret()));
}

Status SlurmBootstrap::add(const std::string& srun, const spec::SrunCall& call, Duration timeout,
                           const std::string& executable) {
  Pipe line = make_pipe();
  Pipe output = make_pipe();
  // srun reads nothing until its step has started, so the pipe must hold it all.
  const std::string input =
      node::ProxyInput{tree::net::to_secret(credential_.secret()),
                       spec::digest_values(call.exported.value_or(call.environment))}
          .write();
  if (fcntl(line.writer.get(), F_SETPIPE_SZ, static_cast<int>(input.size())) < 0)
    return fail("cannot pass {} to srun: {}", count_of(call.environment.size(), "variable"),
                errno_text());
  write_all(line.writer.get(), input);

  const auto pid =
      os::spawn({.command = call.command(srun, {executable, "slurm-proxy"}),
                 .environment = to_envp(call.environment).data(),
                 .standard_streams = {line.reader.get(), output.writer.get(), output.writer.get()},
                 .attributes = {},
                 .isolation = os::SpawnRequest::Isolation::session,
                 .parent_death_signal = SIGTERM});
  if (!pid) return fail("cannot run {}: {}", quote(srun), errno_text(pid.error().error));
  output.writer = Fd();  // Otherwise the output would not end when srun does.
  sruns_.push_back({*pid, std::move(line.writer), std::move(output.reader), hosts_.size(),
                    call.component, call.outlives_nodes});
  return await_proxies(sruns_.back(), timeout);
}

Status SlurmBootstrap::await_proxies(Srun& srun, Duration timeout) {
  const TimePoint deadline = Clock::now() + timeout;
  std::string text;
  while (hosts_.size() == srun.first_host || registered_ < hosts_.size()) {
    if (timeout > Duration::zero() && !wait_readable(srun.output, deadline)) {
      kill(srun.pid, SIGTERM);
      return fail(
          "Slurm's srun started Ramify on only {} in {}. Check that 'srun --overlap hostname' "
          "works in this job, or raise --start-timeout",
          count_of(registered_, "node"), format_duration(timeout));
    }
    const ReadResult block = read_some(srun.output.get());
    if (block.ended)
      return fail(
          "Slurm's srun did not start the step. The job must have room for it, and Ramify the same "
          "path on each node");
    text += block.data;
    for (std::size_t end = 0; (end = text.find('\n')) != npos; text.erase(0, end + 1)) {
      const std::string_view line = std::string_view(text).substr(0, end);
      if (!on_line(srun, line)) forward_line(line);
      if (!reports_failed_task(line)) continue;
      kill(srun.pid, SIGTERM);
      return fail(
          "a task of Slurm's failed before Ramify had started in it. Check that 'srun hostname' "
          "works in this job, and that Ramify has the same path on each node");
    }
  }
  return {};
}

bool SlurmBootstrap::on_line(Srun& srun, std::string_view line) {
  const auto info = node::ProxyInfo::read(line);
  if (!info) return false;
  const std::size_t end = srun.first_host + info->nodes;
  const std::size_t position = srun.first_host + info->node_index;
  if (hosts_.size() != srun.first_host && hosts_.size() != end) return false;
  hosts_.resize(end);
  hosts_[position] = {.name = info->node,
                      .slots = info->tasks,
                      .cpus = info->cpus,
                      .gpus = info->gpus,
                      .component = srun.component};
  proto::NodeEndpoint& endpoint = hosts_[position].endpoint.emplace();
  endpoint.set_address(info->address);
  endpoint.set_port(info->port);
  endpoint.set_node(info->node);
  if (srun.first_host == 0) credential_.set_step(info->step);
  ++registered_;
  ++srun.proxies;
  return true;
}

// It waits for each srun, so that the step's CPUs are free and its nodes clean when Ramify exits.
SlurmBootstrap::~SlurmBootstrap() {
  for (Srun& srun : sruns_) srun.control = Fd();
  const TimePoint deadline = Clock::now() + 2 * default_grace;
  for (const Srun& srun : sruns_) await_exit(srun, deadline);
}

void SlurmBootstrap::await_exit(const Srun& srun, TimePoint deadline) {
  std::size_t exited = 0;
  std::string text;
  const auto take_line = [&](std::string_view line) {
    if (line == node::proxy_exit_line) {
      ++exited;
    } else if (!line.empty() && srun.proxies > 0 &&
               !(srun.outlives_nodes && reports_lost_proxy(line))) {
      forward_line(line);
    }
  };
  bool has_ended = false;
  while (!has_ended) {
    const bool may_be_lost = srun.outlives_nodes && exited < srun.proxies;
    if (!wait_readable(srun.output, may_be_lost
                                        ? std::min(deadline, Clock::now() + proxy_exit_timeout)
                                        : deadline))
      break;
    const ReadResult block = read_some(srun.output.get());
    has_ended = block.ended;
    text += block.data;
    for (std::size_t end = 0; (end = text.find('\n')) != npos; text.erase(0, end + 1))
      take_line(std::string_view(text).substr(0, end));
  }
  take_line(text);
  waitpid(srun.pid, nullptr, has_ended ? 0 : WNOHANG);
}

}  // namespace ramify::resources
