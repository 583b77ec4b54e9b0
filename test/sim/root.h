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
  // These are for a tree that heals.
  const RankSet& dead_ranks() const { return root_.deaths().dead_ranks(); }
  const std::set<std::uint32_t>& lost_hosts() const { return lost_hosts_; }
  std::size_t bytes_from(std::uint32_t host) { return bytes_by_host_[host]; }

 private:
  TimePoint now() const override { return simulation().queue.time(); }
  void post(std::function<void()> task) override { after({}, std::move(task)); }
  void set_timer(TimePoint time) override;
  step::StepRoot::OutputState output_state() const override;
  void notice(const std::string& message, std::optional<EndReason> /*cause*/) override {
    last_notice_ = message;
  }
  void on_host_lost(HostId host) override;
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
  std::map<std::uint32_t, std::size_t> bytes_by_host_;
  std::set<std::uint32_t> lost_hosts_;
  Nanos end_{};
};

}  // namespace ramify::sim
