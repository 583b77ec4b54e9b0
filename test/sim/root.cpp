#include "test/sim/root.h"

#include "launcher/spec/failure.h"

namespace ramify::sim {
namespace {

constexpr std::size_t usual_environment = 4096;

StepResult judge_simulated(const proto::Failure& failure) {
  return spec::describe_failure(failure, Root::name_of(failure.host()),
                                fmt::format("rank {}", failure.rank()));
}

}  // namespace

Root::Root(Simulation& simulation)
    : Member(simulation, std::nullopt, {0, simulation.scenario.hosts}, branch_actions(*this)),
      life_({.grace = default_grace}, time(), life_actions()) {
  proto::AgentCommand command;
  command.mutable_plan()->mutable_tree()->set_fanout(simulation.scenario.fanout);
  command.mutable_plan()->add_environment(std::string(usual_environment, 'x'));
  node().broadcast(command);
}

overlay::OverlayNode::Actions Root::branch_actions(Root& root) {
  return {.on_command = [](const proto::AgentCommand&) {},
          .on_report = std::bind_front(&Root::take_report, &root),
          .on_output =
              [&root](tree::net::Stream, tree::net::CreditedMessage piece) {
                root.unread_.push_back(std::move(piece));
                if (root.unread_.size() == 1) root.read_output();
              },
          .on_state = std::bind_front(&Root::reached, &root)};
}

step::StepStateMachine::Actions Root::life_actions() {
  return {.signal_ranks =
              [this](int signal) {
                proto::AgentCommand command;
                command.set_end_with_signal(signal);
                after({}, [this, command] { node().broadcast(command); });
              },
          .report_result = [this](const StepResult& result) { result_ = result; },
          .print = [this](const std::string& message) { notices_ += message; },
          .finish =
              [this](int status) {
                status_ = status;
                end_ = simulation().queue.now();
                leave();
              },
          .hosts_before =
              [this](overlay::SubtreeState state) {
                std::string names;
                for (const HostId host : node().hosts_before(state).members())
                  names += name_of(number(host));
                return names;
              },
          .reader_is_behind = [this] { return !unread_.empty(); }};
}

void Root::reached(overlay::SubtreeState state) {
  require(reached_.insert(state).second, "milestone {} was reached twice", number(state));
  if (state == overlay::SubtreeState::linked) {
    proto::AgentCommand command;
    command.mutable_tree_complete();
    node().broadcast(command);
  }
  if (state == overlay::SubtreeState::ranks_ended) life_.on_ranks_ended(time());
  if (state == overlay::SubtreeState::clean) life_.on_hosts_clean();
  if (state == overlay::SubtreeState::errors_ended) life_.errors_ended();
  review();
}

void Root::take_report(const proto::AgentReport& report) {
  if (report.has_failure()) life_.fail(judge_simulated(report.failure()), time());
  if (report.has_loss_details()) life_.explain_loss(judge_simulated(report.loss_details()));
  review();
}

void Root::read_output() {
  const std::size_t size = unread_.front().bytes.size();
  const double seconds = static_cast<double>(size) / simulation().scenario.reader_bytes_per_second;
  after(Nanos(static_cast<std::int64_t>(seconds * 1e9)), [this, size] {
    bytes_read_ += size;
    unread_.pop_front();
    unread_.empty() ? review() : read_output();
  });
}

void Root::review() {
  if (unread_.empty() && reached_.contains(overlay::SubtreeState::output_ended) &&
      reached_.contains(overlay::SubtreeState::errors_ended))
    life_.on_output_written(time());
  const auto due = life_.deadline();
  if (std::exchange(tick_due_, due) == due || !due) return;
  after(*due - time(), [this] {
    life_.tick(time());
    review();
  });
}

}  // namespace ramify::sim
