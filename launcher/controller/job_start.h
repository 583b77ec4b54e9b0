#pragma once

#include "launcher/client/job_record.h"
#include "launcher/controller/resource_pool.h"
#include "launcher/spec/file_pattern.h"

// What a node is told of a job that starts.
namespace ramify::controller {

// For the names of its script's files.
spec::PatternFields pattern_fields_of(const proto::Job& job);

// 0 if it has no deadline.
std::uint64_t milliseconds_left(const proto::Job& job, Time now);
proto::JobStart make_job_start(const proto::Job& job, int part, Time now);

// For the first node of a batch job. The names of its output files are filled in.
void add_script(proto::JobStart& start, const proto::Job& job, proto::BatchScript script);

// For a job that has reached its deadline.
proto::JobResult timeout_result(const proto::Job& job);

}  // namespace ramify::controller
