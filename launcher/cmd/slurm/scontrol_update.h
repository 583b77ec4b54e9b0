#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "launcher/client/messages.pb.h"

namespace ramify::cmd::slurm {

// Adds one setting of "scontrol update JobId=17 KEY=VALUE". The key may be in any case.
Status read_job_setting(proto::JobUpdate& update, std::string_view key, std::string value);

}  // namespace ramify::cmd::slurm
