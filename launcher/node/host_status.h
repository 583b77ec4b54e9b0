#pragma once

#include <chrono>

#include "launcher/client/job_record.h"

// What a node daemon tells the controller of its machine, for sinfo and scontrol to show.
namespace ramify::node {

inline constexpr std::chrono::minutes host_status_interval{1};

proto::HostStatus read_host_status(sched::Time daemon_started);

}  // namespace ramify::node
