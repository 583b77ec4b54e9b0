#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "launcher/controller/history.h"
#include "launcher/controller/job_finder.h"

namespace ramify::controller {

// Walks the jobs of one page of a listing, in the queue and in the history. It stops early once it
// has searched its share for one request, and the next page goes on from there.
class JobScan {
 public:
  // Without `history`, only the jobs in the queue are seen.
  JobScan(const JobFinder& finder, std::vector<Range> ranges, std::optional<HistorySearch> history,
          const proto::Cursor& from);

  // A record of more than `max_tasks` tasks comes in parts.
  std::optional<proto::Job> next(
      std::uint32_t max_tasks = std::numeric_limits<std::uint32_t>::max());
  // The place of the record that next() has just given.
  proto::Cursor place_of(const proto::Job& job) const;
  // Where the next page begins, or nothing if all jobs have been seen.
  std::optional<proto::Cursor> rest() const;

 private:
  std::optional<std::uint32_t> first_candidate(Range ids) const;

  const JobFinder& finder_;
  std::vector<Range> ranges_;
  std::optional<HistorySearch> history_;
  std::uint32_t range_;  // An index into `ranges_`.
  std::uint32_t id_;     // The ids of that range before this one have been seen.
  HistorySearch::Found found_;
  std::size_t work_ = 0;
};

// Sorts the ranges, and splits them where they overlap, so that no id comes twice and a task that
// was named keeps a record of its own.
std::vector<Range> without_overlaps(const std::vector<Range>& ranges);

}  // namespace ramify::controller
