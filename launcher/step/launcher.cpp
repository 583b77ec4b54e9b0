#include "launcher/step/launcher.h"

#include <csignal>

#include "cgroup/delegation.h"
#include "launcher/overlay/children.h"
#include "launcher/spec/failure.h"
#include "launcher/spec/plan.h"
#include "launcher/step/console.h"
#include "launcher/step/dynamic_process_server.h"
#include "launcher/step/input_source.h"
#include "launcher/step/inspect_server.h"
#include "launcher/step/step_logger.h"
#include "launcher/step/step_root.h"

namespace ramify::step {
namespace {

// Signals that the caller ignores, as nohup ignores SIGHUP, are left alone. SIGINT is the
// exception: a shell ignores it in every background command of a script, and scripts still send it
// to end them.
std::vector<int> signals_to_handle(const os::ProcessAttributes& attributes) {
  std::vector<int> signals{SIGINT, SIGTERM, SIGCONT, SIGUSR1, SIGUSR2};
  for (const int signal : {SIGHUP, SIGQUIT, SIGTSTP}) {
    if (!attributes.ignores(signal)) signals.push_back(signal);
  }
  return signals;
}

// The I/O shell of a StepRoot: child processes, the standard streams, signals and the clock.
class Launcher final : public StepRoot::Shell {
 public:
  Launcher(EventLoop& loop, const spec::JobSpec& job_spec, const spec::Allocation& allocation,
           const spec::Placement& placement, const spec::InvocationContext& caller,
           AllocationHandle* handle, Fd events_file);
  StepResult run(proto::LaunchPlan plan);
  StepRoot& root() { return root_; }
  const pmi::World& first_world() const { return worlds_.first(); }
  void die_if_interrupted() const { signals_.die_if_interrupted(); }

 private:
  TimePoint now() const override { return Clock::now(); }
  void post(Callback task) override { loop_.post(std::move(task)); }
  void set_timer(TimePoint time) override {
    next_tick_.at(time, [this] { root_.tick(); });
  }
  StepRoot::OutputState output_state() const override {
    return {console_.is_idle(), console_.errors_ended(), console_.streams_ended()};
  }
  void notice(const std::string& message) override { logger_.notice(message); }
  void log_report(const proto::AgentReport& report) override { logger_.on_report(report); }
  void suspend() override { raise(SIGSTOP); }
  void report_result(const StepResult& result) override;
  void finish() override;
  void on_state(overlay::SubtreeState state) override;
  void on_command(const proto::AgentCommand& command) override;
  void print_stacks(const Callback& done) override;

  StepRoot::Options root_options();
  overlay::OverlayNode::Actions node_actions();
  void on_signal(int signal);
  void on_tree_linked();
  void on_world_added(const proto::LaunchPlan& plan);

