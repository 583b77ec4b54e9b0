#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "base/duration.h"
#include "cgroup/cgroup.h"
#include "launcher/client/job_result.h"

namespace ramify::node {

// A step's share of this node, which one keeper supervises.
struct NodeStep {
  std::string name;  // "batch", "extern" or a number.
  std::optional<pid_t> adopted;
  bool has_oom_kill = false;

  bool has_agent() const { return name != "batch" && name != "extern"; }
};

// Decides how a job ends on one node, and keeps the status that the controller is sent. It does no
// I/O and reads no clock: NodeJob is its shell.
class JobStateMachine {
 public:
  struct Actions {
    std::function<void(pid_t keeper, const NodeStep&)> terminate, kill, abandon;
    std::function<void()> kill_orphans;  // It is answered by on_orphans_gone().
  };

  JobStateMachine(std::uint32_t job, std::uint32_t run, std::string node, Actions actions);

  void on_step_started(pid_t keeper, NodeStep step) { steps_.emplace(keeper, std::move(step)); }
  void on_step_exited(pid_t keeper, bool may_have_orphans);
  void on_orphans_gone();
  // The kernel has killed a process of the step for lack of memory. Repeated calls are ignored.
  void on_oom_kill(pid_t keeper, const cgroup::OutOfMemory& oom, std::uint64_t job_limit,
                   TimePoint now);
  void on_out_of_memory(const std::string& step, const cgroup::OutOfMemory& oom, TimePoint now);
  void set_time_left(Duration left, TimePoint now);         // Zero is no limit.
  void end(const proto::JobResult& result, TimePoint now);  // The first result decides.
  void on_deadline(TimePoint now);
  void log_event(std::string step, std::string text, bool drains_node = false);

  std::optional<TimePoint> deadline() const { return status_.clean() ? std::nullopt : deadline_; }
  const std::map<pid_t, NodeStep>& steps() const { return steps_; }  // By keeper.
  const proto::NodeJobStatus& status() const { return status_; }
  // Whether the status has changed since the last call.
  bool take_change() { return std::exchange(has_changed_, false); }

 private:
  // Each phase but the last ends at deadline(). The job is clean, in any phase after the first, as
  // soon as no keeper and no orphan is left.
  enum class Phase {
    running,
    ending,       // The batch and extern steps have got SIGTERM.
    terminating,  // So have the agents.
    killing,      // Every step has got SIGKILL.
    abandoned,    // Keepers that are still there count as orphans.
  };

  void update_clean();

  std::string node_;
  Actions actions_;
  proto::NodeJobStatus status_;
  Phase phase_ = Phase::running;
  std::optional<TimePoint> deadline_;
  std::map<pid_t, NodeStep> steps_;
  bool has_orphans_ = false;
  bool has_changed_ = true;
};

}  // namespace ramify::node
