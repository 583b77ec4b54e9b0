#pragma once

#include <map>
#include <set>

#include "launcher/cluster/records.h"
#include "launcher/process/signals.h"
#include "launcher/step/starter.h"

namespace ramify::cluster {

// Starts node daemons, here or through the remote shell.
class Sower {
 public:
  // A daemon's command exits once the daemon has joined the cluster, or with why it cannot.
  using Done = std::function<void(const wire::Sown&)>;

  Sower(EventLoop& loop, Signals& signals, Done done)
      : loop_(loop), signals_(signals), done_(std::move(done)) {}

  void sow(const wire::Boot& boot);
  // A manager's command lasts as long as the daemon, so only this tells of success.
  void joined(const std::string& node);
  // Ends the commands of PBS, LSF or Grid Engine whose daemons have not joined.
  void cancel_tasks();
  std::set<pid_t> pids() const;

 private:
  struct Attempt {
    wire::Boot boot;
    Starter starter;
    Fd output;
    Timer patience;
    std::string failure;
  };

  void start(const wire::Boot& boot, Starter starter);
  void exited(pid_t pid, int wait_status);
  void report(const std::string& node, std::string error) const;

  EventLoop& loop_;
  Signals& signals_;
  Done done_;
  std::map<pid_t, Attempt> attempts_;
  std::optional<std::vector<std::string>> gpu_options_;  // For Slurm's srun, which is asked once.
};

}  // namespace ramify::cluster
