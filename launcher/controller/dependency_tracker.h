#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "launcher/controller/range_map.h"
#include "launcher/controller/records.h"

namespace ramify::controller {

// Tells whether the dependencies of a pending job are met, still open, or can never be met. A
// change to a job costs time only for the jobs whose dependencies it decides.
//
// For a record of many tasks the answers are those of its first task. count_alike() says for how
// many they hold.
class DependencyTracker {
 public:
  // A record is removed before each change and added again after it. It must not move meanwhile.
  void add(const proto::Job& job);
  void remove(const proto::Job& job);
  // Failures that happened before the jobs which depend on them were added.
  void add_failures(const RangeSet<JobId>& jobs) { failed_ |= jobs; }
  // The records for which an answer may have changed since the last call.
  std::set<JobId> take_affected() { return std::exchange(affected_, {}); }

  // These two take a record that has been added.
  bool are_met(const proto::Job& job) const;
  // A dependency that can no longer be met, if that means that the job can never run.
  const Dependency* find_broken(const proto::Job& job) const;

  std::uint32_t count_alike(const proto::Job& job) const;
  bool is_open(const proto::Job& job, const Dependency& dependency) const;
  // What the job still waits for, as "job 17 (afterok)".
  std::vector<std::string> list_open(const proto::Job& job) const;

 private:
  enum State { met, open, broken };
  // All that a dependency needs to know of the jobs that it names.
  struct Progress {
    bool any_unstarted = false;
    bool any_unended = false;
    bool any_failed = false;

    State state_of(Dependency::Kind kind) const;
    bool operator==(const Progress&) const = default;
  };
  struct Awaited {
    Progress progress;
    std::multiset<std::pair<JobId, Dependency::Kind>> dependents;
  };
  struct Dependent {
    std::array<std::uint32_t, 3> counts{};  // Of its other dependencies, by State.
    bool is_singleton = false;
  };
  struct Namesakes {
    std::map<JobId, const proto::Job*> unended;
    std::map<JobId, const proto::Job*> started;
  };

  Progress progress_of(Range ids) const;
  void record_progress(const proto::Job& job);
  std::uint32_t count_alike(const Dependency& by_task, std::uint32_t tasks) const;
  const proto::Job* singleton_blocker(const proto::Job& job) const;
  void mark_oldest(const Namesakes& namesakes);

  RangeSet<JobId> unstarted_;
  RangeSet<JobId> unended_;
  RangeSet<JobId> failed_;  // Only jobs that others depend on.
  RangeMap<Awaited> awaited_;
  RangeMap<std::multiset<JobId>> awaited_by_task_;  // The records whose tasks each await their own.
  // A job that runs stays here, since it may be requeued and then depends on the same jobs again.
  std::unordered_map<JobId, Dependent> dependents_;
  std::map<std::string, Namesakes> by_name_;
  std::set<JobId> affected_;
};

}  // namespace ramify::controller
