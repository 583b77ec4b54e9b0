#pragma once

#include <map>
#include <set>

#include "base/os/signals.h"
#include "launcher/node/resource_map.h"

namespace ramify::node {

// All that one job has on this node: a keeper for each of its steps, and how it ends.
class NodeJob {
 public:
  struct Context {
    EventLoop& loop;
    os::Signals& signals;
    const ResourceMap& resource_map;
    std::string node;
    std::function<void(const proto::NodeJobStatus&)> changed;
    // What has outlived its keeper, and has not yet been given up on.
    std::function<std::vector<cgroup::Process>()> orphans;
    std::function<void(pid_t)> give_up_on;
  };

  NodeJob(const Context& context, std::uint32_t job, std::uint32_t run);

  void start(proto::JobStart start);
  Status start_agent(const proto::LaunchRequest& request, const Fd& connection);
  Status adopt(pid_t pid);
  // Zero for no limit.
  void set_time_left(Duration left);
  void signal_script(int signal) const;

  // SIGTERM, a grace period, SIGKILL. The first ending decides.
  void end(const proto::JobResult& ending);

  const proto::NodeJobStatus& record() const { return record_; }
  std::vector<pid_t> keepers() const;

 private:
  struct Keeper {
    std::string step;
    std::optional<FdWatcher> line;  // To those of "batch" and "extern".
    pid_t adopted = 0;
  };

  Result<pid_t> fork_keeper(std::string step, const Fd& stream, const std::function<int()>& body);
  Result<pid_t> fork_warden(std::string step, const std::function<int()>& body);
  void exited(pid_t pid, int wait_status);
  void read_step_result(const Keeper& keeper, int wait_status);
  void end_agents();
  void kill_all();
  void kill_orphans(TimePoint began);
  void check_memory(bool was_over);
  void note(std::string step, std::string text, bool spoils_node = false);
  void report();

  const Context& context_;
  proto::JobStart start_;
  proto::NodeJobStatus record_;
  std::map<pid_t, Keeper> keepers_;
  std::set<std::uint64_t> seen_requests_;
  Timer next_stage_;
  Timer next_sweep_;
  Timer next_weighing_;
};

}  // namespace ramify::node
