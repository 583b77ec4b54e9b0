#include "launcher/agent/local_ranks.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>

#include "base/os/spawn.h"
#include "base/step_result.h"
#include "base/text.h"
#include "launcher/agent/wrapper/rank_wrapper.h"
#include "launcher/spec/plan.h"

namespace ramify::agent {
namespace {

// Between batches the loop serves the ranks that run already, and hears if the step has ended.
constexpr std::size_t max_batch_ranks = 16;
constexpr Duration max_batch_time{100};
constexpr std::chrono::seconds mpi_init_warning_delay{10};

pmi::LocalWorld job_of(const proto::LaunchPlan& plan, HostId host) {
  pmi::LocalWorld job{pmi::World::decode(plan.world())};
  job.host = job.in_world(host);
  job.local_ranks = job.layout.ranks_on(job.host).members();
  if (plan.has_parent()) job.parent = plan.parent();
  return job;
}

proto::LaunchPlan as_on(HostId host, proto::LaunchPlan plan) {
  if (plan.programs_size() == 1) return plan;
  const pmi::LocalWorld job = job_of(plan, host);
  plan.mutable_binding()->MergeFrom(
      plan.programs(static_cast<int>(job.program_of(job.local_ranks.front()))).binding());
  return plan;
}

std::size_t input_readers(const proto::LaunchPlan& plan, const pmi::LocalWorld& job) {
  if (plan.input() == proto::LaunchPlan::ALL_RANKS) return job.local_ranks.size();
  return plan.input() == proto::LaunchPlan::ONE_RANK && HostId{plan.input_host()} == job.host ? 1
                                                                                              : 0;
}

std::optional<std::size_t> place_among_readers(const proto::LaunchPlan& plan,
                                               const pmi::LocalWorld& job, Rank rank) {
  if (plan.input() == proto::LaunchPlan::ALL_RANKS) return job.local_rank_of(rank);
  if (plan.input() == proto::LaunchPlan::ONE_RANK && rank == Rank{plan.input_rank()}) return 0;
  return std::nullopt;
}

std::uint32_t severity_of(int wait_status) {
  return 1 + (WIFSIGNALED(wait_status) ? 256 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
}

// Checked beforehand, because libpmix stops accepting clients, in silence, when they run out.
Result<std::size_t> spare_descriptors(const proto::LaunchPlan& plan, const pmi::LocalWorld& job,
                                      std::size_t children, std::size_t claims) {
  const std::size_t needed =
      4 * job.local_ranks.size() + input_readers(plan, job) + 3 * children + claims + 32;
  const rlim_t limit = os::raise_descriptor_limit();
  if (needed <= limit) return limit - needed;
  return fail(
      "it takes {} descriptors to run {}, but the hard limit is {}. Raise 'ulimit -Hn' there",
      needed, count_of(job.local_ranks.size(), "rank"), limit);
}

// The caller's choice, or else that of this host's own environment.
std::string libpmix_of(const proto::LaunchPlan& plan) {
  const char* const own = std::getenv(pmi::pmix::libpmix_variable);
  return plan.libpmix().empty() && own ? own : plan.libpmix();
}

Status write_hostfile(const std::string& path, std::span<const std::string> names,
                      const Layout& layout) {
  std::ofstream file(path);
  const auto counts = layout.counts();
  for (std::size_t i = 0; i < names.size(); ++i) file << names[i] << " slots=" << counts[i] << '\n';
  if (!file.flush()) return fail("cannot write {}: {}. Make room there", path, errno_text());
  return {};
}

// By the signal itself, or by the status with which a shell passes it on.
bool tells_of_signal(int wait_status) {
  const int signal = WEXITSTATUS(wait_status) - status::killed_by(0);
  return WIFSIGNALED(wait_status) || (signal > 0 && signal < NSIG);
}

// To the kernel the exec has succeeded by then, so only the loader's own words can tell.
std::optional<std::string_view> missing_library(std::string_view errors) {
  constexpr std::string_view opening = "error while loading shared libraries: ";
  const std::size_t start = errors.rfind(opening);
  const std::size_t end = errors.find(": cannot open shared object file", start);
  if (end == npos) return std::nullopt;
  return errors.substr(0, end).substr(start + opening.size());
}

}  // namespace

LocalRanks::LocalRanks(EventLoop& loop, os::Signals& signals, overlay::OverlayNode& overlay,
                       Context context, proto::LaunchPlan plan)
    : loop_(loop),
      signals_(signals),
      overlay_(overlay),
      reporter_(overlay, context.host, plan.report_stages()),
      context_(std::move(context)),
      plan_(as_on(context_.host, std::move(plan))),
      job_(job_of(plan_, context_.host)),
      attributes_(spec::decode(plan_.attributes())),
      events_(rank_events()),
      fence_monitor_(loop, reporter_, job_.in_step(job_.layout.ranks_on(job_.host)),
                     std::bind_front(&LocalRanks::find_pending, this)),
      launcher_rpc_(
          job_,
          [this](const Bytes& message) { overlay_.send_message(tree::root_address, message); }),
      pmi_(job_, fence_monitor_.collective(), launcher_rpc_),
      input_(loop, input_readers(plan_, job_), plan_.input() == proto::LaunchPlan::ALL_RANKS),
      output_(loop, output_events(tree::net::Stream::output, overlay::SubtreeState::output_ended)),
      errors_(loop, output_events(tree::net::Stream::errors, overlay::SubtreeState::errors_ended)),
      next_start_(loop),
      mpi_init_timer_(loop),
      query_handler_(loop, signals, overlay,
                     {context_.host, job_.in_step(job_.layout.ranks_on(job_.host)), fence_monitor_,
                      tracker_}) {
  next_start_.soon([this] { begin(); });
}

void LocalRanks::on_command(const proto::AgentCommand& command) {
  if (command.has_end_with_signal()) end(command.end_with_signal());
  if (command.has_slow_fence()) fence_monitor_.watch(command.slow_fence());
  if (command.has_status_query()) fence_monitor_.on_status_query(command.status_query());
  if (command.has_query()) query_handler_.on_query(command.query());
  if (command.has_forward_signal()) forward(command.forward_signal());
  if (command.has_world_removed() && pmix_)
    pmix_->forget_world({command.world_removed().first(), command.world_removed().end()});
}

// Job control waits for the ranks that are yet to start, or they would miss it. Other signals do
// not: they would kill a newborn rank, which has no handler yet.
void LocalRanks::forward(int signal) {
  if (next_start_.pending() && (signal == SIGSTOP || signal == SIGCONT)) {
    loop_.post([this, signal] { forward(signal); });
  } else if (tracker_) {
    tracker_->forward(signal);
  }
}

void LocalRanks::end(int signal) {
  next_start_.cancel();
  tracker_ ? tracker_->end(signal) : give_up();
}

void LocalRanks::expect_end() {
  if (tracker_) tracker_->expect_end();
}

void LocalRanks::give_up() {
  if (!std::exchange(given_up_, true)) all_ended();
  overlay_.reach(overlay::SubtreeState::clean);
}

void LocalRanks::on_message(HostId from, std::string_view message) {
  if (from == tree::root_address) {
    launcher_rpc_.on_reply(message);
  } else if (pmix_) {
    pmix_->on_message(from, message);
  }
}

RankOutput::Events LocalRanks::output_events(tree::net::Stream stream, overlay::SubtreeState end) {
  return {.on_fragment =
              [this, stream](tree::net::CreditedMessage fragment) {
                overlay_.pass_output(stream, std::move(fragment));
              },
          .on_end = [this, end] { overlay_.reach(end); },
          .on_truncated =
              [this](Rank rank) {
                if (has_survivors_) return;  // They hold the output, and have been reported.
                reporter_.warn(rank,
                               "left behind a process that still held its output; it is killed");
              }};
}

pmi::RankEvents LocalRanks::rank_events() {
  return {
      .on_init =
          [this](Rank rank) {
            singleton_detector_.reset();
            mpi_init_timer_.cancel();
            fence_monitor_.on_initialized(job_.in_step(rank));
          },
      .on_finalize = [this](Rank rank) { fence_monitor_.on_finalized(job_.in_step(rank)); },
      .on_disconnect = [this](Rank rank) { fence_monitor_.on_client_lost(job_.in_step(rank)); },
      .on_abort =
          [this](Rank rank, int code, std::string message) {
            proto::Failure failure;
            failure.mutable_abort()->set_code(code);
            failure.mutable_abort()->set_message(std::move(message));
            reporter_.fail(job_.in_step(rank), std::move(failure));
          },
      .on_refused = [this](
                        Rank rank,
                        std::string what) { reporter_.warn(job_.in_step(rank), std::move(what)); },
      .on_log =
          [this](Rank rank, int fd, std::string_view text) {
            (fd == STDOUT_FILENO ? output_ : errors_).inject(job_.in_step(rank), text);
          },
  };
}

std::vector<PendingCollective> LocalRanks::find_pending() {
  if (!pmix_) return {};
  std::vector<PendingCollective> pending = pmix_->pending_collectives();
  std::ranges::move(pmi_.pending_collectives(), std::back_inserter(pending));
  return pending;
}

void LocalRanks::begin() {
  if (const Status ready = bind_ranks().and_then([&] { return prepare_host(); }).and_then([&] {
        return make_tracker();
      });
      !ready) {
    report_setup_failure(ready.error());
    give_up();
    return;
  }
  reporter_.reach(eventlog::HostStage::prepared);
  start_some();
}

void LocalRanks::report_setup_failure(const Error& error) {
  proto::Failure failure;
  failure.set_setup_failed(error.message);
  reporter_.fail(job_.in_step(job_.local_ranks.front()), std::move(failure));
}

Status LocalRanks::make_tracker() {
  const auto outsiders = [this] {
    std::set<pid_t> pids = context_.starters();
    pids.merge(query_handler_.tracer_pids());
    return pids;
  };
  auto container = cgroup::make_process_set(static_cast<cgroup::Backend>(plan_.container()),
                                            context_.sandbox.cgroup(), outsiders);
  if (!container) return fail("{}. Leave out --cgroup", container.error().message);
  tracker_.emplace(
      loop_, std::move(*container),
      ProcessTracker::Events{.ranks_ended = [this] { all_ended(); },
                             .clean = [this] { overlay_.reach(overlay::SubtreeState::clean); },
                             .survived =
                                 [this](std::string what) {
                                   has_survivors_ = true;
                                   reporter_.warn(std::nullopt, std::move(what), true);
                                 }});
  if (host_info_.pinned || plan_.has_credential()) {
    tracker_->process_set().limit_cpus(host_info_.pinned ? bindings_->pinned_cpus()
                                                         : current_cpus());
  }
  usage_monitor_.emplace(loop_, *tracker_, reporter_, plan_.memory_limit());
  signals_.on_orphan_exit(std::bind_front(&UsageMonitor::on_orphan_exit, &*usage_monitor_));

  if (plan_.report_containers()) {
    const char* enforcement = usage_monitor_->kernel_enforces() ? "; the kernel enforces --mem"
                                                                : "; --mem is enforced by sampling";
    reporter_.note(fmt::format("contained by {}{}", tracker_->process_set().description(),
                               plan_.memory_limit() > 0 ? enforcement : ""));
  }
  return {};
}

Status LocalRanks::bind_ranks() {
  if (!attributes_.cpus.empty()) set_affinity(attributes_.cpus);
  return RankBindings::compute(plan_.binding(), plan_, job_).map([&](RankBindings bindings) {
    for (const std::string& what : bindings.warnings())
      reporter_.warn(job_.in_step(job_.local_ranks.front()), what);
    if (bindings.drawing()) reporter_.note(*bindings.drawing());
    bindings_ = std::move(bindings);
  });
}

Status LocalRanks::prepare_host() {
  const std::size_t sharing =
      plan_.other_ranks() + (plan_.tree().virtual_hosts() ? job_.size() : job_.local_ranks.size());
  host_info_ = {.name = job_.host_names[number(job_.host)],
                .directory = context_.sandbox.directory(),
                .hostfile = context_.sandbox.directory() / "hosts",
                .fabric_key = fabric_key_of(job_),
                .oversubscribed = sharing > current_cpus().size(),
                .pinned = !bindings_->pinned_cpus().empty()};

  launcher_rpc_.exclude_from_spawns(mpi_settings(host_info_, false));
  const auto spare = spare_descriptors(plan_, job_, context_.children, bindings_->descriptors());
  if (!spare) return fail(spare.error());
  return write_hostfile(host_info_.hostfile, job_.host_names, job_.layout).and_then([&] {
    return start_pmix(*spare);
  });
}

Status LocalRanks::start_pmix(std::size_t spare_descriptors) {
  pmi::pmix::server::Settings settings{.library = libpmix_of(plan_),
                                       .directory = host_info_.directory,
                                       .oversubscribed = host_info_.oversubscribed,
                                       .topology = [this] { return bindings_->topology(); },
                                       .cpus = bindings_->cpus(),
                                       .pinned = host_info_.pinned,
                                       .policy = static_cast<pmi::ModexPolicy>(plan_.pmix_data()),
                                       .spare_descriptors = spare_descriptors};
  for (const proto::LaunchPlan::Program& program : plan_.programs())
    settings.programs.push_back({wrapper::users_command(program), program.directory()});
  return pmi::pmix::server::Server::start(
             job_, std::move(settings),
             {loop_, fence_monitor_.collective(), launcher_rpc_, events_,
              [this](HostId to, const Bytes& message) { overlay_.send_message(to, message); },
              std::bind_front(&LocalRanks::report_setup_failure, this),
              [this](std::string what) {
                if (plan_.report_containers()) reporter_.note(std::move(what));
              }})
      .map([&](std::unique_ptr<pmi::pmix::server::Server> server) { pmix_ = std::move(server); });
}

void LocalRanks::start_some() {
  const auto unstarted = std::span(job_.local_ranks).subspan(pmi_sockets_.size());
  const TimePoint pause = Clock::now() + max_batch_time;
  for (const Rank rank : unstarted.first(std::min(unstarted.size(), max_batch_ranks))) {
    if (!start(rank)) {
      tracker_->no_more_ranks();
      return;
    }
    if (Clock::now() >= pause) break;
  }
  if (pmi_sockets_.size() < job_.local_ranks.size()) {
    next_start_.soon([this] { start_some(); });
  } else {
    all_started();
  }
}

// The first host looks out for the whole world.
void LocalRanks::all_started() {
  reporter_.reach(eventlog::HostStage::spawned);
  query_handler_.on_ranks_started();
  tracker_->no_more_ranks();
  if (job_.host != HostId{0} || fence_monitor_.any_connected()) return;
  if (job_.size() > 1)
    singleton_detector_.emplace(loop_, *tracker_, reporter_, job_, plan_.withholds_pmi());
  if (!job_.parent || !job_.parent->awaits_mpi()) return;
  mpi_init_timer_.after_running(mpi_init_warning_delay, [this] {
    reporter_.warn(
        job_.first_rank,
        fmt::format(
            "has not called MPI_Init after {}, and its parent waits for that in MPI_Comm_spawn",
            format_duration(mpi_init_warning_delay)));
  });
}

bool LocalRanks::start(Rank rank) {
  const proto::LaunchPlan::Program& program =
      plan_.programs(static_cast<int>(job_.program_of(rank)));
  const std::vector<std::string> command(program.command().begin(), program.command().end());
  const std::size_t local_rank = job_.local_rank_of(rank);
  std::vector<std::string> variables = pmix_->environment_for(rank);
  std::ranges::copy(bindings_->variables(local_rank), std::back_inserter(variables));
  RankEnvironment environment(plan_, job_, host_info_, rank, std::move(variables));
  const std::optional<std::size_t> reader = place_among_readers(plan_, job_, rank);
  Pipe input = reader ? make_pipe() : Pipe{};
  Pipe output = make_pipe();
  Pipe errors = make_pipe();
  SocketPair pmi = make_socket_pair();

  // No heartbeat leaves during a spawn, so it must fail before the host counts as lost.
  const Duration timeout(plan_.tree().link_timeout_ms() * 3 / 4);
  const auto pid =
      os::spawn({.command = command,
                 .search_path = environment.search_path(),
                 .environment = environment.entries(),
                 .pid_digits = environment.pid_digits(),
                 .standard_streams = {(reader ? input.reader : null_).get(), output.writer.get(),
                                      errors.writer.get()},
                 .extra = pmi.theirs.get(),
                 .directory = program.directory().c_str(),
                 .attributes = attributes_,
                 .isolation = os::SpawnRequest::Isolation::group,
                 .parent_death_signal = SIGKILL,
                 .ptracer = getpid(),
                 .starts_stopped = plan_.holds_ranks(),
                 .container = tracker_->process_set().attach_fds(),
                 .before_exec = [&binding = bindings_->of(local_rank)] { apply_binding(binding); },
                 .timeout = timeout});
  if (!pid) {
    proto::Failure failure;
    const bool is_directory = pid.error().stage == os::SpawnFailure::Stage::directory;
    failure.mutable_not_started()->set_stage(number(pid.error().stage));
    failure.mutable_not_started()->set_error(pid.error().error);
    failure.mutable_not_started()->set_subject(is_directory ? program.directory()
                                                            : command.front());
    reporter_.fail(job_.in_step(rank), std::move(failure));
    return false;
  }

  tracker_->add(*pid, job_.in_step(rank));
  pmix_->on_rank_start(rank, *pid);
  // By way of the loop's queue, where libpmix's thread may have left the rank's abort or finalize.
  signals_.on_exit(*pid, [this, rank, pid = *pid](int status, const rusage& used) {
    loop_.post([=, this] {
      on_exit(rank, status, used);
      tracker_->remove(pid);
    });
  });
  if (reader) input_.connect(*reader, std::move(input.writer));
  const bool is_alone = job_.size() == 1 && !job_.parent;
  output_.add(std::move(output.reader), {job_.in_step(rank), is_alone});
  errors_.add(std::move(errors.reader), {job_.in_step(rank), is_alone});
  pmi_sockets_.emplace_back(loop_, std::move(pmi.ours), rank, pmi_, events_,
                            [this, rank](const Error& error) {
                              proto::Failure failure;
                              failure.set_unreadable_request(error.message);
                              reporter_.fail(job_.in_step(rank), std::move(failure));
                            });
  return true;
}

void LocalRanks::on_exit(Rank rank, int wait_status, const rusage& used) {
  const std::size_t local_rank = job_.local_rank_of(rank);
  pmi_sockets_[local_rank].drain_and_close();
  pmix_->on_rank_exit(rank);
  if (const auto reader = place_among_readers(plan_, job_, rank)) input_.disconnect(*reader);

  report_exit(job_.in_step(rank), wait_status, used);
}

// Only the first failure counts, so the more telling ones come first.
void LocalRanks::report_exit(Rank rank, int wait_status, const rusage& used) {
  if (singleton_detector_) singleton_detector_->on_exited(rank);
  usage_monitor_->on_rank_exit(rank, wait_status, used);
  // It may be a wrapper whose program got the same signal, and is busy saving its work.
  const bool is_tolerable = plan_.tolerates_exits() && !fence_monitor_.is_in_mpi(rank);
  if (tells_of_signal(wait_status) && !is_tolerable) expect_end();
  if (wait_status != 0 || (is_tolerable && plan_.reports_first_exit())) {
    proto::Failure failure;
    if (is_tolerable) failure.set_severity(severity_of(wait_status));
    failure.set_wait_status(wait_status);
    if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == status::not_found) {
      if (const auto library = missing_library(errors_.tail(rank))) {
        failure.set_missing_library(std::string(*library));
      }
    }
    reporter_.fail(rank, std::move(failure));
  } else if (job_.parent && job_.parent->awaits_mpi() && !fence_monitor_.has_connected(rank)) {
    proto::Failure failure;
    failure.mutable_left_parent_waiting();
    reporter_.fail(rank, std::move(failure));
  }
  fence_monitor_.on_exited(rank, wait_status == 0);
}

void LocalRanks::all_ended() {
  if (usage_monitor_) overlay_.add_usage(usage_monitor_->usage());
  reporter_.reach(eventlog::HostStage::ranks_ended);
  overlay_.reach(overlay::SubtreeState::ranks_ended);
  output_.on_ranks_ended();
  errors_.on_ranks_ended();
}

}  // namespace ramify::agent
