#include "launcher/node/node_job.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/daemonize.h"
#include "base/os/spawn.h"
#include "base/size.h"
#include "base/step_result.h"
#include "base/text.h"
#include "launcher/agent/keeper.h"
#include "launcher/client/job_result.h"
#include "launcher/node/batch_step.h"

namespace ramify::node {
namespace {

// A launcher hears of the end from the controller, and can give a better reason than its agents.
constexpr Duration launchers_head_start{500};
// The controller, too, should come first. This serves while there is none.
constexpr std::chrono::seconds controllers_head_start{1};
constexpr std::chrono::seconds time_for_keepers{5};
constexpr std::chrono::seconds time_for_strays{1};
constexpr Duration sweeping_interval{50};
constexpr Duration weighing_interval{250};

// The memory of the users' processes. Shared pages take long to divide, so only if it matters.
std::uint64_t bytes_of(std::span<const cgroup::Process> processes, bool exactly) {
  std::uint64_t total = 0;
  for (const cgroup::Process& process : processes) {
    if (process.name.starts_with("ramify-")) continue;
    total += exactly ? cgroup::ProcessTable().own_bytes(process) : process.resident_bytes;
  }
  return total;
}

Result<cgroup::Process> find_adoptable(pid_t pid) {
  const cgroup::ProcessTable table;
  const auto process = table.find(pid);
  struct stat owner{};
  if (!process || stat(fmt::format("/proc/{}", pid).c_str(), &owner) != 0) {
    return fail("there is no process {} on this host", pid);
  }
  if (owner.st_uid != getuid()) return fail("process {} is another user's", pid);
  if (process->name.starts_with("ramify-") ||
      std::ranges::count(table.descendants_of(getpid()), pid, &cgroup::Process::pid) > 0) {
    return fail("process {} is part of the cluster or of a job already", pid);
  }
  if (std::ranges::count(table.descendants_of(pid), "ramify-node", &cgroup::Process::name) +
          std::ranges::count(table.descendants_of(pid), "ramify-control", &cgroup::Process::name) >
      0) {
    return fail("the cluster itself runs below process {}, and would end with the job", pid);
  }
  return *process;
}

}  // namespace

NodeJob::NodeJob(const Context& context, std::uint32_t job, std::uint32_t run)
    : context_(context),
      next_stage_(context.loop),
      next_sweep_(context.loop),
      next_weighing_(context.loop) {
  record_.set_job(job);
  record_.set_restarts(run);
}

void NodeJob::start(proto::JobStart start) {
  start_ = std::move(start);
  set_time_left(Duration(start_.time_left_ms()));
  if (start_.resources().memory() > 0)
    next_weighing_.after(weighing_interval, [this] { check_memory(false); });
  if (start_.has_script()) {
    const auto keeper = fork_warden(
        "batch", [&] { return run_batch_step(start_, context_.node, context_.resource_map); });
    start_.clear_script();
    if (!keeper)
      end(client::make_result(proto::JobResult::START_FAILED, {.detail = keeper.error().message}));
  }
  report();
}

Status NodeJob::start_agent(const proto::LaunchRequest& request, const Fd& connection) {
  if (record_.has_result()) return fail(Error{client::describe(start_.label(), record_.result())});
  // An invitation holds its step's own secret, so the same one twice is a replay.
  if (!seen_requests_.insert(tree::net::digest(request.bootstrap())).second)
    return fail("that agent has been started");
  const auto bootstrap = tree::net::decode_bootstrap_request(request.bootstrap());
  if (!bootstrap) return fail(bootstrap.error());
  const auto amend = [&](proto::LaunchPlan& plan, const agent::StepSandbox& sandbox) {
    context_.resource_map.amend(plan, request.resources(), sandbox);
  };
  return fork_keeper(std::to_string(request.step()), connection,
                     [&] { return agent::supervise_agent(*bootstrap, amend); })
      .map([](pid_t) {});
}

Status NodeJob::adopt(pid_t pid) {
  if (record_.has_result()) return fail(Error{client::describe(start_.label(), record_.result())});
  const auto process = find_adoptable(pid);
  if (!process) return fail(process.error());
  const auto keeper = fork_warden(
      "extern", [&] { return run_extern_step(pid, start_.resources(), context_.resource_map); });
  if (!keeper) return fail(keeper.error());

  keepers_[*keeper].adopted = pid;
  pollfd line{.fd = keepers_[*keeper].line->fd(), .events = POLLIN};
  if (poll(&line, 1, Duration(time_for_keepers).count()) != 1 ||
      read_some(line.fd, 1).data.empty()) {
    return fail("the keeper for process {} could not start on {}", pid, context_.node);
  }
  note("extern", fmt::format("adopted process {} ({}) on {}", pid, process->name, context_.node));
  report();
  return {};
}

void NodeJob::set_time_left(Duration left) {
  if (record_.has_result()) return;
  next_stage_.cancel();
  if (left == Duration::zero()) return;
  next_stage_.after(left + controllers_head_start,
                    [this] { end(client::make_result(proto::JobResult::TIME_LIMIT)); });
}

void NodeJob::signal_script(int signal) const {
  for (const auto& [pid, keeper] : keepers_) {
    if (keeper.step == "batch") sigqueue(pid, relay_signal, {.sival_int = signal});
  }
}

Result<pid_t> NodeJob::fork_keeper(std::string step, const Fd& stream,
                                   const std::function<int()>& body) {
  const pid_t daemon = getpid();
  const auto pid = os::fork_session(std::array{stream.get(), stream.get(), STDERR_FILENO}, [&] {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    return getppid() == daemon ? body() : 0;
  });
  if (!pid) return pid;
  keepers_[*pid].step = std::move(step);
  context_.signals.on_exit(*pid,
                           [this, pid = *pid](int status, const rusage&) { exited(pid, status); });
  return pid;
}

Result<pid_t> NodeJob::fork_warden(std::string step, const std::function<int()>& body) {
  SocketPair line = make_socket_pair();
  return fork_keeper(std::move(step), line.theirs, body).map([&](pid_t pid) {
    keepers_[pid].line.emplace(context_.loop, std::move(line.ours));
    return pid;
  });
}

void NodeJob::exited(pid_t pid, int wait_status) {
  const auto keeper = keepers_.extract(pid);
  if (wait_status != 0 && !next_sweep_.pending())
    next_sweep_.soon([this] { kill_orphans(Clock::now()); });
  if (keeper.mapped().line) read_step_result(keeper.mapped(), wait_status);
  if (record_.has_result()) report();
}

void NodeJob::read_step_result(const Keeper& keeper, int wait_status) {
  // A keeper that left our words unread makes the first read fail.
  std::string said(read_some(keeper.line->fd()).data);
  said += read_some(keeper.line->fd()).data;
  if (keeper.adopted != 0) {
    if (!said.empty()) note(keeper.step, said, true);
    return;
  }
  proto::JobResult ending;
  if (said.empty() || !deserialize(said, ending)) {
    ending = client::make_result(
        proto::JobResult::ERROR,
        {.detail = "its script's keeper " + os::describe_wait_status(wait_status)});
  }
  note(keeper.step, client::format_step_result(start_.label(), ending));
  end(ending);
}

void NodeJob::end(const proto::JobResult& ending) {
  if (record_.has_result()) return;
  *record_.mutable_result() = ending;
  next_weighing_.cancel();
  for (const auto& [pid, keeper] : keepers_) {
    if (!keeper.line) continue;
    note(keeper.step, "gets SIGTERM on " + context_.node);
    write_some(keeper.line->fd(), client::format_result(start_.label(), ending));
    kill(pid, end_signal);
  }
  next_stage_.after(launchers_head_start, [this] { end_agents(); });
  report();
}

void NodeJob::end_agents() {
  for (const auto& [pid, keeper] : keepers_) {
    if (!keeper.line) kill(pid, SIGTERM);
  }
  next_stage_.after(default_grace - launchers_head_start, [this] { kill_all(); });
}

void NodeJob::kill_all() {
  for (const auto& [pid, keeper] : keepers_) {
    note(keeper.step, fmt::format("gets SIGKILL on {}, after a grace of {}", context_.node,
                                  format_duration(default_grace)));
    if (keeper.line) {
      kill(pid, SIGTERM);
      continue;
    }
    for (const cgroup::Process& process : cgroup::ProcessTable().descendants_of(pid))
      kill(process.pid, SIGKILL);
  }
  // A keeper can be stuck too, as in opening a job's output.
  next_stage_.after(time_for_keepers, [this] {
    for (const auto& [pid, keeper] : std::exchange(keepers_, {})) context_.signals.forget(pid);
    kill_orphans(Clock::now());
  });
  report();
}

// An agent whose keeper was killed is given time to clean up in its place.
void NodeJob::kill_orphans(TimePoint began) {
  const std::vector<cgroup::Process> orphans = context_.orphans();
  const Clock::duration spent = Clock::now() - began;
  if (!orphans.empty() && spent < 2 * time_for_strays) {
    for (const cgroup::Process& orphan : orphans) {
      if (spent >= time_for_strays) kill(orphan.pid, SIGKILL);
    }
    next_sweep_.after(sweeping_interval, [this, began] { kill_orphans(began); });
    return;
  }
  next_sweep_.cancel();
  if (!orphans.empty()) note("", cgroup::ProcessTable().describe_survivor(orphans.front()), true);
  for (const cgroup::Process& orphan : orphans) context_.give_up_on(orphan.pid);
  report();
}

// Each step is held to the limit by its own keeper, which acts sooner. This holds them together.
void NodeJob::check_memory(bool was_over) {
  const TimePoint began = Clock::now();
  const cgroup::ProcessTable table;
  const std::uint64_t limit = start_.resources().memory();
  std::map<std::string, std::vector<cgroup::Process>> by_step;
  for (const auto& [pid, keeper] : keepers_) {
    auto& processes = by_step[keeper.step];
    std::ranges::move(table.descendants_of(keeper.adopted != 0 ? keeper.adopted : pid),
                      std::back_inserter(processes));
    if (const auto adopted = table.find(keeper.adopted)) processes.push_back(*adopted);
  }
  std::uint64_t total = 0;
  std::pair<std::uint64_t, std::string> largest;
  for (const auto& [step, processes] : by_step) {
    const std::uint64_t bytes = bytes_of(processes, was_over);
    total += bytes;
    largest = std::max(largest, {bytes, step});
  }
  if (was_over && total > limit) {
    note(largest.second, fmt::format("ran out of memory on {}, holding {}", context_.node,
                                     format_size(largest.first)));
    end(client::make_result(proto::JobResult::MEMORY_LIMIT,
                            {.step = largest.second, .limit = limit, .peak = total}));
    // At once, as the kernel would: it could fill the node within the grace period.
    kill(std::ranges::max(by_step[largest.second], {}, &cgroup::Process::resident_bytes).pid,
         SIGKILL);
    return;
  }
  const Clock::duration rest =
      std::max<Clock::duration>(weighing_interval, 100 * (Clock::now() - began));
  next_weighing_.at(Clock::now() + rest,
                    [this, is_over = total > limit] { check_memory(is_over); });
}

void NodeJob::note(std::string step, std::string text, bool spoils_node) {
  proto::JobEvent& added = *record_.add_events();
  added.set_step(std::move(step));
  added.set_text(std::move(text));
  added.set_drains_node(spoils_node);
}

void NodeJob::report() {
  record_.set_clean(record_.has_result() && keepers_.empty() && !next_sweep_.pending());
  if (record_.clean()) next_stage_.cancel();
  context_.changed(record_);
}

std::vector<pid_t> NodeJob::keepers() const {
  std::vector<pid_t> pids;
  pids.reserve(keepers_.size());
  for (const auto& [pid, keeper] : keepers_) pids.push_back(pid);
  return pids;
}

}  // namespace ramify::node
