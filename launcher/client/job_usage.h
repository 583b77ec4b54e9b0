#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>

#include "launcher/client/job_record.h"

// What a run of a job was given and what it has used, as its record tells.
namespace ramify::client {

// The amounts are sums over the run's nodes, and sizes are bytes.
struct RunUsage {
  std::uint64_t cpus = 0;
  std::uint64_t gpus = 0;
  std::uint64_t memory = 0;  // 0 if it is not counted.
  // These two are unset if nothing was measured, as for a job that never started.
  std::optional<std::chrono::microseconds> cpu_time;
  std::optional<std::uint64_t> peak_memory;
  bool is_partial = false;  // The run goes on, or lost a node, and may have used more.
};

RunUsage usage_of(const proto::Job& job);

// Copies what a node has reported into its part of the job's record.
void set_usage(proto::NodeAllocation& node, const proto::NodeJobStatus& report);
// Nodes count from the start of the run, since their clocks may differ from the controller's. This
// returns the stored time for such a count, but none after `latest`.
std::int64_t time_in_run(const proto::Job& job, std::uint64_t after_ms, std::int64_t latest);

// Fills in the usage of the entry's steps, running and ended, from the reports of its run. A
// result in a report replaces the step's. Of two reports with one key, the later counts.
void add_reports(proto::Listing::Entry& entry, std::span<const proto::StepReport> reports);

}  // namespace ramify::client