  const spec::JobSpec& job_spec_;
  const spec::Allocation& allocation_;
  Worlds worlds_;
  EventLoop& loop_;
  os::Signals signals_;
  StepRoot root_;
  std::optional<overlay::Children> children_;
  std::optional<InspectServer> inspection_;
  Console console_;
  std::optional<InputSource> input_;
  StepLogger logger_;
  DynamicProcessServer dynamic_processes_;
  Timer next_tick_{loop_};
  Timer exit_timer_{loop_};
};

Launcher::Launcher(EventLoop& loop, const spec::JobSpec& job_spec,
                   const spec::Allocation& allocation, const spec::Placement& placement,
                   const spec::InvocationContext& caller, AllocationHandle* handle, Fd events_file)
    : job_spec_(job_spec),
      allocation_(allocation),
      worlds_(spec::make_world(allocation, placement, caller)),
      loop_(loop),
      signals_(loop_, signals_to_handle(caller.attributes),
               std::bind_front(&Launcher::on_signal, this)),
      root_(*this, worlds_, root_options(), node_actions(), Clock::now()),
      console_(loop_, job_spec.io.style,
               {.on_written =
                    [this] {
                      root_.update();
                      if (exit_timer_.pending() && console_.messages_written()) loop_.stop();
                    },
                .on_failed = std::bind_front(&StepRoot::fail, &root_)}),
      logger_(loop_, job_spec, worlds_, console_, std::move(events_file),
              [this] { root_.mark_failed(); }),
      dynamic_processes_(loop_, root_.node(), job_spec, allocation, caller, worlds_,
                         {.on_world_added = std::bind_front(&Launcher::on_world_added, this),
                          .print = std::bind_front(&Launcher::notice, this),
                          .grow_step = [handle](const CpuCounts& wanted, const auto& done) {
                            handle ? handle->grow_step(wanted, done) : done(HeldResources());
                          }}) {}

StepRoot::Options Launcher::root_options() {
  std::optional<Duration> timeout = job_spec_.policy.timeout;
  if (const auto limit = allocation_.time_limit)
    timeout = std::min(timeout.value_or(*limit), *limit);
  StepRoot::Options options{{timeout, job_spec_.policy.grace}, job_spec_.policy.exit};
  if (job_spec_.policy.stacks_on_timeout) options.limits.extra_diagnosis_time = stacks_timeout;
  if (Console::is_terminal())
    options.show_progress = std::bind_front(&Console::show_progress, &console_);
  return options;
}

overlay::OverlayNode::Actions Launcher::node_actions() {
  return {
      .start_child = [this](tree::Neighbour id, Range subtree) { children_->start(id, subtree); },
      .cancel_child = [this](tree::Neighbour id) { children_->cancel(id); },
      .disconnect_child = [this](tree::Neighbour id) { children_->disconnect(id); },
      .set_deadline = [this](auto acked, auto time) { children_->set_deadline(acked, time); },
      .on_query_result = [this](std::string_view result) { inspection_->on_result(result); },
      .on_message = std::bind_front(&DynamicProcessServer::on_message, &dynamic_processes_),
      .on_output = std::bind_front(&Console::add, &console_),
      .on_subtree_advanced = [this] { dynamic_processes_.schedule_update(); },
  };
}

StepResult Launcher::run(proto::LaunchPlan plan) {
  logger_.step_started(plan);
  inspection_.emplace(loop_, root_.node(), plan, worlds_);
  children_.emplace(loop_, signals_, root_.node(), tree::net::random_secret(), plan);
  root_.start(std::move(plan));
  loop_.run();
  return root_.result();
}

void Launcher::on_signal(int signal) {
  logger_.events().signal_received(now(), signal);
  root_.on_signal(signal);
}

void Launcher::on_command(const proto::AgentCommand& command) {
  if (command.has_forward_signal()) logger_.events().signal_sent(now(), command.forward_signal());
  if (!command.has_end_with_signal()) return;
  logger_.events().signal_sent(now(), command.end_with_signal());
  dynamic_processes_.stop();
}

void Launcher::on_state(overlay::SubtreeState state) {
  switch (state) {
    case overlay::SubtreeState::linked: on_tree_linked(); break;
    case overlay::SubtreeState::ranks_ended: dynamic_processes_.stop(); break;
    case overlay::SubtreeState::clean: break;
    case overlay::SubtreeState::output_ended: console_.end(tree::net::Stream::output); break;
    case overlay::SubtreeState::errors_ended: console_.end(tree::net::Stream::errors); break;
  }
}

void Launcher::on_tree_linked() {
  if (worlds_.count() > 1) {
    loop_.post([this] { dynamic_processes_.on_tree_linked(); });
    return;
  }
  logger_.events().tree_linked(now());
  inspection_->on_tree_linked();
  if (job_spec_.tasks.options.input() == proto::RankOptions::NO_RANK) return;
  input_.emplace(loop_, std::bind_front(&overlay::OverlayNode::send_input, &root_.node()),
                 [this](int error) { root_.fail(read_failure(error)); });
}

void Launcher::on_world_added(const proto::LaunchPlan& plan) {
  children_->set_plan(plan);
  root_.on_world_added();
  logger_.spawned(plan);
}

void Launcher::print_stacks(const Callback& done) {
  if (!job_spec_.policy.stacks_on_timeout) {
    done();
    return;
  }
  inspection_->gather_stacks([this, done](const std::string& stacks) {
    console_.print("the stacks at the timeout:\n" + stacks);
    done();
  });
}

void Launcher::report_result(const StepResult& result) {
  logger_.failure(result);
  if (result.rank && mpir::is_being_debugged()) mpir::announce_abort(result.message);
}

void Launcher::finish() {
  static constexpr Duration last_output_timeout{500};
  logger_.usage(root_.node().usage());
  children_->disconnect_all([this] {
    logger_.step_ended(root_.result().status, [this] {
      exit_timer_.after(console_.messages_written() ? Duration::zero() : last_output_timeout,
                        [this] { loop_.stop(); });
    });
  });
}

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
  if (handle) {
    handle->listen({.revoked = std::bind_front(&StepRoot::fail, &launcher.root()),
                    .signalled = std::bind_front(&StepRoot::forward_signal, &launcher.root())});
  }
  const StepResult result =
      launcher.run(spec::make_plan(job_spec, allocation, launcher.first_world(), caller));
  delegation.end();
  if (handle) handle->on_step_ended(result);
  if (result.status == status::killed_by(SIGINT)) launcher.die_if_interrupted();
  return status_of(result, job_spec.policy.statuses);
}

}  // namespace ramify::step
