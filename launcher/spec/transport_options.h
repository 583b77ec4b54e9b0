#pragma once

#include <map>

#include "launcher/spec/invocation_context.h"
#include "launcher/spec/step_spec.h"
#include "tree/net/fabric.h"

// How a step's hosts are linked and its data is served. Variables choose too, since srun and mpirun
// have no options for that.

namespace ramify::spec {

const std::map<std::string, StepSpec::Transport>& transport_names();
const std::map<std::string, pmi::ModexPolicy>& pmix_data_names();

tree::net::FabricSettings fabric_settings_of(const InvocationContext& caller);

// Fills in what no option has set, and checks that it can be had here.
Status resolve_transport(StepSpec& request, const InvocationContext& caller);

}  // namespace ramify::spec
