#pragma once

#include <map>
#include <set>

#include "cgroup/memory_limit.h"
#include "cgroup/process_set.h"
#include "launcher/node/job_accounting.h"
#include "launcher/node/job_state_machine.h"
#include "launcher/node/keeper_pool.h"
#include "launcher/node/resource_map.h"
#include "launcher/node/suspension.h"

namespace ramify::node {

// One job on this node: its cgroup, and a keeper and a child cgroup for each of its steps. This is
// the shell of JobStateMachine and JobAccounting. It never waits for another process.
class NodeJob {
 public:
  struct Context {
    EventLoop& loop;
    KeeperPool& keepers;
    const ResourceMap& resource_map;
    std::optional<cgroup::Cgroup> node_cgroup;
    std::string node;
    std::function<void(const proto::NodeJobStatus&)> on_status;
    // The daemon's descendants that have outlived their keepers, and have not been given up on.
    std::function<std::vector<cgroup::Process>()> orphans;
    std::function<void(pid_t)> give_up_on;
  };
  using OnAdopted = std::function<void(const Status&)>;

  NodeJob(const Context& context, std::uint32_t job, std::uint32_t run);
  ~NodeJob();

  void start(proto::JobStart start);
  Status start_agent(const proto::LaunchRequest& request, const Fd& connection);
  void adopt(pid_t pid, OnAdopted on_adopted);
  void set_deadline(const proto::NodeCommand::Deadline& deadline);
  void signal_script(int signal) const;
  void end(const proto::JobResult& result);
  // Takes a serialized Completion from a command that cannot reach the controller, and answers it.
  Status take_completion(std::string_view bytes, const Fd& connection);
  void on_reports_saved(const proto::NodeCommand& command);

  const proto::NodeJobStatus& status() const { return state_.status(); }
  const std::map<pid_t, NodeStep>& steps() const { return state_.steps(); }

 private:
  JobStateMachine::Actions actions();
  Status start_script();
  // Gives the job its cgroup and its limits. Returns whether that cgroup is the spare one.
  bool contain(std::optional<cgroup::SpareCgroup> spare);
  std::optional<cgroup::Cgroup> cgroup_of(pid_t keeper, const NodeStep& step) const;
  std::vector<cgroup::Process> processes_of(pid_t keeper, const NodeStep& step) const;
  std::vector<cgroup::Process> processes() const;
  Status begin_step(Keeper& keeper, NodeStep step, proto::KeeperCommand command,
                    const Fd& connection = {});
  void add_step(Keeper& keeper, NodeStep step);
  void on_step_end(pid_t keeper, const proto::StepEnd& end);
  void finish_adoption(pid_t keeper, bool is_adopted);
  void poll_usage();
  void release_step(pid_t pid, const NodeStep& step, const proto::StepEnd& end);
  bool leave_cgroup_to(Keeper& keeper, const NodeStep& step);
  void on_memory_sample(std::optional<cgroup::OutOfMemory> excess);
  void check_oom_kills();
  void check_new_oom_kills();
  void kill_orphans(cgroup::KillSchedule schedule);
  void update();
  void report();

  const Context& context_;
  proto::JobStart start_;
  JobStateMachine state_;
  JobAccounting accounting_;
  std::map<pid_t, Keeper*> keepers_;
  std::map<pid_t, std::function<void(bool is_adopted)>> adoptions_;  // Under way, by keeper.
  std::optional<cgroup::Cgroup> cgroup_;
  std::optional<cgroup::MemoryLimit> memory_limit_;
  std::vector<cgroup::Cgroup> orphaned_cgroups_;  // Of steps whose keepers are gone.
  std::set<std::uint64_t> seen_requests_;
  std::string oom_count_;  // The kernel's, when it was last read.
  Timer deadline_{context_.loop};
  Timer next_poll_{context_.loop};
  Timer next_kill_{context_.loop};
  std::optional<Suspension> suspension_;
};

}  // namespace ramify::node
