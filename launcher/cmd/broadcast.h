#pragma once

#include "launcher/resources/provider.h"

namespace ramify::cmd {

// A file that 'ramify bcast' or sbcast copies to every node.
struct Broadcast {
  std::string source;
  std::string target;
  bool replaces = true;
};

// The nodes are the hosts that `nodes` names, or else those of its job or its cluster.
Result<int> broadcast(const Broadcast& what, spec::Resources nodes,
                      const spec::InvocationContext& context);

}  // namespace ramify::cmd
