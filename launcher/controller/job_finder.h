#pragma once

#include "launcher/controller/database.h"
#include "launcher/controller/queue.h"

namespace ramify::controller {

// Finds the jobs that a request names, in the queue or in the database. RpcHandler does this before
// it asks for a decision, so that no decision has to read the database.
class JobFinder {
 public:
  JobFinder(const Queue& queue, Database& database) : queue_(queue), database_(database) {}

  // "17" names a job or a whole array, and "17_3" a task. They may have ended. A record may
  // stand for many tasks, but only for those that the name means.
  Result<Jobs> find(std::string_view name) const;
  Result<proto::Job> find_one(std::string_view name) const;
  // With no names, this gives all jobs that have not ended, except the caller's own.
  Result<Jobs> select(const JobSelection& selection) const;
  // Adds to the selection each job of which it names a component.
  JobSelection with_whole_jobs(JobSelection selection) const;
  Result<DependencySpec> resolve_dependencies(std::string_view text) const;
  RangeSet<JobId> failures_among(
      const google::protobuf::RepeatedPtrField<Dependency>& dependencies) const;

 private:
  Jobs read(std::uint32_t first, std::uint32_t end) const;
  Jobs read_task(std::uint32_t first, std::uint32_t end, std::uint32_t index) const;
  // The job that has "18" or "17+1" as a component other than its first.
  std::optional<std::uint32_t> owner_of(std::string_view name) const;

  const Queue& queue_;
  Database& database_;
};

}  // namespace ramify::controller
