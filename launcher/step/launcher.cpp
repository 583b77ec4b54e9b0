#include "launcher/step/launcher.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iterator>

#include "base/text.h"
#include "cgroup/delegation.h"
#include "launcher/agent/keeper.h"
#include "launcher/overlay/children.h"
#include "launcher/spec/failure.h"
#include "launcher/spec/plan.h"
#include "launcher/step/console.h"
#include "launcher/step/hang_watch.h"
#include "launcher/step/input_source.h"
#include "launcher/step/inspect_server.h"
#include "launcher/step/mpir.h"
#include "launcher/step/process_table.h"
#include "launcher/step/spawner.h"
#include "launcher/step/step_logger.h"
#include "launcher/step/step_root.h"
#include "launcher/step/user_terminal.h"
#include "pmi/name_service.h"

namespace ramify::step {
namespace {

using overlay::OverlayNode;
using overlay::SubtreeState;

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

// The I/O shell of a step's StepRoot, Spawner and NameService: child processes, the standard
// streams, signals, the controller and the clock.
class Launcher final : public StepRoot::Shell {
 public:
  Launcher(EventLoop& loop, const spec::JobSpec& job_spec, const spec::Allocation& allocation,
           const spec::Placement& placement, const spec::InvocationContext& caller,
           AllocationHandle* handle, Fd events_file)
      : job_spec_(job_spec),
        allocation_(allocation),
        handle_(handle),
        worlds_(spec::make_world(allocation, placement, caller,
                                 job_spec.tasks.options.universe_size())),
        loop_(loop),
        signals_(loop_, signals_to_handle(job_spec, caller.attributes),
                 std::bind_front(&Launcher::on_signal, this)),
        root_(*this, worlds_, root_options(), node_actions(), Clock::now()),
        console_(loop_, job_spec.io.style, std::bind_front(&Launcher::origin_of, this),
                 {.on_written = [this] { on_written(); },
                  .on_failed = std::bind_front(&StepRoot::fail, &root_)}),
        logger_(loop_, job_spec, worlds_, console_, std::move(events_file),
                [this] { root_.mark_failed(); }),
        spawner_(job_spec, allocation, caller, worlds_, spawner_actions()),
        names_(std::bind_front(&Launcher::report_slow_lookup, this)) {}

  StepResult run(const spec::InvocationContext& caller) {
    if (handle_) {
      handle_->listen({.revoked = std::bind_front(&StepRoot::fail, &root_),
                       .signalled = std::bind_front(&StepRoot::forward_signal, &root_)});
    }
    proto::LaunchPlan plan = spec::make_plan(job_spec_, allocation_, worlds_.first(), caller);
    logger_.step_started(plan);
    inspection_.emplace(loop_, root_.node(), plan, worlds_);
    children_.emplace(loop_, signals_, root_.node(), tree::net::random_secret(), plan);
    if (!mpir::is_being_debugged()) children_->fork_keepers(agent::run_keeper);
    if (job_spec_.tasks.options.has_terminal()) terminal_.emplace();
    root_.start(std::move(plan));
    loop_.run();
    terminal_.reset();
    if (job_spec_.io.lists_exits)
      write_all(STDOUT_FILENO, fmt::format("[mpiexec@{}] Exit codes: {}\n", caller.host_name,
                                           processes_.wait_statuses()));
    return root_.result();
  }

  void die_if_interrupted() const { signals_.die_if_interrupted(); }

 private:
  StepRoot::Options root_options() {
    std::optional<Duration> timeout = job_spec_.policy.timeout;
    if (const auto limit = allocation_.time_limit)
      timeout = std::min(timeout.value_or(*limit), *limit);
    StepRoot::Options options{{timeout, job_spec_.policy.grace}, job_spec_.policy.exit};
    options.forwarded_signals = job_spec_.policy.forwarded_signals;
    options.option_names = job_spec_.io.option_names;
    if (job_spec_.policy.stacks_on_timeout) options.limits.extra_diagnosis_time = stacks_timeout;
    if (Console::is_terminal())
      options.show_progress = std::bind_front(&Console::show_progress, &console_);
    return options;
  }

  OverlayNode::Actions node_actions() {
    return {
        .start_child = [this](tree::Neighbour id, Range subtree) { children_->start(id, subtree); },
        .cancel_child = [this](tree::Neighbour id) { children_->cancel(id); },
        .disconnect_child = [this](tree::Neighbour id) { children_->disconnect(id); },
        .set_deadline = [this](auto acked, auto time) { children_->set_deadline(acked, time); },
        .on_query_result = [this](std::string_view result) { inspection_->on_result(result); },
        .on_message = std::bind_front(&Launcher::on_request, this),
        .on_output =
            [this](tree::net::Stream stream, tree::net::CreditedMessage fragment) {
              if (hang_watch_) hang_watch_->on_progress();
              console_.add(stream, std::move(fragment));
            },
        .on_subtree_advanced = [this] { check_requests_at(now()); },
    };
  }

