#pragma once

#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "launcher/controller/database.h"
#include "launcher/controller/queue.h"

namespace ramify::controller {

// Finds the jobs that a request names, in the queue or in the database. RpcHandler does this before
// it asks for a decision, so that no decision has to read the database.
class JobFinder {
 public:
  JobFinder(const Queue& queue, Database& database) : queue_(queue), database_(database) {}

  // "17" names a job or a whole array, and "17_3" a task. They may have ended. This reads only a
  // few rows, however large the array is, and at least one of the ids has a record.
  Result<Range> ids_named(std::string_view name) const;
  // The ids of each name in turn. A name may also list tasks, as "17_[5-900000:2]" does.
  Result<std::vector<Range>> ranges_named(const JobSelection& selection) const;
  // With no names, this gives all jobs that have not ended, except the caller's own.
  Result<RangeSet<JobId>> ids_named(const JobSelection& selection) const;

  // A record may stand for many tasks, but only for those that were asked for.
  Jobs read(std::uint32_t first, std::uint32_t end,
            std::size_t max_records = std::numeric_limits<std::size_t>::max()) const;
  std::optional<proto::Job> first_in(Range ids) const;
  // The first of these jobs, which must have a record.
  proto::Job first_of(const RangeSet<JobId>& ids) const {
    return first_in(ids.ranges().front()).value();
  }
  // Unlike the others, this gives the queue's record as it is.
  const proto::Job* first_live_in(Range ids) const;

  Result<proto::Job> find_one(std::string_view name) const;
  // Whether the name, which must be unknown, is that of a job which has been pruned.
  bool was_pruned(std::string_view name) const;
  // Adds to the selection each job of which it names a component.
  JobSelection with_whole_jobs(JobSelection selection) const;
  Result<DependencySpec> resolve_dependencies(std::string_view text) const;
  RangeSet<JobId> failures_among(Range ids) const;

 private:
  Result<std::vector<Range>> ranges_named(std::string_view name) const;
  client::TaskIndexes indexes_in(Range tasks) const;
  std::optional<std::uint32_t> find_task(Range ids, std::uint32_t index) const;
  // The job that has "18" or "17+1" as a component other than its first.
  std::optional<std::uint32_t> owner_of(std::string_view name) const;

  const Queue& queue_;
  Database& database_;
};

}  // namespace ramify::controller
