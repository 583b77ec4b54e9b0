#include "launcher/agent/local_ranks.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/os/debug_log.h"
#include "launcher/agent/rank_container.h"
#include "launcher/agent/rank_exit.h"
#include "launcher/spec/interactive.h"
#include "tree/net/tcp.h"

namespace ramify::agent {
namespace {

// Between batches the loop serves the ranks that already run, and learns if the step has ended.
constexpr std::size_t max_batch_ranks = 16;
constexpr Duration max_batch_time{100};
constexpr std::chrono::seconds mpi_init_warning_delay{10};

}  // namespace

LocalRanks::LocalRanks(EventLoop& loop, os::Signals& signals, const HostPlan& plan,
                       Reporter& reporter, Context context)
    : loop_(loop),
      signals_(signals),
      plan_(plan),
      reporter_(reporter),
      context_(std::move(context)),
      io_(loop, plan, reporter),
      pmi_(loop, plan, reporter, io_, std::bind_front(&LocalRanks::on_program_exit, this)),
      spawner_(plan, reporter, pmi_, io_),
      next_batch_(loop),
      mpi_init_timer_(loop),
      query_handler_(loop, signals, reporter, pmi_.fence_monitor(), tracker_) {
  next_batch_.soon([this] { begin(); });
  if (plan.launch.reserves_master_port() && plan.world.local_ranks.front() == Rank{0})
    reserve_master_port();
  if (awaits_copies_) {
    copies_.emplace(loop, plan, reporter, context_.sandbox.directory(),
                    std::bind_front(&LocalRanks::on_copies_placed, this));
  } else if (awaits_container_) {
    start_container({});
  }
}

void LocalRanks::reserve_master_port() {
  master_port_ = tree::net::listen_below_ephemeral_ports(tree::net::reserve_port);
  if (!master_port_)
    return reporter_.fail_setup({"--preset torch has found no free port. Set MASTER_PORT"});
  proto::AgentReport report;
  report.set_master_port(tree::net::local_port(master_port_.get()));
  reporter_.overlay().report(report);
}

void LocalRanks::on_command(const proto::AgentCommand& command) {
  if (command.has_end_with_signal()) end(command.end_with_signal());
  if (command.has_forward_signal()) forward(command.forward_signal());
  if (command.has_resize_terminal()) io_.resize_terminal(command.resize_terminal());
  if (command.has_query()) query_handler_.on_query(command.query());
  if (command.has_tree_complete() && std::exchange(awaits_tree_, false)) {
    spawner_.set_master_port(command.tree_complete().master_port());
    start_if_ready();
  }
  pmi_.on_command(command);
  if (command.has_deaths()) on_deaths(command.deaths());
}

void LocalRanks::on_deaths(const proto::AgentCommand::Deaths& deaths) {
  if (!tracker_) return;
  for (const auto& world : deaths.worlds()) {
    if (world.name_space() != plan_.world.name_space) continue;
    tracker_->kill_groups_of(plan_.world.in_step(load_ranges<Rank>(world.ranks())));
    if (plan_.options().signals_deaths()) tracker_->signal_those_catching(SIGUSR1);
  }
}

// SIGSTOP and SIGCONT wait for the ranks that have yet to start, which would miss them. Other
// signals do not wait, since they would kill a new rank that has no handler yet.
void LocalRanks::forward(int signal) {
  if (next_batch_.pending() && (signal == SIGSTOP || signal == SIGCONT)) {
    loop_.post([this, signal] { forward(signal); });
  } else if (tracker_) {
    tracker_->forward(signal);
  }
}

void LocalRanks::end(int signal) {
  next_batch_.cancel();
  may_start_ = false;
  if (tracker_) {
    if (signal == SIGKILL) usage_monitor_->before_kill();
    tracker_->end(signal);
  } else if (!has_ended_) {
    on_all_ended();
    on_clean();
  }
}

void LocalRanks::expect_end() {
  if (tracker_) tracker_->expect_end();
}

void LocalRanks::begin() {
  const Status prepared =
      spawner_.prepare(context_.sandbox.directory(), context_.children).and_then([&] {
        return io_.prepare();
      });
  if (const Status ready = prepared.and_then([&] { return make_tracker(); }); !ready) {
    reporter_.fail_setup(ready.error());
    end(SIGKILL);
    return;
  }
  os::debug("the ranks will be contained by {}", tracker_->process_set().description());
  reporter_.reach(eventlog::HostStage::prepared);
  start_if_ready();
}

void LocalRanks::on_copies_placed(const cache::Placed& placed) {
  awaits_copies_ = false;
  spawner_.use_copies(placed);
  if (awaits_container_ && may_start_) start_container(placed);
  start_if_ready();
}

// Unpacking an image may take minutes, during which the agent must go on serving the tree.
void LocalRanks::start_container(const cache::Placed& placed) {
  container_starter_.emplace(loop_).run([this, request = container_request(
                                                   plan_, placed, context_.sandbox.directory())] {
    const auto started = std::make_shared<Result<container::Container>>(container::start(request));
    return [this, started] { on_container(std::move(*started)); };
  });
}

void LocalRanks::on_container(Result<container::Container> started) {
  if (!may_start_) return;
  if (!started) return reporter_.fail_setup(started.error());
  if (!started->warning.empty()) reporter_.warn(std::nullopt, started->warning);
  awaits_container_ = false;
  spawner_.use_container(std::move(*started));
  start_if_ready();
}

void LocalRanks::start_if_ready() {
  if (!tracker_ || awaits_tree_ || awaits_copies_ || awaits_container_ ||
      !std::exchange(may_start_, false))
    return;
  plan_.options().starts_no_ranks() ? tracker_->no_more_ranks() : start_batch();
}

void LocalRanks::on_clean() {
  if (usage_monitor_) usage_monitor_->on_clean();
  const auto report = [this] { reporter_.overlay().reach(overlay::SubtreeState::clean); };
  copies_ ? copies_->remove(report) : report();
}

Status LocalRanks::make_tracker() {
  const auto outsiders = [this] {
    std::set<pid_t> pids = context_.launch_pids();
    pids.merge(query_handler_.tracer_pids());
    return pids;
  };
  auto processes = context_.sandbox.make_process_set(
      static_cast<cgroup::Backend>(plan_.options().cgroup_backend()), outsiders);
  if (!processes) return fail(processes.error());
  const auto on_survivors = [this](std::string what) {
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) io_.stream(fd).expect_truncation();
    reporter_.warn(std::nullopt, std::move(what), true);
  };
  tracker_.emplace(
      loop_, std::move(*processes),
      ProcessTracker::Events{[this] { on_all_ended(); }, [this] { on_clean(); }, on_survivors});
  const CpuSet& pinned = spawner_.pinned_cpus();
  if (const auto& own = tracker_->process_set().cgroup())
    own->limit_cpus(pinned.empty() && plan_.launch.has_credential() ? current_cpus() : pinned);
  const std::uint64_t memory = plan_.granted().resources().memory();
  usage_monitor_.emplace(loop_, plan_, *tracker_, reporter_);
  signals_.on_orphan_exit(std::bind_front(&UsageMonitor::on_orphan_exit, &*usage_monitor_));

