#pragma once

#include <set>

#include "launcher/overlay/overlay_node.h"
#include "launcher/step/death_tracker.h"
#include "launcher/step/exit_tracker.h"
#include "launcher/step/hang_detector.h"
#include "launcher/step/state_machine.h"
#include "launcher/step/worlds.h"

namespace ramify::step {

// The root of a step's tree. It passes the agents' reports, signals and time to the step's state
// machines, and their commands to the tree. All I/O is left to a shell: the launcher, or the
// simulator.
class StepRoot {
 public:
  struct Options {
    StepStateMachine::Limits limits;
    spec::ExitPolicy exit_policy;
    std::function<void(std::string line)> show_progress;  // Unset if there is no terminal.
    spec::OptionNames option_names;
    std::set<int> forwarded_signals;
    bool survives = false;
    bool heals = false;
    std::optional<TimePoint> step_start;  // If it lies before this attempt's.
  };

  struct OutputState {
    bool is_idle;        // All that has arrived has been written.
    bool errors_ended;   // The file that takes standard error will get no more from the ranks.
    bool streams_ended;  // No rank will write to either stream.
  };

  class Shell {
   public:
    virtual ~Shell() = default;

    virtual TimePoint now() const = 0;
    // Runs the task after the current event.
    virtual void post(std::function<void()> task) = 0;
    // Asks for tick() at that time, in place of any earlier request.
    virtual void set_timer(TimePoint time) = 0;
    virtual OutputState output_state() const = 0;
    virtual void notice(const std::string& message, std::optional<EndReason> cause) = 0;
    virtual void report_result(const StepResult& result) = 0;
    // The step is over, and the children are to be disconnected.
    virtual void finish() = 0;

    virtual void on_state(overlay::SubtreeState state) = 0;
    virtual void on_command(const proto::AgentCommand& /*command*/) {}
    virtual void on_host_lost(HostId /*host*/) {}
    // Takes the reports that only inform.
    virtual void log_report(const proto::AgentReport& /*report*/) {}
    // The step has timed out. `done` runs when the ranks' stacks are printed, if they are wanted.
    virtual void print_stacks(const std::function<void()>& done) { done(); }
    // Stops this process, and returns when it is continued.
    virtual void suspend() {}
  };

  // `actions` needs no on_report or on_state.
  StepRoot(Shell& shell, const Worlds& worlds, const Options& options,
           overlay::OverlayNode::Actions actions, TimePoint now);

  overlay::OverlayNode& node() { return node_; }
  const DeathTracker& deaths() const { return deaths_; }
  // These two hold more than the first failure only in a tree that heals.
  const std::set<int>& exit_codes() const { return exit_codes_; }
  const HostSet& signalled_hosts() const { return signalled_hosts_; }
  // Complete once the shell has been told to finish.
  const StepResult& result() const { return result_; }

  void start(proto::LaunchPlan plan);
  void fail(StepResult result);
  void broadcast(const proto::AgentCommand& command);
  void forward_signal(int signal);
  void on_signal(int signal);
  void on_world_added() { hang_detector_.on_world_added(); }
  // The shell calls this whenever the state of the output may have changed.
  void update();
  void tick();

 private:
  overlay::OverlayNode::Actions node_actions(overlay::OverlayNode::Actions actions);
  StepStateMachine::Actions state_machine_actions();
  void on_state(overlay::SubtreeState state);
  void on_report(const proto::AgentReport& report);
  void on_failure(const proto::Failure& failure);
  void on_host_lost(const proto::Failure& loss);
  void announce_deaths(const proto::AgentCommand& command);
  void print(const std::string& message) { shell_.notice(message, std::nullopt); }
  void print_slow_fence(const std::string& message);
  StepResult result_of(const proto::Failure& failure) const;
  void suspend();
  void on_sigcont();

  Shell& shell_;
  const Worlds& worlds_;
  spec::OptionNames option_names_;
  std::set<int> forwarded_signals_;
  bool survives_;
  spec::ExitPolicy exit_policy_;
  overlay::OverlayNode node_;
  StepStateMachine state_machine_;
  HangDetector hang_detector_;
  ExitTracker exits_;
  DeathTracker deaths_;
  std::set<int> exit_codes_;
  HostSet signalled_hosts_;
  std::uint32_t master_port_ = 0;
  StepResult result_;
  std::optional<TimePoint> suspend_at_;
  bool expects_sigcont_ = false;  // The one that resumed this process has yet to be read.
  TimePoint tick_due_ = TimePoint::max();
};

}  // namespace ramify::step
