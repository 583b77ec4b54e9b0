#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>

#include "cgroup/cpu_time.h"
#include "launcher/node/job_state_machine.h"

namespace ramify::node {

// Keeps what a job and its steps have used on this node, and decides when that is worth a report.
// It does no I/O and reads no clock: NodeJob is its shell.
//
// A step that has ended is reported until the controller has saved that. After that only the job's
// sums remember it, so a report does not grow with the steps that the job has run.
class JobAccounting {
 public:
  static constexpr Duration poll_interval{250};  // It is also the least time between two reports.
  // While the controller cannot save, the oldest reports beyond these are dropped.
  static constexpr std::size_t max_unsaved = 4096;

  // What wait4 says of a keeper and all of its descendants.
  struct KeeperUsage {
    cgroup::CpuTime time;
    std::uint64_t peak_bytes = 0;  // Of the largest process.
  };

  // Nothing is kept for a job that is never started, such as the system job.
  void on_job_started(TimePoint now, Duration elapsed);
  void on_step_started(pid_t keeper, NodeStep step, TimePoint now);
  void on_sample(pid_t keeper, proto::UsageSample sample);
  void on_all_sampled();  // This is when the steps' memory is added up.
  // `usage` is unset if the keeper did not live to wait for the step's processes.
  void on_step_ended(pid_t keeper, const std::optional<KeeperUsage>& usage);
  void on_completion(const proto::Completion& completion, bool job_has_result, TimePoint now);
  void on_saved(const proto::NodeCommand::SavedReports& saved);

  bool is_report_due(TimePoint now) const;
  // Adds the figures to the status, and takes them for reported.
  proto::NodeJobStatus report(proto::NodeJobStatus status, TimePoint now);

 private:
  struct RunningStep {
    NodeStep step;
    std::uint32_t serial;
    TimePoint started;
    proto::UsageSample latest;
    proto::Usage reported;
  };

  static void add_step(proto::NodeJobStatus& status, const NodeStep& step,
                       const proto::Usage& usage);
  static proto::StepReport report_of(const RunningStep& running);
  void keep_until_saved(proto::StepReport report);
  std::uint64_t milliseconds_at(TimePoint time) const;

  std::optional<TimePoint> started_;
  TimePoint reported_;
  std::map<pid_t, RunningStep> running_;                // By keeper.
  std::map<std::uint32_t, proto::StepReport> unsaved_;  // By serial.
  proto::NodeJobStatus ended_;  // The sums of the steps that have ended, and the job's peak.
  std::uint32_t next_serial_ = 0;
  bool has_news_ = false;
};

}  // namespace ramify::node
