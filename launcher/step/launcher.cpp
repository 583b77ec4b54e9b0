#include "launcher/step/launcher.h"

#include <unistd.h>

#include <csignal>
#include <set>

#include "base/text.h"
#include "cgroup/delegation.h"
#include "launcher/overlay/children.h"
#include "launcher/overlay/reductions.h"
#include "launcher/spec/failure.h"
#include "launcher/spec/plan.h"
#include "launcher/step/console.h"
#include "launcher/step/dynamic_process_server.h"
#include "launcher/step/exit_tracker.h"
#include "launcher/step/hang_detector.h"
#include "launcher/step/input_source.h"
#include "launcher/step/inspect_server.h"
#include "launcher/step/state_machine.h"
#include "launcher/step/step_logger.h"

namespace ramify::step {
namespace {

// Those that the caller ignores, as nohup does SIGHUP, are left alone. SIGINT is taken even so,
// since it is ignored in every command that a script puts in the background, and scripts still use
// it to end them.
std::vector<int> signals_to_handle(const os::ProcessAttributes& attributes) {
  std::vector<int> signals{SIGINT, SIGTERM, SIGCONT, SIGUSR1, SIGUSR2};
  for (const int signal : {SIGHUP, SIGQUIT, SIGTSTP}) {
    if (!attributes.ignores(signal)) signals.push_back(signal);
  }
  return signals;
}

// Connects the tree, the standard streams, signals and the clock to the step's Life.
class Launcher {
 public:
  Launcher(EventLoop& loop, const spec::StepSpec& request, const spec::Placement& placement,
           const spec::InvocationContext& caller, Fd events_file);
  int run(proto::LaunchPlan plan);
  const pmi::World& first_world() const { return worlds_.first(); }
  void revoke(StepResult result);
  void forward(int signal);
  const StepResult& result() const { return result_; }
  void die_if_interrupted() const { signals_.die_if_interrupted(); }

 private:
  overlay::OverlayNode::Actions node_actions();
  StepStateMachine::Actions state_machine_actions();
  HangDetector::Actions hang_detector_actions();

  void broadcast(const proto::AgentCommand& command);
  void diagnose_timeout();
  void on_signal(int signal);
  void suspend();
  void on_world_added(const proto::LaunchPlan& plan);
  void on_tree_linked();
  void on_state(overlay::SubtreeState state);
  void on_report(const proto::AgentReport& report);
  StepResult result_of(const proto::Failure& failure) const;
  void on_failure(const proto::Failure& failure);
  void start_input();
  void finish(int status);
  void update();

  const spec::StepSpec& request_;
  Worlds worlds_;
  EventLoop& loop_;
  os::Signals signals_;
  overlay::OverlayNode node_;
  std::optional<overlay::Children> children_;
  std::optional<InspectServer> inspection_;
  Console console_;
  std::optional<InputSource> input_;
  StepLogger logger_;
  StepStateMachine state_machine_;
  HangDetector hang_detector_;
  ExitTracker exits_;
  DynamicProcessServer dynamic_processes_;

