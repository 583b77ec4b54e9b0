#pragma once

#include <map>

#include "launcher/spec/invocation_context.h"
#include "launcher/spec/job_spec.h"
#include "pmi/modex_policy.h"
#include "tree/net/fabric.h"

// How a step's hosts are linked and its PMIx data is served. Where no option has chosen, a variable
// does, since srun and mpirun have no options for these.

namespace ramify::spec {

std::map<std::string, Transport> transport_names();
std::map<std::string, pmi::ModexPolicy> pmix_data_names();

Result<Transport> transport_of(const JobSpec& spec, const InvocationContext& context);
Result<pmi::ModexPolicy> pmix_data_of(const JobSpec& spec, const InvocationContext& context);
tree::net::FabricSettings fabric_settings_of(const InvocationContext& context);

// Checks both variables, and that the transport can be had here.
Status check_transport(const JobSpec& spec, const InvocationContext& context);

}  // namespace ramify::spec
