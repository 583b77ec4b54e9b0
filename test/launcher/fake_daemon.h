#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/controller/responses.h"
#include "launcher/node/daemon_state_machine.h"

namespace ramify::controller {

// The product's state machine of a daemon, with jobs that start and end at once when told to.
struct FakeDaemon {
  explicit FakeDaemon(const std::string& node, std::string name = "first")
      : incarnation(std::move(name)), state(node, actions()) {}

  void end(std::uint32_t job, const JobResult& result) {
    if (!jobs.contains(job) || jobs[job].clean()) return;
    *jobs[job].mutable_result() = result;
    jobs[job].set_clean(true);
    state.on_job_status(jobs[job]);
  }

  std::string incarnation;
  node::DaemonStateMachine state;
  std::optional<ClientId> link;
  bool is_cut_off = false;  // Messages are lost, though the controller may not know it yet.
  std::deque<RpcRequest> outbox;
  std::map<std::uint32_t, proto::NodeJobStatus> jobs;
  std::vector<std::uint32_t> started_scripts;
  std::vector<int> script_signals;
  std::size_t offers = 0;

 private:
  node::DaemonStateMachine::Actions actions() {
    const auto add = [this](std::uint32_t job, std::uint32_t run) {
      jobs[job].set_job(job);
      jobs[job].set_restarts(run);
    };
    const auto start = [this](const proto::JobStart& command) {
      if (command.has_script()) started_scripts.push_back(command.job());
      state.on_job_status(jobs[command.job()]);
    };
    const auto send = [this](const RpcRequest& message) {
      if (message.has_offer_accepted()) ++offers;
      outbox.push_back(message);
    };
    return {.send = send,
            .add = add,
            .start = start,
            .set_deadline = [](const auto&) {},
            .signal_script = [this](auto, int signal) { script_signals.push_back(signal); },
            .end = [this](auto job, const auto& result) { end(job, result); },
            .remove = [this](auto job) { jobs.erase(job); },
            .exit = [] {}};
  }
};

}  // namespace ramify::controller
