#pragma once

#include <deque>

#include "launcher/step/step_root.h"
#include "test/sim/member.h"

namespace ramify::sim {

// The launcher: a shell around the product's StepRoot, with a simulated reader of its output.
class Root final : public Member, private step::StepRoot::Shell {
 public:
  explicit Root(Simulation& simulation);

  // No list of hosts folds such names, so a message can be searched for one.
  static std::string host_name(std::uint32_t host) { return fmt::format("<host {}>", host); }

  overlay::OverlayNode& node() override { return root_.node(); }
  const StepResult& result() const { return root_.result(); }
  const std::string& last_notice() const { return last_notice_; }
  std::size_t bytes_read() const { return bytes_read_; }
  Nanos end() const { return end_; }

 private:
  TimePoint now() const override { return simulation().queue.time(); }
  void post(std::function<void()> task) override { after({}, std::move(task)); }
  void set_timer(TimePoint time) override;
  step::StepRoot::OutputState output_state() const override;
  void notice(const std::string& message) override { last_notice_ = message; }
  void report_result(const StepResult& /*result*/) override {}
  void finish() override;
  void on_state(overlay::SubtreeState state) override;

  void on_output(tree::net::Stream stream, tree::net::CreditedMessage fragment);
  void read_output();

  step::Worlds worlds_;
  step::StepRoot root_;
  SimulatedTimer next_tick_{*this};
  std::deque<tree::net::CreditedMessage> unread_;
  std::set<overlay::SubtreeState> reached_;
  std::string last_notice_;
  std::size_t bytes_read_ = 0;
  Nanos end_{};
};

}  // namespace ramify::sim
