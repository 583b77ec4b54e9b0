#pragma once

namespace ramify::node {

// "ramify node", which a controller or another daemon runs. It forks the node daemon, which first
// ends whatever an earlier one has left, and returns once that has registered with the controller.
int run_node_daemon();

}  // namespace ramify::node
