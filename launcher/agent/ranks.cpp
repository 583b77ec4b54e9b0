#include "launcher/agent/ranks.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>

#include "base/text.h"
#include "launcher/agent/valet.h"
#include "launcher/process/spawn.h"
#include "launcher/step/plan.h"
#include "launcher/step/verdict.h"

namespace ramify {
namespace {

// Between batches the loop serves the ranks that run already, and hears if the step has ended.
constexpr std::size_t ranks_per_batch = 16;
constexpr Duration time_per_batch{100};
constexpr std::chrono::seconds time_unremarked{10};

pmi::Job job_of(const wire::Plan& plan, HostId host) {
  pmi::Job job{pmi::World::decode(plan.world())};
  job.host = job.in_world(host);
  job.local_ranks = job.layout.ranks_on(job.host).members();
  if (plan.has_parent()) job.parent = plan.parent();
  return job;
}

wire::Plan as_on(HostId host, wire::Plan plan) {
  if (plan.programs_size() == 1) return plan;
  const pmi::Job job = job_of(plan, host);
  plan.mutable_binding()->MergeFrom(
      plan.programs(static_cast<int>(job.program_of(job.local_ranks.front()))).binding());
  return plan;
}

std::size_t input_readers(const wire::Plan& plan, const pmi::Job& job) {
  if (plan.input() == wire::Plan::ALL_RANKS) return job.local_ranks.size();
  return plan.input() == wire::Plan::ONE_RANK && HostId{plan.input_host()} == job.host ? 1 : 0;
}

std::optional<std::size_t> place_among_readers(const wire::Plan& plan, const pmi::Job& job,
                                               Rank rank) {
  if (plan.input() == wire::Plan::ALL_RANKS) return job.local_rank_of(rank);
  if (plan.input() == wire::Plan::ONE_RANK && rank == Rank{plan.input_rank()}) return 0;
  return std::nullopt;
}

std::uint32_t gravity_of(int wait_status) {
  return 1 + (WIFSIGNALED(wait_status) ? 256 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
}

// Checked beforehand, because libpmix stops accepting clients, in silence, when they run out.
Result<std::size_t> spare_descriptors(const wire::Plan& plan, const pmi::Job& job,
                                      std::size_t children, std::size_t claims) {
  const std::size_t needed =
      4 * job.local_ranks.size() + input_readers(plan, job) + 3 * children + claims + 32;
  const rlim_t limit = raise_descriptor_limit();
  if (needed <= limit) return limit - needed;
  return fail(
      "it takes {} descriptors to run {}, but the hard limit is {}. Raise 'ulimit -Hn' there",
      needed, count_of(job.local_ranks.size(), "rank"), limit);
}

// The caller's choice, or else that of this host's own environment.
std::string libpmix_of(const wire::Plan& plan) {
  const char* const own = std::getenv(pmi::libpmix_variable);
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

Ranks::Ranks(EventLoop& loop, Signals& signals, Branch& branch, Site site, wire::Plan plan)
    : loop_(loop),
      signals_(signals),
      branch_(branch),
      reporter_(branch, site.host, plan.report_stages()),
      site_(std::move(site)),
      plan_(as_on(site_.host, std::move(plan))),
      job_(job_of(plan_, site_.host)),
      heritage_(decode(plan_.heritage())),
      events_(rank_events()),
      lookout_(loop, reporter_, job_.in_step(job_.layout.ranks_on(job_.host)),
               std::bind_front(&Ranks::find_gatherings, this)),
      errands_(job_,
               [this](const Bytes& letter) { branch_.send_letter(tree::root_address, letter); }),
      pmi_(job_, lookout_.collective(), errands_),
      input_(loop, input_readers(plan_, job_), plan_.input() == wire::Plan::ALL_RANKS),
      output_(loop, output_events(tree::Stream::output, Milestone::output_ended)),
      errors_(loop, output_events(tree::Stream::errors, Milestone::errors_ended)),
      next_start_(loop),
      parent_patience_(loop),
      examiner_(loop, signals, branch,
                {site_.host, job_.in_step(job_.layout.ranks_on(job_.host)), lookout_, custody_}) {
  next_start_.soon([this] { begin(); });
}

void Ranks::obey(const wire::Order& order) {
  if (order.has_end_with_signal()) end(order.end_with_signal());
  if (order.has_slow_fence()) lookout_.watch(order.slow_fence());
  if (order.has_roll_call()) lookout_.answer(order.roll_call());
  if (order.has_inquiry()) examiner_.obey(order.inquiry());
  if (order.has_forward_signal()) forward(order.forward_signal());
  if (order.has_world_dismissed() && pmix_)
    pmix_->forget_world({order.world_dismissed().first(), order.world_dismissed().end()});
}

// Job control waits for the ranks that are yet to start, or they would miss it. Other signals do
// not: they would kill a newborn rank, which has no handler yet.
void Ranks::forward(int signal) {
  if (next_start_.pending() && (signal == SIGSTOP || signal == SIGCONT)) {
    loop_.post([this, signal] { forward(signal); });
  } else if (custody_) {
    custody_->forward(signal);
  }
}

void Ranks::end(int signal) {
  next_start_.cancel();
  custody_ ? custody_->end(signal) : give_up();
}

void Ranks::expect_end() {
  if (custody_) custody_->expect_end();
}

void Ranks::give_up() {
  if (!std::exchange(given_up_, true)) all_ended();
  branch_.reach(Milestone::clean);
}

void Ranks::take_letter(HostId from, std::string_view letter) {
  if (from == tree::root_address) {
    errands_.receive(letter);
  } else if (pmix_) {
    pmix_->receive_letter(from, letter);
  }
}

RankOutput::Events Ranks::output_events(tree::Stream stream, Milestone end) {
  return {
      .read = [this, stream](tree::Parcel piece) { branch_.pass_output(stream, std::move(piece)); },
      .ended = [this, end] { branch_.reach(end); },
      .cut_short =
          [this](Rank rank) {
            if (has_survivors_) return;  // They hold the output, and have been reported.
            reporter_.warn(rank, "left behind a process that still held its output; it is killed");
          }};
}

pmi::RankEvents Ranks::rank_events() {
  return {
      .initialized =
          [this](Rank rank) {
            solo_watch_.reset();
            parent_patience_.cancel();
            lookout_.rank_initialized(job_.in_step(rank));
          },
      .finalized = [this](Rank rank) { lookout_.rank_finalized(job_.in_step(rank)); },
      .vanished = [this](Rank rank) { lookout_.program_vanished(job_.in_step(rank)); },
      .aborted =
          [this](Rank rank, int code, std::string message) {
            wire::Failure failure;
            failure.mutable_abort()->set_code(code);
            failure.mutable_abort()->set_message(std::move(message));
            reporter_.fail(job_.in_step(rank), std::move(failure));
          },
      .refused = [this](Rank rank,
                        std::string what) { reporter_.warn(job_.in_step(rank), std::move(what)); },
      .logged =
          [this](Rank rank, int fd, std::string_view text) {
            (fd == STDOUT_FILENO ? output_ : errors_).interject(job_.in_step(rank), text);
          },
  };
}

std::vector<Gathering> Ranks::find_gatherings() {
  if (!pmix_) return {};
  std::vector<Gathering> gatherings = pmix_->gatherings();
  std::ranges::move(pmi_.gatherings(), std::back_inserter(gatherings));
  return gatherings;
}

void Ranks::begin() {
  if (const Status ready = arrange_seats().and_then([&] { return prepare_host(); }).and_then([&] {
        return take_custody();
      });
      !ready) {
    report_unfit(ready.error());
    give_up();
    return;
  }
  reporter_.reach(HostStage::prepared);
  start_some();
}

void Ranks::report_unfit(const Error& error) {
  wire::Failure failure;
  failure.set_unfit(error.message);
  reporter_.fail(job_.in_step(job_.local_ranks.front()), std::move(failure));
}

Status Ranks::take_custody() {
  const auto outsiders = [this] {
    std::set<pid_t> pids = site_.starters();
    pids.merge(examiner_.tracer_pids());
    return pids;
  };
  auto container = cgroup::make_container(static_cast<cgroup::Backend>(plan_.container()),
                                          site_.premises.cgroup(), outsiders);
  if (!container) return fail("{}. Leave out --cgroup", container.error().message);
  custody_.emplace(loop_, std::move(*container),
                   Custody::Events{.ranks_ended = [this] { all_ended(); },
                                   .clean = [this] { branch_.reach(Milestone::clean); },
                                   .survived =
                                       [this](std::string what) {
                                         has_survivors_ = true;
                                         reporter_.warn(std::nullopt, std::move(what), true);
                                       }});
  if (facts_.pinned || plan_.has_lease()) {
    custody_->container().confine(facts_.pinned ? seating_->pinned_cpus() : current_cpus());
  }
  meter_.emplace(loop_, *custody_, reporter_, plan_.memory_limit());
  signals_.on_orphan_exit(std::bind_front(&Meter::orphan_exited, &*meter_));

  if (plan_.report_containers()) {
    const char* enforcement = meter_->kernel_enforces() ? "; the kernel enforces --mem"
                                                        : "; --mem is enforced by sampling";
    reporter_.note(fmt::format("contained by {}{}", custody_->container().description(),
                               plan_.memory_limit() > 0 ? enforcement : ""));
  }
  return {};
}

Status Ranks::arrange_seats() {
  if (!heritage_.cpus.empty()) run_on(heritage_.cpus);
  return Seating::arrange(plan_.binding(), plan_, job_).map([&](Seating seating) {
    for (const std::string& what : seating.warnings())
      reporter_.warn(job_.in_step(job_.local_ranks.front()), what);
    if (seating.map()) reporter_.note(*seating.map());
    seating_ = std::move(seating);
  });
}

Status Ranks::prepare_host() {
  const std::size_t sharing =
      plan_.ranks_beside() + (plan_.tree().virtual_hosts() ? job_.size() : job_.local_ranks.size());
  facts_ = {.name = job_.host_names[number(job_.host)],
            .directory = site_.premises.directory(),
            .hostfile = site_.premises.directory() / "hosts",
            .fabric_key = fabric_key_of(job_),
            .oversubscribed = sharing > current_cpus().size(),
            .pinned = !seating_->pinned_cpus().empty()};

  errands_.withhold_from_spawns(mpi_settings(facts_, false));
  const auto spare = spare_descriptors(plan_, job_, site_.children, seating_->descriptors());
  if (!spare) return fail(spare.error());
  return write_hostfile(facts_.hostfile, job_.host_names, job_.layout).and_then([&] {
    return start_pmix(*spare);
  });
}

Status Ranks::start_pmix(std::size_t spare_descriptors) {
  pmi::PmixSettings settings{.library = libpmix_of(plan_),
                             .directory = facts_.directory,
                             .oversubscribed = facts_.oversubscribed,
                             .topology = [this] { return seating_->topology(); },
                             .cpus = seating_->cpus(),
                             .pinned = facts_.pinned,
                             .policy = static_cast<pmi::ModexPolicy>(plan_.pmix_data()),
                             .spare_descriptors = spare_descriptors};
  for (const wire::Plan::Program& program : plan_.programs())
    settings.programs.push_back({users_command(program), program.directory()});
  return pmi::PmixServer::start(
             job_, std::move(settings),
             {loop_, lookout_.collective(), errands_, events_,
              [this](HostId to, const Bytes& letter) { branch_.send_letter(to, letter); },
              std::bind_front(&Ranks::report_unfit, this),
              [this](std::string what) {
                if (plan_.report_containers()) reporter_.note(std::move(what));
              }})
      .map([&](std::unique_ptr<pmi::PmixServer> server) { pmix_ = std::move(server); });
}

void Ranks::start_some() {
  const auto unstarted = std::span(job_.local_ranks).subspan(pmi_sockets_.size());
  const TimePoint pause = Clock::now() + time_per_batch;
  for (const Rank rank : unstarted.first(std::min(unstarted.size(), ranks_per_batch))) {
    if (!start(rank)) {
      custody_->no_more_ranks();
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
void Ranks::all_started() {
  reporter_.reach(HostStage::spawned);
  examiner_.ranks_started();
  custody_->no_more_ranks();
  if (job_.host != HostId{0} || lookout_.anyone_has_called()) return;
  if (job_.size() > 1)
    solo_watch_.emplace(loop_, *custody_, reporter_, job_, plan_.withholds_pmi());
  if (!job_.parent || !job_.parent->awaits_mpi()) return;
  parent_patience_.after_awake(time_unremarked, [this] {
    reporter_.warn(
        job_.first_rank,
        fmt::format(
            "has not called MPI_Init after {}, and its parent waits for that in MPI_Comm_spawn",
            format_duration(time_unremarked)));
  });
}

bool Ranks::start(Rank rank) {
  const wire::Plan::Program& program = plan_.programs(static_cast<int>(job_.program_of(rank)));
  const std::vector<std::string> command(program.command().begin(), program.command().end());
  const std::size_t local_rank = job_.local_rank_of(rank);
  std::vector<std::string> variables = pmix_->environment_for(rank);
  std::ranges::copy(seating_->variables(local_rank), std::back_inserter(variables));
  RankEnvironment environment(plan_, job_, facts_, rank, std::move(variables));
  const std::optional<std::size_t> reader = place_among_readers(plan_, job_, rank);
  Pipe input = reader ? make_pipe() : Pipe{};
  Pipe output = make_pipe();
  Pipe errors = make_pipe();
  SocketPair pmi = make_socket_pair();

  // No heartbeat leaves during a spawn, so it must fail before the host counts as lost.
  const Duration patience(plan_.tree().link_timeout_ms() * 3 / 4);
  const auto pid = spawn({.command = command,
                          .search_path = environment.search_path(),
                          .environment = environment.entries(),
                          .pid_digits = environment.pid_digits(),
                          .standard_streams = {(reader ? input.reader : null_).get(),
                                               output.writer.get(), errors.writer.get()},
                          .extra = pmi.theirs.get(),
                          .directory = program.directory().c_str(),
                          .heritage = heritage_,
                          .apart = SpawnRequest::Apart::group,
                          .signal_on_our_death = SIGKILL,
                          .tracers_below = getpid(),
                          .starts_stopped = plan_.holds_ranks(),
                          .container = custody_->container().entrance(),
                          .seat = &seating_->seat(local_rank),
                          .patience = patience});
  if (!pid) {
    wire::Failure failure;
    const bool is_directory = pid.error().stage == SpawnFailure::Stage::directory;
    failure.mutable_not_started()->set_stage(number(pid.error().stage));
    failure.mutable_not_started()->set_error(pid.error().error);
    failure.mutable_not_started()->set_subject(is_directory ? program.directory()
                                                            : command.front());
    reporter_.fail(job_.in_step(rank), std::move(failure));
    return false;
  }

  custody_->add(*pid, job_.in_step(rank));
  pmix_->rank_started(rank, *pid);
  // By way of the loop's queue, where libpmix's thread may have left the rank's abort or finalize.
  signals_.on_exit(*pid, [this, rank, pid = *pid](int status, const rusage& used) {
    loop_.post([=, this] {
      exited(rank, status, used);
      custody_->remove(pid);
    });
  });
  if (reader) input_.connect(*reader, std::move(input.writer));
  const bool is_alone = job_.size() == 1 && !job_.parent;
  output_.add(std::move(output.reader), {job_.in_step(rank), is_alone});
  errors_.add(std::move(errors.reader), {job_.in_step(rank), is_alone});
  pmi_sockets_.emplace_back(loop_, std::move(pmi.ours), rank, pmi_, events_,
                            [this, rank](const Error& error) {
                              wire::Failure failure;
                              failure.set_unreadable_request(error.message);
                              reporter_.fail(job_.in_step(rank), std::move(failure));
                            });
  return true;
}

void Ranks::exited(Rank rank, int wait_status, const rusage& used) {
  const std::size_t local_rank = job_.local_rank_of(rank);
  pmi_sockets_[local_rank].drain_and_close();
  pmix_->rank_exited(rank);
  if (const auto reader = place_among_readers(plan_, job_, rank)) input_.disconnect(*reader);

  report_exit(job_.in_step(rank), wait_status, used);
}

// Only the first failure counts, so the more telling ones come first.
void Ranks::report_exit(Rank rank, int wait_status, const rusage& used) {
  if (solo_watch_) solo_watch_->rank_exited(rank);
  meter_->rank_exited(rank, wait_status, used);
  // It may be a wrapper whose program got the same signal, and is busy saving its work.
  const bool is_tolerable = plan_.tolerates_exits() && !lookout_.is_within_mpi(rank);
  if (tells_of_signal(wait_status) && !is_tolerable) expect_end();
  if (wait_status != 0 || (is_tolerable && plan_.reports_first_exit())) {
    wire::Failure failure;
    if (is_tolerable) failure.set_gravity(gravity_of(wait_status));
    failure.set_wait_status(wait_status);
    if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == status::not_found) {
      if (const auto library = missing_library(errors_.last_words(rank))) {
        failure.set_missing_library(std::string(*library));
      }
    }
    reporter_.fail(rank, std::move(failure));
  } else if (job_.parent && job_.parent->awaits_mpi() && !lookout_.has_called(rank)) {
    wire::Failure failure;
    failure.mutable_left_parent_waiting();
    reporter_.fail(rank, std::move(failure));
  }
  lookout_.rank_exited(rank, wait_status == 0);
}

void Ranks::all_ended() {
  if (meter_) branch_.add_usage(meter_->usage());
  reporter_.reach(HostStage::ranks_ended);
  branch_.reach(Milestone::ranks_ended);
  output_.ranks_ended();
  errors_.ranks_ended();
}

}  // namespace ramify
