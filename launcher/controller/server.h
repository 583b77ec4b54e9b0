#pragma once

#include <array>
#include <csignal>

#include "base/event_loop.h"
#include "launcher/controller/controller.h"
#include "launcher/controller/startup.h"
#include "launcher/controller/state_lock.h"

// The controller's I/O shell. It connects the sockets, the signals and the clock to the Controller.
namespace ramify::controller {

inline constexpr int shutdown_signal = SIGUSR1;
inline constexpr std::array controller_signals{SIGTERM, SIGINT, SIGHUP, shutdown_signal};

// What the process has made ready for the server.
struct ServerContext {
  const ControllerConfig& config;
  StateLock& lock;
  Database& database;
  Fd listener;
};

// Calls `ready`, and serves until the cluster is down or a signal ends the controller.
void run_server(ServerContext context, Controller::Setup setup, const Callback& ready);

}  // namespace ramify::controller