  Spawner::Actions spawner_actions() {
    return {.add_world = std::bind_front(&Launcher::add_world, this),
            .remove_world = std::bind_front(&OverlayNode::remove_world, &root_.node()),
            .hosts_before = std::bind_front(&OverlayNode::hosts_before, &root_.node()),
            .request_cpus = std::bind_front(&Launcher::request_cpus, this)};
  }

  TimePoint now() const override { return Clock::now(); }
  void post(Callback task) override { loop_.post(std::move(task)); }
  void set_timer(TimePoint time) override {
    next_tick_.at(time, [this] { root_.tick(); });
  }
  StepRoot::OutputState output_state() const override {
    return {console_.is_idle(), console_.errors_ended(), console_.streams_ended()};
  }
  void notice(const std::string& message) override { logger_.notice(message); }

  void suspend() override {
    terminal_.reset();
    raise(SIGSTOP);
    if (job_spec_.tasks.options.has_terminal()) terminal_.emplace();
    send_window_size();
    if (hang_watch_) hang_watch_->on_progress();
  }

  void log_report(const proto::AgentReport& report) override {
    logger_.on_report(report);
    if (!report.has_process()) return;
    processes_.add(report.process());
    if (job_spec_.io.lists_processes && !report.process().has_wait_status())
      console_.print_to_output(processes_.describe(Rank{report.process().rank()}));
  }

  spec::LineOrigin origin_of(Rank rank) const {
    spec::LineOrigin origin = processes_.origin_of(rank);
    origin.time = std::chrono::system_clock::now();
    origin.elapsed = std::chrono::floor<std::chrono::seconds>(now() - start_);
    return origin;
  }

  void on_command(const proto::AgentCommand& command) override {
    if (command.has_forward_signal()) logger_.events().signal_sent(now(), command.forward_signal());
    if (!command.has_end_with_signal()) return;
    logger_.events().signal_sent(now(), command.end_with_signal());
    stop_requests();
  }

  void on_state(SubtreeState state) override {
    switch (state) {
      case SubtreeState::linked: on_tree_linked(); break;
      case SubtreeState::ranks_ended: stop_requests(); break;
      case SubtreeState::clean: break;
      case SubtreeState::output_ended: console_.end(tree::net::Stream::output); break;
      case SubtreeState::errors_ended: console_.end(tree::net::Stream::errors); break;
    }
  }

  void print_stacks(const Callback& done) override {
    if (job_spec_.io.lists_states_on_timeout)
      console_.print(fmt::format("the ranks at the timeout:\n{}", processes_.states()));
    if (!job_spec_.policy.stacks_on_timeout) {
      done();
      return;
    }
    inspection_->gather_stacks([this, done](const std::string& stacks) {
      console_.print("the stacks at the timeout:\n" + stacks);
      done();
    });
  }

  void report_result(const StepResult& result) override {
    logger_.failure(result);
    if (result.rank && mpir::is_being_debugged()) mpir::announce_abort(result.message);
  }

  void finish() override {
    static constexpr Duration last_output_timeout{500};
    logger_.usage(root_.node().usage());
    children_->disconnect_all([this] {
      logger_.step_ended(root_.result().status, [this] {
        exit_timer_.after(console_.messages_written() ? Duration::zero() : last_output_timeout,
                          [this] { loop_.stop(); });
      });
    });
  }

  void send_window_size() {
    const auto size = terminal_ ? UserTerminal::window_size() : std::nullopt;
    if (!size) return;
    proto::AgentCommand command;
    *command.mutable_resize_terminal() = *size;
    root_.broadcast(command);
  }

  void on_signal(int signal) {
    if (signal == SIGWINCH && !job_spec_.policy.forwarded_signals.contains(signal)) {
      send_window_size();
      return;
    }
    logger_.events().signal_received(now(), signal);
    root_.on_signal(signal);
  }

  void on_tree_linked() {
    if (worlds_.count() > 1) {
      loop_.post([this] {
        spawner_.on_tree_linked(now());
        check_requests_at(now());
      });
      return;
    }
    logger_.events().tree_linked(now());
    inspection_->on_tree_linked();
    if (job_spec_.policy.hang_timeout && next_request_check_) {
      hang_watch_.emplace(loop_, *inspection_, worlds_, *job_spec_.policy.hang_timeout,
                          HangWatch::Actions{std::bind_front(&StepRoot::fail, &root_),
                                             std::bind_front(&Launcher::notice, this),
                                             [this] { return !console_.is_idle(); }});
    }
    send_window_size();  // It may have changed since the plan was made.
    if (job_spec_.tasks.options.input() == proto::RankOptions::NO_RANK) return;
    input_.emplace(loop_, std::bind_front(&OverlayNode::send_input, &root_.node()),
                   [this](int error) { root_.fail(read_failure(error)); });
  }

