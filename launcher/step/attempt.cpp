#include "launcher/step/attempt.h"

#include <algorithm>

#include "base/text.h"
#include "launcher/agent/keeper.h"
#include "launcher/spec/plan.h"
#include "launcher/spec/torch.h"
#include "launcher/step/mpir.h"

namespace ramify::step {
namespace {

using overlay::OverlayNode;
using overlay::SubtreeState;

pmi::World first_world(const Attempt::Context& context, const RestartPlanner& planner) {
  pmi::World world = spec::make_world(planner.allocation(), planner.placement(), context.caller,
                                      context.job_spec.tasks.options.universe_size());
  if (planner.attempt() == 0) world.id = context.job_id;
  return world;
}

}  // namespace

Attempt::Attempt(const Context& context, const RestartPlanner& planner, Events events)
    : context_(context),
      planner_(planner),
      events_(std::move(events)),
      worlds_(first_world(context, planner)),
      root_(*this, worlds_, root_options(), node_actions(), Clock::now()),
      spawner_(job_spec_, planner.allocation(), context.caller, worlds_, spawner_actions()),
      names_(std::bind_front(&Attempt::report_slow_lookup, this)) {}

void Attempt::start() {
  proto::LaunchPlan plan =
      spec::make_plan(job_spec_, planner_.allocation(), worlds_.first(), context_.caller);
  plan.set_job_id(context_.job_id);
  plan.set_attempt(planner_.attempt());
  // The ranks' files must keep what explains the restart.
  for (proto::LaunchPlan::Program& program : *plan.mutable_programs()) {
    if (planner_.attempt() > 0 && program.options().has_wrapper())
      program.mutable_options()->mutable_wrapper()->set_appends(true);
  }
  if (job_spec_.tasks.prepares_torch)
    spec::add_torch_variables(plan, job_spec_, worlds_.first(), context_.caller);
  logger_.attempt_started(plan, planner_.placement(), worlds_);
  inspection_.emplace(loop_, root_.node(), plan, worlds_);
  children_.emplace(loop_, context_.signals, root_.node(), tree::net::random_secret(), plan);
  if (!mpir::is_being_debugged()) children_->fork_keepers(agent::run_keeper);
  if (!context_.copied_files.empty()) {
    const auto send = [this](const tree::net::CreditedMessage& block) {
      if (hang_watch_) hang_watch_->on_progress();
      root_.node().send_copy_block(block);
    };
    copy_sender_.emplace(
        loop_, job_spec_.tasks.options, context_.copied_files,
        CopySender::Actions{send, [this](const Error& error) { root_.fail(to_result(error)); },
                            root_options().show_progress});
  }
  root_.start(std::move(plan));
}

std::vector<std::string> Attempt::signalled_hosts() const {
  std::vector<std::string> names;
  for (const HostId host : root_.signalled_hosts().members())
    names.push_back(worlds_.host_names()[number(host)]);
  return names;
}

std::optional<std::string> Attempt::host_of(const StepResult& result) const {
  if (!result.host) return std::nullopt;
  return worlds_.host_names().at(number(*result.host));
}

StepRoot::Options Attempt::root_options() {
  StepRoot::Options options{{context_.timeout, job_spec_.policy.grace}, job_spec_.policy.exit};
  options.forwarded_signals = job_spec_.policy.forwarded_signals;
  options.option_names = job_spec_.io.option_names;
  options.survives = job_spec_.tasks.options.survives();
  options.heals = spec::heals(job_spec_);
  options.step_start = context_.step_start;
  if (job_spec_.policy.stacks_on_timeout) options.limits.extra_diagnosis_time = stacks_timeout;
  if (Console::is_terminal())
    options.show_progress = std::bind_front(&Console::show_progress, &console_);
  return options;
}

OverlayNode::Actions Attempt::node_actions() {
  OverlayNode::Actions actions = overlay::actions_for([this]() -> auto& { return *children_; });
  actions.on_query_result = [this](std::string_view result) { inspection_->on_result(result); };
  actions.on_message = std::bind_front(&Attempt::on_request, this);
  actions.on_output = [this](tree::net::Stream stream, tree::net::CreditedMessage fragment) {
    if (hang_watch_) hang_watch_->on_progress();
    console_.add(stream, std::move(fragment));
  };
  actions.on_subtree_advanced = [this] { check_requests_at(now()); };
  return actions;
}

Spawner::Actions Attempt::spawner_actions() {
  return {.add_world = std::bind_front(&Attempt::add_world, this),
          .remove_world = std::bind_front(&OverlayNode::remove_world, &root_.node()),
          .hosts_before = std::bind_front(&OverlayNode::hosts_before, &root_.node()),
          .request_cpus = std::bind_front(&Attempt::request_cpus, this),
          .dead_ranks = [this] { return root_.deaths().dead_ranks(); },
          .lost_hosts = [this] { return root_.deaths().lost_hosts(); }};
}

void Attempt::post(Callback task) {
  loop_.post([lifetime = std::weak_ptr(lifetime_), task = std::move(task)] {
    if (!lifetime.expired()) task();
  });
}

void Attempt::set_timer(TimePoint time) {
  next_tick_.at(time, [this] { root_.tick(); });
}

StepRoot::OutputState Attempt::output_state() const {
  return {console_.is_idle(), console_.errors_ended(), console_.streams_ended()};
}

void Attempt::notice(const std::string& message, std::optional<EndReason> cause) {
  logger_.notice(message, cause ? std::optional(name_of(*cause)) : std::nullopt);
}

void Attempt::suspend() {
  events_.suspend();
  if (hang_watch_) hang_watch_->on_progress();
}

void Attempt::log_report(const proto::AgentReport& report) {
  logger_.on_report(report);
  if (report.has_needs_copy() && copy_sender_) copy_sender_->on_needed(report.needs_copy());
  if (!report.has_process()) return;
  processes_.add(report.process());
  if (job_spec_.io.lists_processes && !report.process().has_wait_status())
    console_.print_to_output(processes_.describe(Rank{report.process().rank()}));
}

void Attempt::on_command(const proto::AgentCommand& command) {
  events_.on_command(command);
  if (command.has_forward_signal()) logger_.events().signal_sent(now(), command.forward_signal());
  if (!command.has_end_with_signal()) return;
  logger_.events().signal_sent(now(), command.end_with_signal());
  stop_requests();
}

void Attempt::on_host_lost(HostId host) {
  events_.on_host_lost(worlds_.host_names()[number(host)]);
}

void Attempt::on_state(SubtreeState state) {
  switch (state) {
    case SubtreeState::linked: on_tree_linked(); break;
    case SubtreeState::ranks_ended: stop_requests(); break;
    case SubtreeState::clean: break;
    case SubtreeState::output_ended: console_.end(tree::net::Stream::output); break;
    case SubtreeState::errors_ended: console_.end(tree::net::Stream::errors); break;
  }
}

void Attempt::print_stacks(const Callback& done) {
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

void Attempt::report_result(const StepResult& result) {
  logger_.failure(result, host_of(result));
  if (result.rank && mpir::is_being_debugged()) mpir::announce_abort(result.message);
}

// The next attempt must not use a host on which this one's processes may be left.
void Attempt::finish() {
  for (const HostId host : root_.node().hosts_before(SubtreeState::clean).members())
    on_host_lost(host);
  logger_.usage(root_.node().usage());
  children_->disconnect_all(events_.on_ended);
}

void Attempt::on_tree_linked() {
  if (copy_sender_) copy_sender_->start();
  if (worlds_.count() > 1) {
    post([this] {
      spawner_.on_tree_linked(now());
      check_requests_at(now());
    });
    return;
  }
  logger_.events().tree_linked(now());
  inspection_->on_tree_linked();
  if (job_spec_.policy.hang_timeout && next_request_check_) {
    hang_watch_.emplace(
        loop_, *inspection_, worlds_, *job_spec_.policy.hang_timeout,
        HangWatch::Actions{std::bind_front(&StepRoot::fail, &root_),
                           [this](const std::string& message) { logger_.notice(message); },
                           [this] { return !console_.is_idle(); }});
  }
  events_.on_linked();
}

void Attempt::add_world(proto::LaunchPlan plan) {
  plan.set_job_id(context_.job_id);
  plan.set_attempt(planner_.attempt());
  children_->add_world(plan);
  root_.on_world_added();
  logger_.spawned(plan);
  root_.node().add_world(plan);
}

// Serves the spawn, publish and lookup requests that agents forward.
void Attempt::on_request(HostId from, std::string_view payload) {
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
void Attempt::request_cpus(const CpuCounts& wanted) {
  const auto on_granted = [this, lifetime = std::weak_ptr(lifetime_)](const HeldResources& held) {
    if (lifetime.expired()) return;
    spawner_.on_granted(held, now());
    check_requests_at(now());
  };
  context_.handle ? context_.handle->grow_step(wanted, on_granted) : on_granted({});
}

void Attempt::report_slow_lookup(const proto::ProcessName& caller, const std::string& key) {
  const pmi::World& world = worlds_[worlds_.find(caller.name_space()).value_or(0)];
  logger_.notice(
      fmt::format("still waiting after {}: {} looks up a name that nobody has published, {}. "
                  "MPI_Comm_connect, accept and spawn wait so for the other side",
                  format_duration(pmi::NameService::slow_lookup_time),
                  worlds_.describe(world.in_step(Rank{caller.rank()})),
                  key.find(worlds_.first().name_space) == npos ? quote(key) : "a port's"));
}

// The check is always deferred, since it may call back into the OverlayNode.
void Attempt::check_requests_at(TimePoint time) {
  if (!next_request_check_ || time == TimePoint::max()) return;
  next_request_check_->at(time, [this] {
    spawner_.update(now());
    names_.tick(now());
    check_requests_at(std::min(spawner_.deadline().value_or(TimePoint::max()),
                               names_.deadline().value_or(TimePoint::max())));
  });
}

void Attempt::stop_requests() {
  spawner_.stop();
  if (copy_sender_) copy_sender_->stop();
  post([this] { hang_watch_.reset(); });  // It may be the caller.
  next_request_check_.reset();
}

}  // namespace ramify::step
