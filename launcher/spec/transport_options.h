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

struct TransportOptions {
  Transport transport = Transport::tcp;
  pmi::ModexPolicy pmix_data = pmi::ModexPolicy::by_size;
  tree::net::FabricSettings
      fabric_settings;  // The caller's variables for libfabric, if it is used.
};
Result<TransportOptions> transport_options_of(const JobSpec& spec, Environment environment);

}  // namespace ramify::spec
