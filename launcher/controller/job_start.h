#pragma once

#include "launcher/controller/records.h"
#include "launcher/spec/file_pattern.h"

// Prepares a batch job's script for its node, and says how a job ends at its deadline.
namespace ramify::controller {

// The values of %j and the like, in the names of a batch script's files.
spec::PatternFields pattern_fields_of(const proto::Job& job);

// Completes the start for the first node of a batch job, and expands the names of its files.
void add_script(proto::JobStart& start, const proto::Job& job, proto::BatchScript script);

// The result of a job that has reached its deadline.
JobResult timeout_result(const proto::Job& job);

}  // namespace ramify::controller
