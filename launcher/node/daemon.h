#pragma once

namespace ramify::node {

// "ramify node", which a controller or another daemon runs. It returns once the daemon that it
// leaves behind has joined the cluster.
int run_node_daemon();

}  // namespace ramify::node
