#pragma once

#include <optional>
#include <set>
#include <string>

#include "launcher/agent/workload.h"
#include "launcher/overlay/launch_listener.h"

namespace ramify::agent {

// The workload of a standby agent, which outlasts the attempts of a step. It starts each attempt's
// agent on this host as a node daemon would, so a restart needs no login.
class Standby final : public Workload {
 public:
  // `address` is where the parent has reached this host. Without one, nobody else could either.
  Standby(EventLoop& loop, os::Signals& signals, const HostPlan& plan,
          overlay::OverlayNode& overlay, const std::optional<std::string>& address);

  void on_command(const proto::AgentCommand& command) override;
  void end(int signal) override;
  void expect_end() override {}
  void on_message(HostId /*from*/, std::string_view /*message*/) override {}

 private:
  Status on_request(const proto::LaunchRequest& request, const Fd& connection);
  void report_if_clean();

  os::Signals& signals_;
  overlay::OverlayNode& overlay_;
  std::optional<overlay::LaunchListener> listener_;
  std::set<std::uint64_t> seen_;
  std::set<pid_t> keepers_;
  bool is_ending_ = false;
};

}  // namespace ramify::agent
