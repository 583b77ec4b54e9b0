#pragma once

#include <map>
#include <set>

#include "base/os/signals.h"
#include "launcher/client/job_record.h"
#include "launcher/overlay/launch_method.h"

namespace ramify::node {

// Starts node daemons: by fork, through the remote shell, or as tasks of a resource manager.
class DaemonStarter {
 public:
  // A daemon's command exits once the daemon has registered, or has failed to.
  using Done = std::function<void(const proto::DaemonStartResult&)>;

  DaemonStarter(EventLoop& loop, os::Signals& signals, Done done)
      : loop_(loop), signals_(signals), done_(std::move(done)) {}

  void start(const proto::DaemonConfig& daemon);
  // A resource manager's command lasts as long as the daemon, so only this shows its success.
  void on_registered(const std::string& node);
  // Ends the commands of PBS, LSF or Grid Engine whose daemons have not registered.
  void cancel_tasks();
  std::set<pid_t> pids() const;

 private:
  struct Attempt {
    proto::DaemonConfig daemon;
    overlay::LaunchMethod method;
    Fd output;
    Timer timeout;
    std::string failure;
  };

  void try_method(const proto::DaemonConfig& daemon, overlay::LaunchMethod method);
  void await_answer(pid_t pid, std::ptrdiff_t marks_seen);
  void on_exit(pid_t pid, int wait_status);
  void report(const std::string& node, std::string error) const;

  EventLoop& loop_;
  os::Signals& signals_;
  Done done_;
  std::map<pid_t, Attempt> attempts_;
  std::optional<std::vector<std::string>> gpu_options_;  // For Slurm's srun, which is asked once.
};

}  // namespace ramify::node
