#pragma once

#include <csignal>

#include "base/event_loop.h"
#include "launcher/controller/controller.h"
#include "launcher/controller/startup.h"

// The controller's I/O shell. It connects the sockets, the signals and the clock to the Controller.
namespace ramify::controller {

inline constexpr int shutdown_signal = SIGUSR1;

// Calls `ready`, and serves until the cluster is down or a signal ends the controller.
void run_server(const ControllerConfig& config, Database& database, Controller::Setup setup,
                Fd listener, const Callback& ready);

}  // namespace ramify::controller
