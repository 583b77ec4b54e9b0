#pragma once

// What has really happened in a simulated cluster. The shells report to it, and it throws a
// Violation as soon as a guarantee is broken. It never looks inside the controller.

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/cpu_set.h"
#include "base/range_set.h"
#include "launcher/client/messages.pb.h"
#include "test/sim/queue/world.h"

namespace ramify::sim::queue {

// The controller may give up the job or the step of a command that it has not heard for so long.
inline constexpr Duration client_timeout = 20s;
// The controller's 250 ms, on a clock that counts whole milliseconds.
inline constexpr Duration short_job_time = 251ms;

struct DaemonFacts {
  Host host;
  Nanos gone_at = Nanos::max();  // When it died, or began to shut down.
  Silences silences;
  std::set<std::uint32_t> offers;  // The jobs that it was offered, and that have not started since.
  bool has_ended_short_job = false;  // Its report of that may stand for the answer to an offer.
};

// One sbatch or salloc.
struct SubmissionFacts {
  std::string token;
  bool is_batch = true;
  bool outlives_nodes = false;
  bool wants_requeue = false;
  std::uint32_t tasks = 0;            // 0 if it is no array.
  std::uint32_t throttle = 0;         // The widest that may be in force. 0 for none.
  std::uint32_t widest_throttle = 0;  // That it has ever had.
  Duration time_limit{};              // 0 for none.
  std::optional<proto::Dependency::Kind> dependency;
  const SubmissionFacts* depends_on = nullptr;

  std::uint32_t id = 0;      // 0 until it is known.
  bool has_command = false;  // Its user gives one command at a time.

  // Of an salloc.
  std::optional<int> exit_status;
  bool has_left = false;  // It was killed, or told that its job had ended.
  Silences silences;

  std::uint32_t end_id() const { return id + std::max(tasks, 1U); }
};

struct RunFacts {
  Nanos dispatched;                   // When the controller first sent its start.
  std::vector<DaemonFacts*> daemons;  // The script's is the first.
  std::map<Host, CpuSet> cpus;
  bool has_reached_a_node = false;
  bool has_started = false;  // On its first node.
  bool script_is_running = false;
  int processes = 0;               // Its script and its agents.
  std::optional<int> exit_status;  // Of a script that ended before it was told to.
  Nanos script_ended{};
  bool was_uncertain = false;  // The database has said so.

  // A job with no script may have gone on without its first node.
  bool has_started_as(const proto::Job& job) const {
    return job.outlives_nodes() && !job.is_batch() ? has_reached_a_node : has_started;
  }
};

// A user's request counts from its sending if it allows more, and from its answer if it allows
// less.
struct JobFacts {
  SubmissionFacts* submission = nullptr;
  std::map<std::uint32_t, RunFacts> runs;
  Duration shortest_limit = Duration::max();
  std::uint32_t requeues = 0;  // By its user.
  int signals = 0;             // Those that were asked for, and have not arrived.
  Nanos first_signal = Nanos::max();
  bool was_cancelled = false;
  bool may_requeue = false;
  bool must_requeue = false;
  bool may_overlap = false;  // Its user has changed when or whether it runs again.
  bool is_cancelled = false;
  bool is_held = false;
  std::size_t min_runs = 0;
};

struct StepFacts {
  Nanos requested;
  Silences silences;
  const RunFacts* run = nullptr;  // Set while it holds CPUs.
  std::map<Host, CpuSet> cpus;
};

class Truth {
 public:
  explicit Truth(World& world) : world_(world) {}

  // A submission is known by its token, and a daemon's incarnation is its index here.
  std::deque<SubmissionFacts> submissions;
  std::deque<DaemonFacts> daemons;
  std::deque<StepFacts> steps;
  std::map<std::uint32_t, JobFacts> jobs;
  Nanos unsaved_lost_at = Nanos::min();  // A controller last died while it could not save.

  SubmissionFacts& identify(const std::string& token, std::uint32_t first_id);
  // The controller sends a start, which may never arrive.
  void on_dispatch(DaemonFacts& daemon, std::uint32_t run, const proto::JobStart& start);
  RunFacts& on_start(const DaemonFacts& daemon, std::uint32_t job, std::uint32_t run);
  void on_clean(DaemonFacts& daemon, std::uint32_t job, std::uint32_t run);
  void on_signal(std::uint32_t job);
  void on_grant(StepFacts& step, const proto::StepGrant& grant);
  void hold_cpus(StepFacts& step,
                 const google::protobuf::RepeatedPtrField<proto::NodeAllocation>& nodes);

  // A node is lost if its daemon is gone, or has been silent for SlurmdTimeout.
  bool was_lost(const DaemonFacts& daemon, const RunFacts& run, Nanos until) const;
  bool lost_a_node(const RunFacts& run, Nanos until, std::size_t first_node = 0) const;
  bool may_be_ruled_out(std::uint32_t id) const;

 private:
  void check_dispatch(std::uint32_t id);
  void check_rerun(std::uint32_t id, const RunFacts& run);
  std::vector<std::uint32_t> awaited_by(std::uint32_t id) const;
  bool is_dependency_met(std::uint32_t id) const;
  bool is_running(std::uint32_t id) const;
  bool may_have_failed(std::uint32_t id) const;

  World& world_;
};

}  // namespace ramify::sim::queue
