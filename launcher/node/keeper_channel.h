#pragma once

// The socket between a node daemon and a keeper, or between a keeper and its agent. A keeper has
// its end as standard input.

#include <optional>

#include "base/error.h"
#include "base/fd.h"
#include "cgroup/cgroup.h"
#include "launcher/node/keeper.pb.h"

namespace ramify::node {

SocketPair make_channel();

// A message may have any size, and the sender does not wait for the receiver.
Status send_on_channel(int channel, const google::protobuf::MessageLite& message,
                       const Fd& attached = {});

struct Receipt {
  enum Kind { message, nothing_yet, closed };
  Kind kind;
  Fd attached;
};
// It does not wait.
Receipt receive_from_channel(int channel, google::protobuf::MessageLite& message);

// Waits on standard input, as "ramify-idle", and returns the descriptor that came with the command.
// Returns nothing once the channel is closed. SIGTERM and its like end a process that waits here.
std::optional<Fd> await_command(proto::KeeperCommand& command);
// Tells the daemon, and returns whether the keeper is to wait for another command.
bool report_step_end(proto::StepEnd end);

void set_step_cgroup(proto::KeeperCommand& command, const std::optional<cgroup::Cgroup>& cgroup);
std::optional<cgroup::Cgroup> step_cgroup_of(const proto::KeeperCommand& command);

}  // namespace ramify::node
