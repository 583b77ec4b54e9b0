#pragma once

#include <span>
#include <string>

#include "base/error.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/spec/job_spec.h"

namespace ramify::cmd::native {

// What the command line of 'ramify run' asks for.
struct RunOptions {
  spec::JobSpec spec;
  std::string ssh_arguments;
  std::string help;  // If set, help was asked for and there is no spec.
};

// `arguments` are the words after "ramify run".
Result<RunOptions> parse_run_options(std::span<const std::string> arguments,
                                     const spec::InvocationContext& context);

}  // namespace ramify::cmd::native
