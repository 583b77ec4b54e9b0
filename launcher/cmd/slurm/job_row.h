#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/cmd/slurm/job_state.h"

// One line of squeue, or one record of scontrol or of --json, with the values that those share.
namespace ramify::cmd::slurm {

// A job, several tasks of an array that have not run, or a step. It refers to an entry that must
// outlive it. A text that does not apply is empty, and such a time is 0.
struct JobRow {
  struct Step {
    std::string id;  // "0" or "batch".
    proto::JobStep record;
  };

  const Entry* entry;
  sched::Time now;
  std::uint32_t offset = 0;          // Of the row's task, among those of the entry.
  client::TaskIndexes folded_tasks;  // If the row stands for several tasks.
  std::optional<Step> step;
  bool expands_patterns = true;  // In the names of its files.
  bool converts_units = true;    // So 2048M is shown as 2G.

  // The record may stand for more tasks than the row, so its id and its index may be another's.
  const proto::Job& job() const { return entry->job(); }
  std::uint32_t id() const { return job().id() + offset; }
  std::uint32_t task_index() const { return job().task().index() + offset * job().task().stride(); }
  const sched::Request& request() const { return job().request(); }
  const proto::Job::Metadata& metadata() const { return job().metadata(); }
  bool is_pending() const { return job().state() == proto::Job::PENDING; }

  std::string label() const;       // "17", "17_3", "17_[3-9%2]" or "17+1".
  std::string step_label() const;  // "17_3.0".
  std::string task_indexes() const;
  std::uint32_t het_job_id() const;  // 0 if the job is not heterogeneous.
  std::string het_job_ids() const;

  std::string nodes() const { return client::hosts_of(job().nodes()); }
  std::string batch_host() const;
  std::string submit_host() const;
  std::string dependency() const;
  // Slurm reserves the priority 0 for a job that is held.
  std::int32_t priority() const;
  bool may_requeue() const { return job().is_batch() && !job().forbids_requeue(); }
  std::string oversubscribe() const;

  // For a pending job, these two are what the scheduler expects.
  std::int64_t start_time() const;
  std::int64_t end_time() const;
  std::int64_t last_evaluation() const;  // By the scheduler.
  std::chrono::seconds run_time() const { return run_time_of(job(), now); }
  std::chrono::seconds run_time_before_suspension() const;
  sched::TimeLimit time_limit() const;
  sched::TimeLimit time_left() const;

  std::uint32_t cpus_per_task() const;
  std::uint32_t min_cpus() const;    // On each node.
  std::uint64_t min_memory() const;  // Bytes for each node, CPU or GPU, whichever it asks for.
  std::string memory_per_tres() const;
  std::string tres_per_node() const;
  std::string tres_per_task() const;

  std::string input_path() const;
  std::string output_path() const;
  std::string error_path() const;
};

// With `folds`, the tasks of an array that wait for the same thing share a row.
std::vector<JobRow> rows_of_jobs(std::span<const Entry> jobs, bool folds, sched::Time now);
// A row for each step that runs. If `names` has any, such as "17" or "17.0", only for those.
std::vector<JobRow> rows_of_steps(std::span<const Entry> jobs, std::span<const std::string> names,
                                  sched::Time now);

// The ids by which a user can name the job: its own, its label, and that of its array or leader.
std::vector<std::string> ids_of(const Entry& entry);

// Gives "gpu:2(IDX:0-1)" for the GPUs that a job holds on a node, or "" if there are none.
std::string format_held_gpus(const proto::NodeAllocation& node);

}  // namespace ramify::cmd::slurm
