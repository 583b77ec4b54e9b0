#include "launcher/step/launcher.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iterator>

#include "base/text.h"
#include "cgroup/delegation.h"
#include "launcher/cache/sources.h"
#include "launcher/container/source.h"
#include "launcher/spec/failure.h"
#include "launcher/spec/plan.h"
#include "launcher/step/attempt.h"
#include "launcher/step/input_source.h"
#include "launcher/step/standby_tree.h"
#include "launcher/step/user_terminal.h"

namespace ramify::step {
namespace {

// Signals that the caller ignores, as nohup ignores SIGHUP, are left alone. SIGINT is the
// exception: a shell ignores it in every background command of a script, and scripts still send it
// to end them.
std::vector<int> signals_to_handle(const spec::JobSpec& job_spec,
                                   const os::ProcessAttributes& attributes) {
  std::vector<int> signals{SIGINT, SIGTERM, SIGCONT};
  std::ranges::copy(job_spec.policy.forwarded_signals, std::back_inserter(signals));
  for (const int signal : {SIGHUP, SIGQUIT, SIGTSTP}) {
    if (!attributes.ignores(signal)) signals.push_back(signal);
  }
  if (!job_spec.tasks.options.has_terminal()) return signals;
  signals.push_back(SIGWINCH);
  // These would kill the launcher with the user's terminal still in raw mode.
  for (const int signal : {SIGABRT, SIGALRM, SIGXCPU, SIGVTALRM, SIGPROF, SIGIO, SIGPWR}) {
    if (!attributes.ignores(signal)) signals.push_back(signal);
  }
  return signals;
}

// Whoever has such a signal passed to the ranks does not want them restarted.
bool asks_to_end(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT ||
         signal == SIGKILL;
}

std::optional<Duration> timeout_of(const spec::JobSpec& job_spec,
                                   const spec::Allocation& allocation) {
  const std::optional<Duration> limit = allocation.time_limit;
  return limit ? std::min(job_spec.policy.timeout.value_or(*limit), *limit)
               : job_spec.policy.timeout;
}

// Runs a step's attempts in turn, and holds what lasts through them all: the standard streams, the
// signals, the controller and the standby agents.
class Launcher {
 public:
  Launcher(EventLoop& loop, const spec::JobSpec& job_spec, const spec::Allocation& allocation,
           const spec::Placement& placement, const spec::InvocationContext& caller,
           AllocationHandle* handle, Fd events_file, std::span<const proto::FileList> copied_files)
      : job_spec_(job_spec),
        loop_(loop),
        signals_(loop, signals_to_handle(job_spec, caller.attributes),
                 std::bind_front(&Launcher::on_signal, this)),
        console_(loop, job_spec.io.style, std::bind_front(&Launcher::origin_of, this),
                 {.on_written = [this] { on_written(); },
                  .on_failed = std::bind_front(&Launcher::fail_for_good, this)}),
        logger_(loop, job_spec, console_, std::move(events_file),
                [this] { has_lost_events_ = true; }),
        context_{loop,         signals_,
                 job_spec,     caller,
                 handle,       console_,
                 logger_,      spec::random_world_id(),
                 Clock::now(), timeout_of(job_spec, allocation),
                 copied_files},
        planner_(job_spec, allocation, placement) {}

  StepResult run() {
    if (context_.handle) {
      context_.handle->listen({.revoked = std::bind_front(&Launcher::fail_for_good, this),
                               .signalled = [this](int signal) {
                                 if (attempt_) return attempt_->root().forward_signal(signal);
                                 if (asks_to_end(signal)) fail_for_good(interruption_by(signal));
                               }});
    }
    logger_.step_started(context_.job_id, planner_.placement());
    if (job_spec_.tasks.options.has_terminal()) terminal_.emplace();
    if (!start_standbys()) start_attempt();
    loop_.run();
    terminal_.reset();
    if (job_spec_.io.lists_exits && attempt_) {
      write_all(STDOUT_FILENO,
                fmt::format("[mpiexec@{}] Exit codes: {}\n", context_.caller.host_name,
                            attempt_->processes().wait_statuses()));
    }
    return final_result();
  }

  void die_if_interrupted() const { signals_.die_if_interrupted(); }

 private:
  bool start_standbys() {
    std::vector<spec::Node> hosts = StandbyTree::hosts_for(job_spec_, planner_.allocation(),
                                                           planner_.placement(), context_.caller);
    if (hosts.empty()) return false;
    if (context_.timeout) {
      timer_.after(*context_.timeout, [this] {
        fail_for_good({status::timed_out,
                       fmt::format("the step timed out after {}, while its hosts were starting",
                                   format_duration(*context_.timeout)),
                       EndReason::timed_out});
      });
    }
    standbys_.emplace(loop_, signals_, job_spec_,
                      spec::Allocation{.nodes = std::move(hosts),
                                       .link_timeout = planner_.allocation().link_timeout,
                                       .remote_shell = planner_.allocation().remote_shell},
                      context_.caller,
                      StandbyTree::Events{[this] { on_standbys_ready(); },
                                          std::bind_front(&Launcher::on_standby_lost, this)});
    return true;
  }

