#pragma once

#include "launcher/client/state_directory.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd {

struct Broadcast {
  std::string source;
  std::string target;
  std::string job;  // Empty for the whole cluster.
  bool replaces = true;
};

Result<int> broadcast(const Broadcast& what, const client::StateDirectory& state,
                      const spec::InvocationContext& caller);

}  // namespace ramify::cmd
