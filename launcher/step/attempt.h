#pragma once

#include <memory>
#include <optional>

#include "launcher/overlay/children.h"
#include "launcher/step/copy_sender.h"
#include "launcher/step/hang_watch.h"
#include "launcher/step/inspect_server.h"
#include "launcher/step/launcher.h"
#include "launcher/step/process_table.h"
#include "launcher/step/restart_planner.h"
#include "launcher/step/spawner.h"
#include "launcher/step/step_logger.h"
#include "launcher/step/step_root.h"
#include "pmi/name_service.h"

namespace ramify::step {

// One run of a step's ranks, with a tree and a namespace of its own. It is the I/O shell of a
// StepRoot, a Spawner and a NameService.
class Attempt final : public StepRoot::Shell {
 public:
  // What lasts for the whole step.
  struct Context {
    EventLoop& loop;
    os::Signals& signals;
    const spec::JobSpec& job_spec;
    const spec::InvocationContext& caller;
    AllocationHandle* handle;  // Unset if the step has no controller.
    Console& console;
    StepLogger& logger;
    std::string job_id;
    TimePoint step_start;
    std::optional<Duration> timeout;
    std::span<const proto::FileList> copied_files;
  };
  struct Events {
    Callback on_linked;
    std::function<void(const proto::AgentCommand&)> on_command;
    std::function<void(const std::string& host)> on_host_lost;
    Callback suspend;   // Stops this process, and returns when it is continued.
    Callback on_ended;  // The children have exited.
  };

  Attempt(const Context& context, const RestartPlanner& planner, Events events);

  void start();
  StepRoot& root() { return root_; }
  const ProcessTable& processes() const { return processes_; }
  // The hosts whose agents have got a signal to end.
  std::vector<std::string> signalled_hosts() const;
  std::optional<std::string> host_of(const StepResult& result) const;

 private:
  StepRoot::Options root_options();
  overlay::OverlayNode::Actions node_actions();
  Spawner::Actions spawner_actions();

  TimePoint now() const override { return Clock::now(); }
  void post(Callback task) override;
  void set_timer(TimePoint time) override;
  StepRoot::OutputState output_state() const override;
  void notice(const std::string& message, std::optional<EndReason> cause) override;
  void suspend() override;
  void log_report(const proto::AgentReport& report) override;
  void on_command(const proto::AgentCommand& command) override;
  void on_host_lost(HostId host) override;
  void on_state(overlay::SubtreeState state) override;
  void print_stacks(const Callback& done) override;
  void report_result(const StepResult& result) override;
  void finish() override;

  void on_tree_linked();
  void add_world(proto::LaunchPlan plan);
  void on_request(HostId from, std::string_view payload);
  void request_cpus(const CpuCounts& wanted);
  void report_slow_lookup(const proto::ProcessName& caller, const std::string& key);
  void check_requests_at(TimePoint time);
  void stop_requests();

  const Context& context_;
  const spec::JobSpec& job_spec_ = context_.job_spec;
  EventLoop& loop_ = context_.loop;
  Console& console_ = context_.console;
  StepLogger& logger_ = context_.logger;
  const RestartPlanner& planner_;
  Events events_;
  Worlds worlds_;
  ProcessTable processes_{worlds_};
  StepRoot root_;
  std::optional<overlay::Children> children_;
  std::optional<InspectServer> inspection_;
  std::optional<HangWatch> hang_watch_;
  std::optional<CopySender> copy_sender_;
  Spawner spawner_;
  pmi::NameService names_;
  std::optional<Timer> next_request_check_{loop_};  // Unset once the attempt is ending.
  Timer next_tick_{loop_};
  // The loop and the controller's callbacks may outlast the attempt, and check this first.
  std::shared_ptr<void> lifetime_ = std::make_shared<char>();
};

}  // namespace ramify::step
