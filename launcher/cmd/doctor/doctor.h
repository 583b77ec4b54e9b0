#pragma once

#include "launcher/cmd/doctor/checks.h"
#include "launcher/cmd/doctor/command_builder.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd::doctor {

// The I/O shell around the checks. It makes their test runs as subprocesses, prints the report and
// returns the exit status. If `program` is empty, it builds an MPI hello with `compiler`.
int run_doctor(DoctorConfig config, const Command& program, const Command& compiler, bool as_json,
               const spec::InvocationContext& caller);

}  // namespace ramify::cmd::doctor
