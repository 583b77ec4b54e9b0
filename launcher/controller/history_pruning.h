#pragma once

#include <cstdint>
#include <optional>

#include "launcher/controller/records.h"
#include "launcher/controller/sql_connection.h"

// The deletions by which the database forgets. Each call does one slice of the work, of a few
// milliseconds and in a transaction of its own, and leaves the jobs in `needed` alone.
namespace ramify::controller {

struct PruneSlice {
  proto::PruneReport report;
  std::optional<std::uint32_t> next;  // The `from` of the next slice, if there is more to do.
};

// Forgets the jobs, and the whole arrays, that had ended by the request's time. After the last of
// them it gives the free pages back to the file system.
Result<PruneSlice> prune_jobs(SqlConnection& sql, const proto::PruneRequest& request,
                              const RangeSet<JobId>& needed, std::uint32_t from);

// Deletes the scripts of jobs that ended too long ago to be requeued. The report is empty.
Result<PruneSlice> prune_scripts(SqlConnection& sql, Time now, const RangeSet<JobId>& needed,
                                 std::uint32_t from);

}  // namespace ramify::controller