  // An attempt reports the loss of its own hosts itself.
  void on_standby_lost(const std::string& host, const StepResult& why) {
    planner_.on_host_lost(host);
    if (planner_.is_spare(host)) {
      logger_.notice(why.message + ". The step goes on without that spare", name_of(why.reason));
    } else if (!attempt_) {
      logger_.notice(why.message, name_of(why.reason));
    }
    if (!attempt_) last_early_loss_ = why;
  }

  void on_standbys_ready() {
    timer_.cancel();
    planner_.use_standbys(standbys_->endpoints(), standbys_->secret());
    const auto changes = planner_.replace_failed_hosts();
    if (!changes) {
      return fail_for_good({status::own_failure,
                            "the step cannot start: " + changes.error().message,
                            last_early_loss_.reason});
    }
    if (!changes->empty()) logger_.notice("the step starts all the same" + *changes);
    start_attempt();
  }

  void start_attempt() {
    console_.reopen();
    attempt_.reset();
    attempt_.emplace(
        context_, planner_,
        Attempt::Events{.on_linked = [this] { on_linked(); },
                        .on_command = std::bind_front(&Launcher::on_command, this),
                        .on_host_lost = std::bind_front(&Launcher::on_host_lost, this),
                        .suspend = [this] { suspend(); },
                        .on_ended = [this] { timer_.soon([this] { on_attempt_ended(); }); }});
    attempt_->start();
  }

  void on_linked() {
    send_window_size();  // It may have changed since the plan was made.
    if (job_spec_.tasks.options.input() == proto::RankOptions::NO_RANK) return;
    if (!input_) {
      input_.emplace(loop_, job_spec_.policy.restart.restarts > 0,
                     [this](int error) { fail_for_good(read_failure(error)); });
    }
    input_->start(std::bind_front(&overlay::OverlayNode::send_input, &attempt_->root().node()));
  }

  // A standby agent must know when its parent's silence is only that of a stopped step.
  void on_command(const proto::AgentCommand& command) {
    if (standbys_ && command.has_forward_signal()) standbys_->broadcast(command);
    is_final_ |= asks_to_end(command.forward_signal());
  }

  // Input for a lost host is dropped at once, so the launcher would read all that there is.
  void on_host_lost(const std::string& host) {
    planner_.on_host_lost(host);
    const proto::RankOptions& options = job_spec_.tasks.options;
    const spec::Placement& placement = planner_.placement();
    const HostId reader = placement.layout.host_of(Rank{options.input_rank()});
    const bool had_reader =
        options.input() == proto::RankOptions::ONE_RANK && host == placement.hosts[number(reader)];
    if (input_ && (had_reader || !options.survives())) input_->stop();
  }

  void on_attempt_ended() {
    if (input_) input_->stop();
    result_ = attempt_->root().result();
    const bool is_late =
        context_.timeout && Clock::now() >= context_.step_start + *context_.timeout;
    if (is_final_ || is_late || !planner_.wants_restart(result_, attempt_->root().exit_codes()))
      return finish();
    // Slurm signals the agents when it ends the job on their nodes. Their proxies then start no
    // more.
    const bool has_slurm_ended = planner_.allocation().credential &&
                                 planner_.allocation().credential->via_slurm_proxy() &&
                                 !attempt_->signalled_hosts().empty();
    if (has_slurm_ended) {
      for (const std::string& host : attempt_->signalled_hosts()) planner_.on_host_lost(host);
    }

    const auto changes =
        !input_ || input_->can_repeat()
            ? planner_.plan_restart(attempt_->host_of(result_))
            : fail("it has read over {} of standard input. Have the program read a file",
                   format_size(InputSource::max_kept_size));
    if (!changes) {
      logger_.notice("the step cannot restart: " +
                     (has_slurm_ended ? "Slurm is ending it" : changes.error().message));
      return finish();
    }
    logger_.notice(fmt::format("the step starts again (restart {} of {}){}", planner_.attempt(),
                               job_spec_.policy.restart.restarts, *changes));
    if (context_.handle) context_.handle->on_restart(planner_.attempt(), result_);
    start_attempt();
  }

