#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "launcher/cmd/slurm/accounted_usage.h"
#include "launcher/cmd/slurm/job_state.h"
#include "launcher/cmd/slurm/tres.h"

// Jobs and their steps as Slurm's accounting database would hold them. It differs from the queue's
// view: it has no state COMPLETING, for one, and gives a cancelled job the exit code 0:0.
namespace ramify::cmd::slurm {

inline constexpr std::string_view default_qos = "normal";

// One line of sacct. Times are stored times, with 0 for never.
struct AccountingRecord {
  std::string id;      // "17", "17_3", "17_[4-9]" or "17+1", and for a step ".0" or ".batch".
  std::string raw_id;  // The same, with the job as a plain number.
  std::string step;    // "0", "batch" or "extern", or empty for a job.
  std::string name;
  std::string state;
  ExitCode exit_code;
  std::int64_t submitted = 0;
  std::int64_t eligible = 0;
  std::int64_t started = 0;
  std::int64_t ended = 0;
  std::chrono::seconds elapsed{};
  std::chrono::seconds suspended{};
  Tres requested;
  Tres allocated;
  std::uint64_t tasks = 0;
  std::vector<std::string> hosts;
  std::optional<AccountedUsage> usage;
};

struct AccountedJob {
  Entry entry;
  AccountingRecord record;
  std::vector<AccountingRecord> steps;  // The batch and extern steps are first.
  client::TaskIndexes indexes;          // Of the array's tasks, if the record stands for a range.
  std::chrono::seconds planned{};       // For how long it waited once it was eligible.

  const proto::Job& job() const { return entry.job(); }
  const proto::Job::Metadata& metadata() const { return job().metadata(); }
  std::string qos() const;
  std::string reason() const;
  // The user who cancelled the job, if one did.
  std::string canceller() const;
  std::string failed_node() const;
  ExitCode derived_exit_code() const;

  enum class Stream { input, output, errors };
  // The file of a batch script's stream. It is empty for errors that go with the output.
  std::string path_of(Stream stream, bool expands_pattern) const;
};

AccountedJob account_for(Entry entry, sched::Time now);

// Joins the tasks of an array that have not started, and are in one state, into one record. A task
// whose id is in `kept_apart` keeps its own. A record that is folded already may gain more tasks.
void fold_array_tasks(std::vector<AccountedJob>& jobs, const std::vector<std::string>& kept_apart);

}  // namespace ramify::cmd::slurm
