#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/farm/task.h"
#include "launcher/overlay/children.h"

namespace ramify::farm {

// The launcher's end of a farm's overlay. It starts the agents, sends them orders in batches, and
// sorts what comes back.
class FarmTree {
 public:
  struct Events {
    std::function<void(HostId)> on_host_starting;
    std::function<void(HostId)> on_host_lost;
    std::function<void(const proto::FarmReport&)> on_report;
    std::function<void(std::string message)> print;
  };

  FarmTree(EventLoop& loop, os::Signals& signals, proto::LaunchPlan plan, Events events);

  // Starts the agents, unless they have been started.
  void start();
  void start_attempt(const Attempt& attempt);
  void kill_attempt(const Attempt& attempt);
  void forward_signal(int signal);
  // Has the agents end their tasks, and report them.
  void interrupt_tasks();
  // Kills whatever is left. `done` runs when the hosts are clean, or have been given up on.
  void shut_down(Callback done);

  std::string fold(const HostSet& hosts) const;

 private:
  overlay::OverlayNode::Actions node_actions();
  void on_agent_report(const proto::AgentReport& report);
  void on_failure(const proto::Failure& failure, bool is_explained);
  void on_farm_report(std::string_view message);
  proto::FarmOrder& order_for(HostId host);
  void send_orders();
  void end_with(int signal);
  void disconnect();

  proto::LaunchPlan plan_;
  Events events_;
  std::vector<std::string> host_names_;
  overlay::OverlayNode node_;
  overlay::Children children_;
  std::map<HostId, proto::FarmEndpoint> endpoints_;
  std::map<HostId, proto::FarmOrder> orders_;
  Timer next_send_;
  Timer clean_timer_;
  bool has_started_ = false;
  bool is_interrupted_ = false;
  Callback done_;  // Set while the hosts are being cleaned.
};

}  // namespace ramify::farm