  Timer next_tick_{loop_};
  TimePoint tick_due_ = TimePoint::max();
  Timer suspension_{loop_};
  Timer exit_timer_{loop_};
  StepResult result_;
  std::optional<int> status_;
  bool all_done_ = false;
};

Launcher::Launcher(EventLoop& loop, const spec::StepSpec& request, const spec::Placement& placement,
                   const spec::InvocationContext& caller, Fd events_file)
    : request_(request),
      worlds_(spec::make_world(request, placement, caller)),
      loop_(loop),
      signals_(loop_, signals_to_handle(caller.attributes),
               [this](int signal) { on_signal(signal); }),
      node_(std::nullopt, {0, placement.layout.host_count()}, node_actions()),
      console_(loop_, request.style,
               {.progressed = [this] { update(); },
                .failed =
                    [this](StepResult result) {
                      state_machine_.fail(std::move(result), Clock::now());
                    }}),
      logger_(loop_, request, worlds_, std::move(events_file),
              {.print = [this](std::string_view message) { console_.print(message); },
               .events_lost =
                   [this](const StepResult& result) {
                     console_.print(result.message);
                     state_machine_.mark_failed();
                     if (status_ == 0) status_ = result.status;
                   }}),
      state_machine_(
          {request.timeout, request.grace, request.stacks_on_timeout ? stacks_timeout : Duration()},
          Clock::now(), state_machine_actions()),
      hang_detector_(worlds_.host_names(), Clock::now(), hang_detector_actions()),
      exits_(
          request.exit_policy,
          {.fail =
               [this](StepResult result) { state_machine_.fail(std::move(result), Clock::now()); },
           .print = [this](const std::string& message) { logger_.notice(message); }}),
      dynamic_processes_(
          loop_, node_, request, caller, worlds_,
          {.on_world_added = [this](const proto::LaunchPlan& plan) { on_world_added(plan); },
           .print = [this](const std::string& message) { logger_.notice(message); }}) {}

int Launcher::run(proto::LaunchPlan plan) {
  logger_.step_started(plan);
  inspection_.emplace(loop_, node_, plan, worlds_);
  children_.emplace(loop_, signals_, node_, tree::net::random_secret(), plan);
  proto::AgentCommand command;
  *command.mutable_plan() = std::move(plan);
  node_.broadcast(command);
  update();
  loop_.run();
  return *status_;
}

void Launcher::revoke(StepResult result) {
  state_machine_.fail(std::move(result), Clock::now());
  update();
}

overlay::OverlayNode::Actions Launcher::node_actions() {
  return {
      .on_command = [](const proto::AgentCommand&) {},
      .start_child = [this](tree::Neighbour id, Range subtree) { children_->start(id, subtree); },
      .cancel_child = [this](tree::Neighbour id) { children_->cancel(id); },
      .disconnect_child = [this](tree::Neighbour id) { children_->disconnect(id); },
      .set_deadline = [this](auto acked, auto time) { children_->set_deadline(acked, time); },
      .on_query_result = [this](std::string_view page) { inspection_->on_result(page); },
      .on_message = [this](HostId from,
                           const std::string& text) { dynamic_processes_.on_message(from, text); },
      .on_report = [this](const proto::AgentReport& report) { on_report(report); },
      .on_output =
          [this](tree::net::Stream stream, tree::net::CreditedMessage fragment) {
            console_.add(stream, std::move(fragment));
          },
      .on_state = [this](overlay::SubtreeState state) { on_state(state); },
      .on_subtree_advanced = [this] { dynamic_processes_.on_subtree_advanced(); },
  };
}

StepStateMachine::Actions Launcher::state_machine_actions() {
  return {
      .signal_ranks =
          [this](int signal) {
            hang_detector_.stop();
            exits_.stop();
            dynamic_processes_.stop();
            logger_.signal_sent(signal);
            proto::AgentCommand command;
            command.set_end_with_signal(signal);
            broadcast(command);
          },
      .diagnose_timeout = [this] { diagnose_timeout(); },
      .report_result =
          [this](const StepResult& result) {
            logger_.failure(result_ = result);
            InspectServer::on_step_failed(result);
          },
      .print = [this](const std::string& message) { logger_.notice(message); },
      .finish = [this](int status) { finish(status); },
      .hosts_before =
          [this](overlay::SubtreeState state) {
            return overlay::fold_hosts(node_.hosts_before(state), worlds_.host_names());
          },
      .reader_is_behind = [this] { return !console_.is_idle(); },
  };
}

HangDetector::Actions Launcher::hang_detector_actions() {
  HangDetector::Actions actions{
      .broadcast = [this](const proto::AgentCommand& command) { broadcast(command); },
      .print = [this](const std::string& message) { logger_.notice(message); }};
  if (Console::is_terminal()) {
    actions.show_progress = [this](const std::string& line) { console_.show_progress(line); };
  }
  return actions;
}

// Later, since an order may have results at once, which its giver must not hear of in mid-decision.
void Launcher::broadcast(const proto::AgentCommand& command) {
  loop_.post([this, command] { node_.broadcast(command); });
}

void Launcher::diagnose_timeout() {
  const auto query_status = [this] {
    hang_detector_.query_status([this](const proto::StatusReply& reply) {
      state_machine_.explain_timeout(hang_detector_.explain(reply), Clock::now());
    });
  };
  if (!request_.stacks_on_timeout) {
    query_status();
    return;
  }
  inspection_->gather_stacks([this, query_status](const std::string& stacks) {
    console_.print("the stacks at the timeout:\n" + stacks);
    query_status();
  });
}

void Launcher::on_signal(int signal) {
  logger_.signal_received(signal);
  if (signal == SIGTSTP) {
    suspend();
  } else if (signal == SIGCONT) {
    if (suspension_.pending()) forward(SIGCONT);
    suspension_.cancel();
  } else if (signal == SIGUSR1 || signal == SIGUSR2) {
    forward(signal);
  } else {
    state_machine_.interrupt(signal, Clock::now());
  }
  update();
}

void Launcher::forward(int signal) {
  logger_.signal_sent(signal);
  proto::AgentCommand command;
  command.set_forward_signal(signal);
  broadcast(command);
}

// A stopped launcher sends nothing, so it first waits to hear that the order has arrived.
void Launcher::suspend() {
  const auto stop = [this] {
    suspension_.cancel();
    raise(SIGSTOP);
    forward(SIGCONT);
  };
  forward(SIGSTOP);
  suspension_.after(std::chrono::seconds(2), stop);
  hang_detector_.query_status([this, stop](const proto::StatusReply&) {
    if (suspension_.pending()) stop();
  });
}

void Launcher::on_world_added(const proto::LaunchPlan& plan) {
  children_->set_plan(plan);
  hang_detector_.on_world_added();
  logger_.spawned(plan);
}

// At the start, and after each spawn.
void Launcher::on_tree_linked() {
  proto::AgentCommand command;
  command.mutable_tree_complete();
  node_.broadcast(command);
  hang_detector_.on_tree_linked();
  if (worlds_.count() > 1) {
    loop_.post([this] { dynamic_processes_.on_tree_linked(); });
    return;
  }
  logger_.tree_linked();
  inspection_->on_tree_linked();
  if (request_.input != spec::StepSpec::Input::no_rank) start_input();
}

void Launcher::on_state(overlay::SubtreeState state) {
  switch (state) {
    case overlay::SubtreeState::linked: on_tree_linked(); break;
    case overlay::SubtreeState::ranks_ended:
      hang_detector_.stop();
      dynamic_processes_.stop();
      state_machine_.on_ranks_ended(Clock::now());
      exits_.finish();
      break;
    case overlay::SubtreeState::clean: state_machine_.on_hosts_clean(); break;
    case overlay::SubtreeState::output_ended: console_.end(tree::net::Stream::output); break;
    case overlay::SubtreeState::errors_ended: console_.end(tree::net::Stream::errors); break;
  }
  if (console_.errors_ended()) state_machine_.errors_ended();
  update();
}

void Launcher::on_report(const proto::AgentReport& report) {
  if (report.has_failure()) {
    on_failure(report.failure());
  } else if (report.has_loss_details()) {
    state_machine_.explain_loss(result_of(report.loss_details()));
  } else if (report.has_slow_fence()) {
    hang_detector_.on_slow_fence(report.slow_fence(), Clock::now());
  } else if (report.has_status_reply()) {
    hang_detector_.on_reply(report.status_reply(), Clock::now());
  } else {
    if (report.warning().fails_step()) state_machine_.mark_failed();
    logger_.on_report(report);
  }
  update();
}

StepResult Launcher::result_of(const proto::Failure& failure) const {
  return spec::describe_failure(failure, worlds_.host_names().at(failure.host()),
                                worlds_.describe(Rank{failure.rank()}));
}

void Launcher::on_failure(const proto::Failure& failure) {
  StepResult result = result_of(failure);
  if (failure.severity() > 0) {
    exits_.on_exit(std::move(result), failure.severity(), Clock::now());
    return;
  }
  if (failure.has_left_fence_waiting()) exits_.finish();  // It knows how that rank ended.
  state_machine_.fail(std::move(result), Clock::now());
}

void Launcher::start_input() {
  input_.emplace(
      loop_,
      InputSource::Events{
          .read = [this](tree::net::CreditedMessage block) { node_.send_input(std::move(block)); },
          .failed =
              [this](int error) {
                state_machine_.fail(read_failure(error), Clock::now());
                update();
              }});
}

void Launcher::finish(int status) {
  static constexpr Duration last_output_timeout{500};
  status_ = status == result_.status ? exits_.status_for(result_) : status;
  logger_.usage(node_.usage());
  children_->disconnect_all([this] {
    logger_.step_ended(*status_, [this] {
      all_done_ = true;
      exit_timer_.after(console_.messages_written() ? Duration::zero() : last_output_timeout,
                        [this] { loop_.stop(); });
    });
  });
}

// After every event: tells Life what has become true, and keeps the timer set.
void Launcher::update() {
  if (console_.all_written()) state_machine_.on_output_written(Clock::now());
  if (all_done_ && console_.messages_written()) loop_.stop();

  const TimePoint due = std::min({state_machine_.deadline().value_or(TimePoint::max()),
                                  hang_detector_.deadline().value_or(TimePoint::max()),
                                  exits_.deadline().value_or(TimePoint::max())});
  if (std::exchange(tick_due_, due) == due) return;
  next_tick_.at(due, [this] {
    tick_due_ = TimePoint::max();
    state_machine_.tick(Clock::now());
    hang_detector_.tick(Clock::now());
    exits_.tick(Clock::now());
    update();
  });
}

}  // namespace

int launch(const spec::StepSpec& request, const spec::Placement& placement,
           const spec::InvocationContext& caller, AllocationHandle* allocation) {
  os::raise_descriptor_limit();
  auto events_file = request.events_path ? open_events_file(*request.events_path) : Fd();
  if (!events_file) return print_error(events_file.error());

  cgroup::Delegation delegation;
  if (request.needs_controllers()) delegation.begin();
  std::optional<EventLoop> own_loop;
  Launcher launcher(allocation ? allocation->loop() : own_loop.emplace(), request, placement,
                    caller, std::move(*events_file));
  if (allocation) {
    allocation->listen({.revoked = [&](StepResult result) { launcher.revoke(std::move(result)); },
                        .signalled = [&](int signal) { launcher.forward(signal); }});
  }
  const int status = launcher.run(spec::make_plan(request, launcher.first_world(), caller));
  delegation.end();
  StepResult result = launcher.result();
  result.status = status;
  if (allocation) allocation->on_step_ended(result);
  if (status == status::killed_by(SIGINT)) launcher.die_if_interrupted();
  return status_of(result, request.statuses);
}

}  // namespace ramify::step