  const char* enforcement = usage_monitor_->kernel_enforces() ? "; the kernel enforces --mem"
                                                              : "; --mem is enforced by sampling";
  reporter_.note_if_verbose(fmt::format("contained by {}{}", tracker_->process_set().description(),
                                        memory > 0 ? enforcement : ""));
  return {};
}

void LocalRanks::start_batch() {
  if (!spawn_batch()) {
    tracker_->no_more_ranks();
  } else if (started_ < plan_.world.local_ranks.size()) {
    next_batch_.soon([this] { start_batch(); });
  } else {
    on_all_started();
  }
}

// Returns false if a rank cannot be started.
bool LocalRanks::spawn_batch() {
  const std::vector<Rank>& ranks = plan_.world.local_ranks;
  const std::size_t batch_end = std::min(ranks.size(), started_ + max_batch_ranks);
  const TimePoint deadline = Clock::now() + max_batch_time;
  os::SpawnBatch batch;
  do {
    const Rank rank = ranks[started_++];
    const auto pid = spawner_.spawn(rank, tracker_->process_set().attach_fds(), batch);
    if (!pid) return false;
    tracker_->add(*pid, plan_.world.in_step(rank));
    usage_monitor_->on_rank_start(plan_.world.in_step(rank));
    // The exit queues behind any abort or finalize that libpmix's thread has posted for the rank.
    signals_.on_exit(*pid, [this, rank, exited = *pid](int status, const rusage& used) {
      loop_.post([=, this] {
        on_exit(rank, status, used);
        tracker_->remove(exited);
      });
    });
  } while (started_ < batch_end && Clock::now() < deadline);
  return true;
}

