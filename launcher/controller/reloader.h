#pragma once

#include <functional>
#include <string>

#include "base/os/signals.h"
#include "launcher/controller/startup.h"
#include "launcher/controller/state_lock.h"

namespace ramify::controller {

// The I/O of a reload. It has the new executable check the setup, and then executes it in place of
// this process. The pid, the locks and the listening socket stay, so no connection is refused.
class Reloader {
 public:
  using Done = std::function<void(proto::ReloadResult)>;

  Reloader(EventLoop& loop, os::Signals& signals, const ControllerConfig& config, Done done)
      : signals_(signals), config_(config), done_(std::move(done)), timer_(loop) {}

  // Calls `done` later.
  void check(const proto::ReloadRequest& request);
  // Moves to the setup that was last checked. If it returns, it calls `done` later with the error.
  void replace(const proto::ControllerEndpoint& endpoint, const StateLock& lock, int listener,
               proto::ReloadState state);

 private:
  void abandon_checker();
  void on_checker_exit(int wait_status);
  void fail_soon(const std::string& error);

  os::Signals& signals_;
  const ControllerConfig& config_;
  Done done_;
  Timer timer_;
  proto::ReloadCheck check_;
  Fd output_;
  Fd errors_;
  pid_t checker_ = 0;
};

// Executes `executable` as the controller. It returns only if that fails.
Error execute_controller(const std::string& executable, const proto::Handover& handover,
                         const std::vector<std::string>& environment);

// 'ramify check-reload'.
int run_reload_check();

}  // namespace ramify::controller
