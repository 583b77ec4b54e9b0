#pragma once

#include "launcher/controller/records.h"
#include "launcher/spec/file_pattern.h"

// Builds the message that starts a job on one of its nodes.
namespace ramify::controller {

// The values of %j and the like, in the names of a batch script's files.
spec::PatternFields pattern_fields_of(const proto::Job& job);

// Returns 0 if the job has no deadline.
std::uint64_t milliseconds_left(const proto::Job& job, Time now);
proto::JobStart make_job_start(const proto::Job& job, int node_index, Time now);

// Completes the start for the first node of a batch job, and expands the names of its files.
void add_script(proto::JobStart& start, const proto::Job& job, proto::BatchScript script);

// The result of a job that has reached its deadline.
JobResult timeout_result(const proto::Job& job);

}  // namespace ramify::controller
