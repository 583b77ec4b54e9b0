#pragma once

#include "launcher/cmd/doctor/checks.h"
#include "launcher/spec/allocation.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd::doctor {

struct HostOptions {
  std::vector<spec::Node> named;
  std::optional<std::string> config_file;
  std::optional<std::string> state;
  bool are_virtual = false;
  std::optional<std::uint32_t> slots;  // For every host.
};

// Looks where 'ramify run' would, and takes every host that it finds there. Fills in only what
// concerns hosts.
Result<DoctorConfig> find_targets(const HostOptions& options,
                                  const spec::InvocationContext& caller);

}  // namespace ramify::cmd::doctor
