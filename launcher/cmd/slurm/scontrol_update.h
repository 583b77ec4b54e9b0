#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "launcher/client/messages.pb.h"

namespace ramify::cmd::slurm {

// Adds one setting of "scontrol update JobId=17 KEY=VALUE". The key may be in any case.
Status read_job_setting(proto::JobUpdate& update, std::string_view key, std::string value);

// Adds NumCPUs, after the other settings, by dividing the CPUs among the tasks that the job will
// have. `request` is the job's until now.
Status read_cpu_total(proto::JobUpdate& update, proto::ResourceRequest request,
                      const std::string& value);

}  // namespace ramify::cmd::slurm
