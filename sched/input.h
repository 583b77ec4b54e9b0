#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "sched/solver.h"

// The input and the output of a scheduling pass.
namespace ramify::sched {

enum class JobId : std::uint32_t {};

// Why a job is pending.
enum class Reason {
  none,  // The job starts now.
  resources,
  priority,
  reservation,
  unavailable_nodes,
  throttle,
  partition_down,
};

// The scheduler's decision on one pending job.
struct Decision {
  Reason reason = Reason::none;
  Time start = never;  // Supposes that jobs run to their limits. `never` if there is no plan.
  Time end = never;
  Placement placement;
  std::vector<Placement> by_component;  // The placement of each component, if the job has any.
};

struct RunningJob {
  JobId id;
  const Placement* placement;
  Time end;  // By its time limit, or never.
};

struct PendingJob {
  JobId id;
  const ResolvedRequest* resolved;
  std::int32_t priority = 0;
  JobId array{};

  // The decision of the previous pass, whose nodes are kept if they still serve. Otherwise a
  // backfilled job could change the nodes chosen for this job, and so delay a third one.
  const Decision* previous = nullptr;
};

inline constexpr std::size_t default_backfill_depth = 64;

// Everything that a pass reads. The scheduler keeps no state and does no I/O.
struct SchedulerInput {
  const Inventory& inventory;
  Time now;
  NodeSet unavailable;  // Drained or down.
  std::vector<Reservation> reservations;
  std::vector<RunningJob> running;
  std::vector<PendingJob> queue;             // By priority, then age. None is held or dependent.
  std::map<JobId, std::uint32_t> throttles;  // How many more tasks of each array may run.

  // This many pending jobs get a start time and nodes. Each later one blocks every node that it
  // could use.
  std::size_t backfill_depth = default_backfill_depth;

  // The cores that no running job holds in each socket of a node. If this is set, a job with
  // --ntasks-per-socket or CR_Socket starts only where NodeRequirement::choose_sockets can obey it.
  std::function<SocketCores(NodeId)> free_cores;
};

// A job with no time limit is taken to last this long, so that others can be planned behind it.
inline constexpr std::chrono::years horizon{100};

// Whether a planned time is real, and not a result of waiting for a job with no time limit.
inline bool is_foreseeable(Time time, Time now) { return time < now + horizon / 2; }

}  // namespace ramify::sched
