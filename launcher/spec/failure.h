#pragma once

#include "base/step_result.h"
#include "launcher/spec/job_spec.h"
#include "launcher/spec/messages.pb.h"

namespace ramify::spec {

// Turns a failure that an agent reported into the result of a step. `rank` reads "rank 3 on n1".
StepResult describe_failure(const proto::Failure& failure, const std::string& host_name,
                            const std::string& rank, const OptionNames& names = {});

// Translates a result into the exit status that the front end promises.
int status_of(const StepResult& result, const ExitStatuses& statuses);

}  // namespace ramify::spec
