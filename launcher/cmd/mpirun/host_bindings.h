#pragma once

#include <span>

#include "launcher/cmd/mpirun/named_hosts.h"

// The bindings that belong to one program or to one host, rather than to the whole step.
namespace ramify::cmd::mpirun {

// `mappings` are by program. With `shares_cpus`, ranks that outnumber the CPUs are pinned all the
// same, as Hydra's are.
Status bind_ranks(const NamedHosts& hosts, std::span<const Mapping> mappings, bool shares_cpus,
                  spec::Tasks& tasks, std::span<spec::Node> nodes);

}  // namespace ramify::cmd::mpirun
