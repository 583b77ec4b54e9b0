#pragma once

#include "launcher/node/resource_map.h"

namespace ramify::node {

// The body of a keeper that supervises one numbered step after another, as its daemon commands. Its
// agent serves them all, until one changes it for good. The next step then gets a new agent.
int keep_agents(const ResourceMap& resource_map);

}  // namespace ramify::node
