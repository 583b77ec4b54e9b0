#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "launcher/client/job_record.h"
#include "launcher/client/task_indexes.h"

// Where a job stands, in Slurm's terms: its state, its reason, its exit code and its times.
namespace ramify::cmd::slurm {

using Entry = proto::Listing::Entry;

struct JobStateName {
  std::string_view name;
  std::string_view code;
};

// All of Slurm's states. Filters accept every one, though a job of Ramify's can have only some.
inline constexpr auto job_state_names = std::to_array<JobStateName>({
    {"PENDING", "PD"},    {"RUNNING", "R"},       {"SUSPENDED", "S"},     {"COMPLETED", "CD"},
    {"CANCELLED", "CA"},  {"FAILED", "F"},        {"TIMEOUT", "TO"},      {"NODE_FAIL", "NF"},
    {"PREEMPTED", "PR"},  {"BOOT_FAIL", "BF"},    {"DEADLINE", "DL"},     {"OUT_OF_MEMORY", "OOM"},
    {"COMPLETING", "CG"}, {"CONFIGURING", "CF"},  {"RESIZING", "RS"},     {"RESV_DEL_HOLD", "RD"},
    {"REQUEUED", "RQ"},   {"REQUEUE_FED", "RF"},  {"REQUEUE_HOLD", "RH"}, {"REVOKED", "RV"},
    {"SIGNALING", "SI"},  {"SPECIAL_EXIT", "SE"}, {"STAGE_OUT", "SO"},    {"STOPPED", "ST"},
});

using JobStates = std::set<std::string>;  // Names such as "PENDING".

std::string slurm_state_of(const proto::Job& job);
// Gives "PD" for "PENDING".
std::string_view state_code(std::string_view state);
// Reads a list such as "PD,running" in any case, or "all".
Result<JobStates> parse_job_states(std::string_view list);

// Why the job waits or has failed, such as "Resources", or else "None".
std::string reason_of(const Entry& entry);

struct ExitCode {
  int code = 0;
  int signal = 0;
};
ExitCode exit_code_of(const proto::JobResult& result);
// A job that never started has 0:0.
ExitCode exit_code_of(const proto::Job& job);
// Gives "CODE:SIGNAL".
std::string to_string(ExitCode exit);

// A job's run time leaves out the time for which it was suspended.
std::chrono::seconds run_time_of(const proto::Job& job, sched::Time now);
std::chrono::seconds run_time_of(const proto::JobStep& step, sched::Time now);
std::chrono::seconds suspended_time_of(const proto::Job& job, sched::Time now);
// The stored time from which the job could start. It is 0 while a hold or a dependency hides that.
std::int64_t eligible_time_of(const Entry& entry);

// Writes ascending indexes of an array's tasks as "1,3-5" or "0-90:3", and a throttle as "%2".
std::string format_task_indexes(const client::TaskIndexes& indexes, std::uint32_t throttle);

// Describes the script of a job that has started as a step.
proto::JobStep batch_step_of(const proto::Job& job);

}  // namespace ramify::cmd::slurm
