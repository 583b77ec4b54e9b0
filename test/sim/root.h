#pragma once

#include "launcher/step/state_machine.h"
#include "test/sim/member.h"

namespace ramify::sim {

// The launcher, with the product's Life and a simulated reader of its output.
class Root final : public Member {
 public:
  explicit Root(Simulation& simulation);

  static std::string name_of(std::uint32_t host) { return fmt::format("<host {}>", host); }

  std::optional<int> status() const { return status_; }
  const std::optional<StepResult>& result() const { return result_; }
  const std::string& notices() const { return notices_; }
  std::size_t bytes_read() const { return bytes_read_; }
  Nanos end() const { return end_; }

 private:
  static overlay::OverlayNode::Actions branch_actions(Root& root);
  step::StepStateMachine::Actions life_actions();
  TimePoint time() const { return simulation().queue.time(); }
  void reached(overlay::SubtreeState state);
  void take_report(const proto::AgentReport& report);
  void read_output();
  void review();

  step::StepStateMachine life_;
  std::optional<TimePoint> tick_due_;
  std::deque<tree::net::CreditedMessage> unread_;
  std::set<overlay::SubtreeState> reached_;

  std::optional<int> status_;
  std::optional<StepResult> result_;
  std::string notices_;
  std::size_t bytes_read_ = 0;
  Nanos end_{};
};

}  // namespace ramify::sim
