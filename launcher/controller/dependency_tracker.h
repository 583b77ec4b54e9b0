#pragma once

#include <map>
#include <set>

#include "launcher/controller/records.h"

namespace ramify::controller {

// Tells whether the dependencies of a pending job are met, still open, or can never be met.
class DependencyTracker {
 public:
  // A record is removed before each change and added again after it. It must not move meanwhile.
  void add(const proto::Job& job);
  void remove(const proto::Job& job);
  // Failures that happened before the jobs which depend on them were added.
  void add_failures(const RangeSet<JobId>& jobs) { failed_ |= jobs; }
  // Keeps the next ending of a job that has ended before, since some job may still depend on it.
  void await(const proto::Job& job);

  bool are_met(const proto::Job& job) const;
  bool is_open(const proto::Job& job, const Dependency& dependency) const {
    return evaluate(job, dependency) == State::open;
  }
  // What the job still waits for, as "job 17 (afterok)".
  std::vector<std::string> list_open(const proto::Job& job) const;
  // A dependency that can no longer be met, if that means that the job can never run.
  const Dependency* find_broken(const proto::Job& job) const;
  bool has_dependents(const proto::Job& job) const;

  // Set by a change that may have broken some job's dependency. The owner clears it.
  bool needs_check = false;

 private:
  enum class State { met, open, broken };

  State evaluate(const proto::Job& job, const Dependency& dependency) const;
  const proto::Job* singleton_blocker(const proto::Job& job) const;
  void record_end(const proto::Job& job);

  RangeSet<JobId> unstarted_;
  RangeSet<JobId> unended_;
  RangeSet<JobId> failed_;                                     // Only jobs that others depend on.
  std::set<std::pair<std::uint32_t, std::uint32_t>> awaited_;  // Ranges of ids, until all end.
  std::map<std::string, std::map<std::uint32_t, const proto::Job*>> by_name_;
};

}  // namespace ramify::controller
