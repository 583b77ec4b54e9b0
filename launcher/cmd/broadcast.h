#pragma once

#include "launcher/client/state_directory.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd {

// A file that 'ramify bcast' or sbcast copies to every node.
struct Broadcast {
  std::string source;
  std::string target;
  std::string job;  // Empty for the whole cluster.
  bool replaces = true;
};

Result<int> broadcast(const Broadcast& what, const client::StateDirectory& state,
                      const spec::InvocationContext& context);

}  // namespace ramify::cmd
