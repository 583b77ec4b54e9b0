#pragma once

#include "launcher/client/state_directory.h"
#include "launcher/cmd/ramify/tables.h"
#include "launcher/spec/invocation_context.h"

// What 'ramify reload' and 'scontrol reconfigure' do.
namespace ramify::cmd::native {

// Moves the cluster to this executable, and to what its file now says. It prints the warnings, and
// the nodes that are not up. The request needs no executable.
Result<NodeSummary> reload_cluster(const client::StateDirectory& directory,
                                   proto::ReloadRequest request,
                                   const spec::InvocationContext& caller);

}  // namespace ramify::cmd::native