  // No attempt follows, even if the present one has already failed for another reason.
  void fail_for_good(StepResult result) {
    const bool was_final = std::exchange(is_final_, true);
    if (attempt_) return attempt_->root().fail(std::move(result));
    if (was_final) return;
    result_ = std::move(result);
    result_.time = Clock::now();
    logger_.failure(result_, std::nullopt);
    finish();
  }

  void finish() {
    timer_.cancel();
    const auto end = [this] {
      logger_.step_ended(final_result().status, [this] {
        constexpr Duration last_output_timeout{500};
        exit_timer_.after(console_.messages_written() ? Duration::zero() : last_output_timeout,
                          [this] { loop_.stop(); });
      });
    };
    standbys_ ? standbys_->shut_down(end) : end();
  }

  StepResult final_result() const {
    StepResult result = result_;
    if (has_lost_events_ && result.status == 0) result.status = status::own_failure;
    return result;
  }

  void on_written() {
    if (attempt_) attempt_->root().update();
    if (exit_timer_.pending() && console_.messages_written()) loop_.stop();
  }

  void on_signal(int signal) {
    const bool is_forwarded = job_spec_.policy.forwarded_signals.contains(signal);
    if (signal == SIGWINCH && !is_forwarded) return send_window_size();
    logger_.events().signal_received(Clock::now(), signal);
    const bool interrupts = !is_forwarded && signal != SIGTSTP && signal != SIGCONT;
    if (attempt_) {
      is_final_ |= interrupts;
      attempt_->root().on_signal(signal);
    } else if (interrupts) {
      fail_for_good(interruption_by(signal));
    } else if (signal == SIGTSTP) {
      suspend();
    }
  }

  void suspend() {
    terminal_.reset();
    raise(SIGSTOP);
    if (job_spec_.tasks.options.has_terminal()) terminal_.emplace();
    send_window_size();
  }

  void send_window_size() {
    const auto size = terminal_ && attempt_ ? UserTerminal::window_size() : std::nullopt;
    if (!size) return;
    proto::AgentCommand command;
    *command.mutable_resize_terminal() = *size;
    attempt_->root().broadcast(command);
  }

  spec::LineOrigin origin_of(Rank rank) const {
    spec::LineOrigin origin = attempt_->processes().origin_of(rank);
    origin.time = std::chrono::system_clock::now();
    origin.elapsed = std::chrono::floor<std::chrono::seconds>(Clock::now() - context_.step_start);
    return origin;
  }

  const spec::JobSpec& job_spec_;
  EventLoop& loop_;
  os::Signals signals_;
  Console console_;
  StepLogger logger_;
  const Attempt::Context context_;
  RestartPlanner planner_;
  std::optional<UserTerminal> terminal_;
  std::optional<InputSource> input_;
  std::optional<StandbyTree> standbys_;
  std::optional<Attempt> attempt_;  // Unset only before the first.
  StepResult last_early_loss_;
  StepResult result_;
  bool is_final_ = false;
  bool has_lost_events_ = false;
  Timer timer_{loop_};
  Timer exit_timer_{loop_};
};

}  // namespace

int launch(const spec::JobSpec& job_spec, const spec::Allocation& allocation,
           const spec::Placement& placement, const spec::InvocationContext& caller,
           AllocationHandle* handle) {
  os::raise_descriptor_limit();
  auto events_file = job_spec.io.events_path ? open_events_file(*job_spec.io.events_path) : Fd();
  if (!events_file) return print_error(events_file.error());

  std::optional<cache::PreparedStep> prepared;
  Result<container::HeldImage> image;
  if (const bool has_container = job_spec.tasks.options.has_container();
      has_container || cache::has_copies(job_spec)) {
    spec::JobSpec located = job_spec;
    if (has_container) image = container::prepare_step(located.tasks, allocation, caller);
    auto with_copies =
        image ? cache::prepare_copies(std::move(located), caller) : fail(image.error());
    if (!with_copies) {
      print_error(with_copies.error());
      return job_spec.policy.statuses.own_failure;
    }
    prepared = std::move(*with_copies);
  }

  cgroup::Delegation delegation;
  if (spec::needs_controllers(job_spec, allocation)) delegation.begin();
  std::optional<EventLoop> own_loop;
  Launcher launcher(handle ? handle->loop() : own_loop.emplace(),
                    prepared ? prepared->job_spec : job_spec, allocation, placement, caller, handle,
                    std::move(*events_file),
                    prepared ? prepared->files : std::span<const proto::FileList>());
  const StepResult result = launcher.run();
  delegation.end();
  if (handle) handle->on_step_ended(result);
  if (result.status == status::killed_by(SIGINT)) launcher.die_if_interrupted();
  return status_of(result, job_spec.policy.statuses);
}

}  // namespace ramify::step
