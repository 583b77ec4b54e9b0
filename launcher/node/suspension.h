#pragma once

#include <functional>
#include <vector>

#include "base/event_loop.h"
#include "cgroup/process_table.h"

namespace ramify::node {

// Stops a job's processes on this node for as long as it lives. Ramify's own, such as an
// srun in the script, run on: their peers would otherwise take them for lost.
class Suspension {
 public:
  using FindProcesses = std::function<std::vector<cgroup::Process>()>;

  Suspension(EventLoop& loop, FindProcesses find_processes);
  Suspension(const Suspension&) = delete;
  Suspension& operator=(const Suspension&) = delete;

  // A job that is ended does without this, since its steps continue their processes with SIGTERM. A
  // script that went on sooner could see its srun end, and exit before its trap had run.
  void continue_all() const;

 private:
  void stop_all();
  std::vector<cgroup::Process> users_processes() const;

  FindProcesses find_processes_;
  Timer next_round_;
};

}  // namespace ramify::node