void LocalRanks::on_all_started() {
  reporter_.reach(eventlog::HostStage::spawned);
  query_handler_.on_ranks_started();
  usage_monitor_->on_all_started();
  tracker_->no_more_ranks();

  // The first host alone warns of ranks that never contact their PMI server.
  if (plan_.world.host != HostId{0}) return;
  if (plan_.world.size() > 1 && !(plan_.has_terminal() && plan_.options().withholds_pmi()))
    singleton_detector_.emplace(loop_, plan_, *tracker_, pmi_.fence_monitor(), reporter_);
  if (!plan_.parent_awaits_mpi()) return;
  mpi_init_timer_.after_running(mpi_init_warning_delay, [this] {
    if (pmi_.fence_monitor().any_connected()) return;
    reporter_.warn(plan_.world.first_rank, "has not called MPI_Init after " +
                                               format_duration(mpi_init_warning_delay) +
                                               ", and its parent waits for that in MPI_Comm_spawn");
  });
}

// Only the first failure counts, so the most specific causes are reported first: an abort, lack of
// memory, the exit itself, and last a fence that waits for the rank.
void LocalRanks::on_exit(Rank rank, int wait_status, const rusage& used) {
  pmi_.on_rank_exit(rank);
  io_.close_input(rank);
  const Rank in_step = plan_.world.in_step(rank);
  os::debug("rank {} {}", number(in_step), os::describe_wait_status(wait_status));
  if (singleton_detector_) singleton_detector_->on_exited(in_step);
  reporter_.note_exit(in_step, wait_status);
  usage_monitor_->on_rank_exit(in_step, wait_status, used);

  FenceMonitor& fence_monitor = pmi_.fence_monitor();
  // A shell answers for itself, and not for the last program that was typed in it.
  const bool is_in_mpi =
      fence_monitor.is_in_mpi(in_step) && !(is_alone() && plan_.is_interactive(rank));
  if (is_in_mpi && survived_abort_) reporter_.fail(in_step, *survived_abort_);
  const auto [failure, awaits_end_command] = classify_exit(
      plan_, {.wait_status = wait_status,
              .has_called_mpi = fence_monitor.has_connected(in_step),
              .is_in_mpi = is_in_mpi,
              .speaks_pmi = pmi_.speaks_pmi(rank),
              .last_errors = [&] { return io_.stream(STDERR_FILENO).tail(in_step); }});
  if (awaits_end_command) expect_end();
  if (failure) reporter_.fail(in_step, *failure);
  fence_monitor.on_exited(in_step);
}

void LocalRanks::on_program_exit(Rank in_step, proto::Failure cause) {
  const ProgramExitAction action = classify_program_exit(
      plan_, {.is_abort = cause.has_abort(), .is_alone = is_alone(), .is_attended = [&] {
                return is_attended(in_step);
              }});
  if (action == ProgramExitAction::ignore) return;
  if (action == ProgramExitAction::fail) {
    reporter_.fail(in_step, std::move(cause));
  } else if (cause.has_abort()) {
    reporter_.warn(in_step, fmt::format("runs on, but its MPI program has aborted with code {}",
                                        cause.abort().code()));
    survived_abort_ = std::move(cause);
  } else {
    reporter_.warn(in_step,
                   "runs on, but its MPI program has ended without MPI_Finalize. The other ranks "
                   "may wait for it, so start theirs again too, or end the step");
  }
}

bool LocalRanks::is_alone() const {
  return plan_.world.size() == 1 && !plan_.world.parent && !pmi_.has_spawned();
}

// A script may start the debugger, so the rank's processes are searched rather than its command.
bool LocalRanks::is_attended(Rank in_step) const {
  if (plan_.is_interactive(Rank{number(in_step) - number(plan_.world.first_rank)})) return true;
  auto processes = tracker_->processes_by_rank(tracker_->process_set().processes());
  return std::ranges::any_of(processes[in_step], spec::is_debugger_or_terminal,
                             &cgroup::Process::name);
}

void LocalRanks::on_all_ended() {
  if (std::exchange(has_ended_, true)) return;
  os::debug("all ranks have ended");
  if (usage_monitor_) reporter_.overlay().add_usage(usage_monitor_->usage());
  reporter_.reach(eventlog::HostStage::ranks_ended);
  reporter_.overlay().reach(overlay::SubtreeState::ranks_ended);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) io_.stream(fd).on_ranks_ended();
}

}  // namespace ramify::agent