  void add_world(const proto::LaunchPlan& plan) {
    children_->set_plan(plan);
    root_.on_world_added();
    logger_.spawned(plan);
    root_.node().add_world(plan);
  }

  void on_written() {
    root_.update();
    if (exit_timer_.pending() && console_.messages_written()) loop_.stop();
  }

  // Serves the spawn, publish and lookup requests that agents forward.
  void on_request(HostId from, std::string_view payload) {
    proto::LauncherRequest request;
    if (!deserialize(payload, request)) return;
    const auto answer = [this, from, id = request.id()](proto::LauncherReply reply) {
      reply.set_id(id);
      root_.node().send_message(from, serialize(reply));
    };
    if (request.has_spawn()) {
      spawner_.spawn(request, answer, now());
    } else if (request.has_describe_world()) {
      answer(spawner_.describe(request.describe_world()));
    } else {
      names_.serve(request, answer, now());
    }
    check_requests_at(now());
  }

  // Without a controller, nothing limits the step's CPUs.
  void request_cpus(const CpuCounts& wanted) {
    const auto on_granted = [this](const HeldResources& held) {
      spawner_.on_granted(held, now());
      check_requests_at(now());
    };
    handle_ ? handle_->grow_step(wanted, on_granted) : on_granted({});
  }

  void report_slow_lookup(const proto::ProcessName& caller, const std::string& key) {
    const pmi::World& world = worlds_[worlds_.find(caller.name_space()).value_or(0)];
    notice(
        fmt::format("still waiting after {}: {} looks up a name that nobody has published, {}. "
                    "MPI_Comm_connect, accept and spawn wait so for the other side",
                    format_duration(pmi::NameService::slow_lookup_time),
                    worlds_.describe(world.in_step(Rank{caller.rank()})),
                    key.find(worlds_.first().name_space) == npos ? quote(key) : "a port's"));
  }

  // The check is always deferred, since it may call back into the OverlayNode.
  void check_requests_at(TimePoint time) {
    if (!next_request_check_ || time == TimePoint::max()) return;
    next_request_check_->at(time, [this] {
      spawner_.update(now());
      names_.tick(now());
      check_requests_at(std::min(spawner_.deadline().value_or(TimePoint::max()),
                                 names_.deadline().value_or(TimePoint::max())));
    });
  }

  void stop_requests() {
    spawner_.stop();
    loop_.post([this] { hang_watch_.reset(); });  // It may be the caller.
    next_request_check_.reset();
  }

  const spec::JobSpec& job_spec_;
  const spec::Allocation& allocation_;
  AllocationHandle* handle_;  // Unset if the step has no controller.
  Worlds worlds_;
  ProcessTable processes_{worlds_};
  TimePoint start_ = Clock::now();
  EventLoop& loop_;
  os::Signals signals_;
  StepRoot root_;
  std::optional<overlay::Children> children_;
  std::optional<InspectServer> inspection_;
  std::optional<HangWatch> hang_watch_;
  Console console_;
  std::optional<UserTerminal> terminal_;
  std::optional<InputSource> input_;
  StepLogger logger_;
  Spawner spawner_;
  pmi::NameService names_;
  std::optional<Timer> next_request_check_{loop_};  // Unset once the step is ending.
  Timer next_tick_{loop_};
  Timer exit_timer_{loop_};
};

}  // namespace

int launch(const spec::JobSpec& job_spec, const spec::Allocation& allocation,
           const spec::Placement& placement, const spec::InvocationContext& caller,
           AllocationHandle* handle) {
  os::raise_descriptor_limit();
  auto events_file = job_spec.io.events_path ? open_events_file(*job_spec.io.events_path) : Fd();
  if (!events_file) return print_error(events_file.error());

  cgroup::Delegation delegation;
  if (spec::needs_controllers(job_spec, allocation)) delegation.begin();
  std::optional<EventLoop> own_loop;
  Launcher launcher(handle ? handle->loop() : own_loop.emplace(), job_spec, allocation, placement,
                    caller, handle, std::move(*events_file));
  const StepResult result = launcher.run(caller);
  delegation.end();
  if (handle) handle->on_step_ended(result);
  if (result.status == status::killed_by(SIGINT)) launcher.die_if_interrupted();
  return status_of(result, job_spec.policy.statuses);
}

}  // namespace ramify::step
