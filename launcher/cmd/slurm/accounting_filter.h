#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/cmd/slurm/accounting_option_tables.h"
#include "launcher/cmd/slurm/accounting_record.h"

// Which jobs and steps sacct shows, as its options say.
namespace ramify::cmd::slurm {

// An item of --jobs, such as "17_3.batch".
struct JobStepName {
  std::string job;
  std::string step;  // Empty for the whole job.

  // The id of an array or of a heterogeneous job names all of its parts.
  bool names(const AccountedJob& accounted) const;
};

Result<std::vector<JobStepName>> parse_job_step_names(const Strings& items);

// In seconds since 1970. It holds `start`, and not `end`.
struct TimeWindow {
  std::int64_t start = 0;
  std::int64_t end = std::numeric_limits<std::int64_t>::max();
};

struct AccountingFilter {
  struct Bounds {
    std::uint64_t min = 0;
    std::uint64_t max = std::numeric_limits<std::uint64_t>::max();

    bool contain(std::uint64_t value) const { return min <= value && value <= max; }
  };

  std::vector<JobStepName> jobs;
  std::optional<bool> whole_het_job;
  TimeWindow window;
  JobStates states;
  Strings names, partitions, users, groups, accounts, qos, wckeys, features, reasons;
  std::set<std::string> hosts;
  Bounds nodes, cpus;
  std::optional<Bounds> time_limit_ms;

  bool admits(const AccountedJob& accounted) const;
  // What the controller can test in SQL. It lets through every job that this filter admits.
  proto::HistoryFilter for_history() const;
  // Whether --jobs asks for this line of the job: its own, or one of its steps'.
  bool admits_line(const AccountedJob& accounted, const AccountingRecord& record) const;
};

// A bad value becomes the error of `options`.
AccountingFilter read_accounting_filter(AccountingOptions& options, sched::Time now);

// Cuts the times of the job and of its steps to the window, and drops the steps outside it.
void truncate_to_window(AccountedJob& accounted, TimeWindow window, sched::Time now);

}  // namespace ramify::cmd::slurm
