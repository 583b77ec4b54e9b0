#include "launcher/controller/job_scan.h"

#include <algorithm>
#include <map>
#include <utility>

namespace ramify::controller {
namespace {

// In rows of the history, each of which takes about 0.3 microseconds.
constexpr std::size_t max_scan_work = 100'000;
constexpr std::size_t work_of_record = 5;

}  // namespace

JobScan::JobScan(const JobFinder& finder, std::vector<Range> ranges,
                 std::optional<HistorySearch> history, const proto::Cursor& from)
    : finder_(finder),
      ranges_(std::move(ranges)),
      history_(std::move(history)),
      range_(from.range()),
      id_(from.job()) {}

std::optional<proto::Job> JobScan::next(std::uint32_t max_tasks) {
  while (range_ < ranges_.size()) {
    const Range ids{std::max(id_, ranges_[range_].first), ranges_[range_].end};
    if (ids.empty()) {
      ++range_;
      id_ = 0;
      found_ = {};
      continue;
    }
    if (work_ >= max_scan_work) break;
    if (found_.end <= ids.first) {
      found_ = history_ ? history_->search(ids) : HistorySearch::Found{.end = ids.end};
      work_ += found_.work;
    }
    const Range searched{ids.first, std::min(ids.end, found_.end)};
    const auto first = first_candidate(searched);
    auto job = first ? finder_.first_in({*first, ids.end}) : std::nullopt;
    if (!job) {
      id_ = searched.end;
      continue;
    }
    if (client::task_count(*job) > max_tasks) job = client::tasks_of(*job, 0, max_tasks);
    id_ = ids_of(*job).end;
    work_ += work_of_record;
    if (!history_ || found_.jobs.contains(JobId{job->id()}) || history_->may_match(*job))
      return job;
  }
  return std::nullopt;
}

// The first of the ids that is in the queue, or that the search has found.
std::optional<std::uint32_t> JobScan::first_candidate(Range ids) const {
  const auto matches = found_.jobs.ranges();
  const auto match = std::ranges::upper_bound(matches, ids.first, {}, &Range::end);
  const std::uint32_t stored = match == matches.end() ? ids.end : std::max(match->first, ids.first);
  const proto::Job* live = finder_.first_live_in(ids);
  const std::uint32_t first = std::min(stored, live ? std::max(live->id(), ids.first) : ids.end);
  return first < ids.end ? std::optional(first) : std::nullopt;
}

proto::Cursor JobScan::place_of(const proto::Job& job) const {
  proto::Cursor place;
  place.set_range(range_);
  place.set_job(job.id());
  return place;
}

std::optional<proto::Cursor> JobScan::rest() const {
  if (range_ >= ranges_.size()) return std::nullopt;
  proto::Cursor place;
  place.set_range(range_);
  place.set_job(std::max(id_, ranges_[range_].first));
  return place;
}

std::vector<Range> without_overlaps(const std::vector<Range>& ranges) {
  std::map<std::uint32_t, int> changes;  // How many more of the ranges hold the ids from each on.
  for (const Range range : ranges) {
    ++changes[range.first];
    --changes[range.end];
  }
  std::vector<Range> parts;
  int depth = 0;
  for (std::uint32_t first = 0; const auto& [id, change] : changes) {
    if (depth > 0) parts.push_back({first, id});
    first = id;
    depth += change;
  }
  return parts;
}

}  // namespace ramify::controller
