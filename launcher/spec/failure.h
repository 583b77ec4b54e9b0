#pragma once

#include "base/step_result.h"
#include "launcher/spec/messages.pb.h"
#include "launcher/spec/step_spec.h"

namespace ramify::spec {

// `rank` is as in "rank 3 on n1".
StepResult describe_failure(const proto::Failure& failure, const std::string& host_name,
                            const std::string& rank);

int status_of(const StepResult& result, const ExitStatuses& statuses);

}  // namespace ramify::spec
