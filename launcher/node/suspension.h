#pragma once

#include <functional>
#include <vector>

#include "base/event_loop.h"
#include "cgroup/process_table.h"

namespace ramify::node {

// Keeps a job's processes on this node stopped for as long as it lives. Ramify's own, such as an
// srun in the script, run on: their peers would otherwise take them for lost.
class Suspension {
 public:
  using FindProcesses = std::function<std::vector<cgroup::Process>()>;

  Suspension(EventLoop& loop, FindProcesses find_processes);
  Suspension(const Suspension&) = delete;
  Suspension& operator=(const Suspension&) = delete;
  ~Suspension();

 private:
  void stop_all();
  std::vector<cgroup::Process> users_processes() const;

  FindProcesses find_processes_;
  Timer next_round_;
};

}  // namespace ramify::node
