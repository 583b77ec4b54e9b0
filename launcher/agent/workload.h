#pragma once

// What an agent runs on its host: the ranks of a step, or the tasks of a farm.

#include <cstddef>
#include <functional>
#include <memory>
#include <set>
#include <string_view>

#include "base/os/signals.h"
#include "launcher/agent/reporter.h"
#include "launcher/agent/step_sandbox.h"

namespace ramify::agent {

class Workload {
 public:
  struct Context {
    const StepSandbox& sandbox;
    std::size_t children;  // The agent's children in the tree.
    // The processes, such as ssh, that launch those children. They are no part of the step.
    std::function<std::set<pid_t>()> launch_pids;
  };

  virtual ~Workload() = default;

  virtual void on_command(const proto::AgentCommand& command) = 0;
  // Starts nothing more, and signals what runs.
  virtual void end(int signal) = 0;
  // The agent has reported that it got a signal to end.
  virtual void expect_end() = 0;
  virtual void on_message(HostId from, std::string_view message) = 0;
  virtual void on_input(const tree::net::CreditedMessage& /*block*/) {}
  virtual void on_copy_block(const tree::net::CreditedMessage& /*block*/) {}
  virtual void on_query_result(std::string_view /*page*/) {}
};

// A farm's workload starts agents itself, so it lies above this folder. main() sets this.
inline std::unique_ptr<Workload> (*make_farm_workload)(EventLoop&, os::Signals&, const HostPlan&,
                                                       Reporter&, Workload::Context) = nullptr;

}  // namespace ramify::agent
