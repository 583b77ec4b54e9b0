#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>

#include "base/event_loop.h"
#include "cgroup/spare_cgroup.h"
#include "launcher/agent/shared_usage.h"
#include "launcher/node/keeper.pb.h"

namespace ramify::node {

// A node daemon's hold on one of its keepers. Destroying it closes the channel, at which a keeper
// that has no step exits.
class Keeper {
 public:
  struct Events {
    Callback on_adopted;
    // Called once for each step, also if the keeper dies. It may destroy the Keeper.
    std::function<void(const proto::StepEnd&)> on_end;
  };

  // A keeper with no channel tells of its step's end by exiting.
  Keeper(EventLoop& loop, pid_t pid, Fd channel, const Fd& usage_file);

  pid_t pid() const { return pid_; }
  const agent::SharedUsage& usage() const { return usage_; }

  void watch(Events events) { events_ = std::move(events); }
  Status begin_step(const proto::KeeperCommand& command, const Fd& connection = {});
  void send_end_notice(std::string text);
  void signal(int number, int value = 0);
  // A signal may cross the end of its step, so a keeper that was ever sent one gets no other step.
  bool takes_another_step() const { return is_waiting_ && !was_signalled_; }

  void on_exit(int wait_status, const rusage& used);

  // The cgroup of the last job, with that of this keeper's batch step beneath it.
  std::optional<cgroup::SpareCgroup> spare_cgroup;

 private:
  void on_readable();
  // Returns the step's end, if that is among the reports that have arrived.
  std::optional<proto::StepEnd> read_reports();
  void end_step(const proto::StepEnd& end);

  pid_t pid_;
  bool has_channel_;
  std::optional<FdWatcher> channel_;  // Unset once the keeper has closed it.
  agent::SharedUsage usage_;
  Events events_;
  bool is_waiting_ = false;
  bool was_signalled_ = false;
};

}  // namespace ramify::node
