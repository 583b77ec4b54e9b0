#pragma once

// The options that 'ramify run' and 'ramify farm' share.

#include <optional>

#include "launcher/cmd/parser.h"
#include "launcher/spec/hostfile.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/spec/job_spec.h"

namespace ramify::cmd::native {

// Hosts come from -H, --hostfile and --virtual-hosts together.
class HostOptions {
 public:
  void declare(Parser& parser, spec::Resources& wanted);
  // Once all options have been read.
  Status apply(spec::Resources& wanted) const;

 private:
  spec::HostTable table_;
  std::optional<std::uint32_t> virtual_count_;
};

// --env and --chdir.
void declare_environment_options(Parser& parser, spec::Program& program,
                                 const spec::InvocationContext& context);
// Those for running as a step of a cluster's job.
void declare_enclosing_job_options(Parser& parser, spec::Resources& wanted,
                                   const spec::InvocationContext& context);
void declare_tree_options(Parser& parser, spec::Policy& policy);

}  // namespace ramify::cmd::native
