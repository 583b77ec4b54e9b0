#pragma once

namespace ramify::node {

// The node daemon: "ramify node", which a controller or another daemon runs. It forks the daemon,
// and returns once that has registered with the controller.
int run_node_daemon();

}  // namespace ramify::node
