#pragma once

#include "base/event_loop.h"
#include "launcher/client/messages.pb.h"
#include "launcher/node/node_cgroup.h"

namespace ramify::node {

// The node daemon, which runs this node's part of jobs. If `ready` is set, it is called when the
// controller first answers, and the daemon fails if none does.
Status run_daemon(const proto::DaemonConfig& config, const NodeCgroup& node_cgroup, Callback ready);

}  // namespace ramify::node
