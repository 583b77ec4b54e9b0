#pragma once

#include <chrono>

#include "launcher/spec/job.pb.h"

// Arithmetic on what tasks have used, for the nodes that measure it and the commands that show it.
namespace ramify::spec {

inline std::chrono::microseconds cpu_time_of(const proto::Usage& usage) {
  return std::chrono::microseconds(usage.user_us() + usage.system_us());
}

// Adds the usage of other tasks. Of equal extremes, the one in `total` stays.
void add_usage(proto::Usage& total, const proto::Usage& part);

}  // namespace ramify::spec
