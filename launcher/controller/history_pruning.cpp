#include "launcher/controller/history_pruning.h"

#include <algorithm>
#include <chrono>
#include <string_view>
#include <vector>

#include "launcher/controller/history.h"

namespace ramify::controller {
namespace {

// The bounds of one slice.
constexpr std::int64_t max_submissions_read = 10'000;
constexpr std::int64_t max_jobs_deleted = 1000;
constexpr std::int64_t max_details_deleted = 20'000;
constexpr std::int64_t max_scripts_read = 500;
constexpr int max_pages_released = 1000;

// A script holds its submitter's environment, which is large and may hold secrets. It is kept for
// a week, or only for an hour once so many later jobs have ended.
constexpr std::chrono::days script_lifetime{7};
constexpr std::chrono::hours short_script_lifetime{1};
constexpr int max_scripts_kept = 10'000;

// Adds as many of the ended jobs in `ids` as there is room for, and returns the first id left out.
std::uint32_t take_jobs(SqlConnection& sql, Range ids, std::int64_t& room,
                        proto::PruneReport& report) {
  auto rows = sql.query(
      "SELECT job, end_id FROM history WHERE job >= ? AND job < ? AND run = ? ORDER BY job",
      ids.first, ids.end, last_run);
  for (; rows.next(); --room) {
    if (room == 0) return rows.id(0);
    if (report.jobs() == 0) report.set_first_job(rows.id(0));
    report.set_last_job(rows.id(1) - 1);
    report.set_jobs(report.jobs() + rows.id(1) - rows.id(0));
  }
  return ids.end;
}

// Returns the ids that this slice is to forget. `slice.next` stays unset if no row was left to
// read.
RangeSet<JobId> choose_jobs(SqlConnection& sql, std::int64_t ended_by,
                            const RangeSet<JobId>& needed, std::uint32_t from, PruneSlice& slice) {
  RangeSet<JobId> chosen;
  auto rows = sql.query(
      "SELECT id, end_id, last_ended FROM submissions WHERE end_id > ?1 AND "
      "id >= ifnull((SELECT max(id) FROM submissions WHERE id <= ?1), 0) ORDER BY id LIMIT ?2",
      from, max_submissions_read);
  for (std::int64_t room = max_jobs_deleted; room > 0 && rows.next();) {
    const Range ids{rows.id(0), rows.id(1)};
    slice.next = ids.end;
    if (rows.number(2) > ended_by) continue;
    if (needed.intersects(ids)) {
      slice.report.set_kept(slice.report.kept() + 1);
      continue;
    }
    const std::uint32_t first = std::max(ids.first, from);
    slice.next = take_jobs(sql, {first, ids.end}, room, slice.report);
    chosen.insert(Range{first, *slice.next});
  }
  return chosen;
}

// One job may have too many of these for a slice. Returns whether all are gone.
bool delete_details(SqlConnection& sql, const RangeSet<JobId>& jobs) {
  std::int64_t room = max_details_deleted;
  for (const std::string_view table : {"events", "step_reports", "ended_steps", "runs"}) {
    const std::string statement = fmt::format(
        "DELETE FROM {0} WHERE rowid IN (SELECT rowid FROM {0} WHERE job >= ? AND job < ? LIMIT ?)",
        table);
    for (const auto [first, end] : jobs.ranges()) {
      room -= sql.execute(statement, first, end, room);
      if (room == 0) return false;
    }
  }
  return true;
}

// An array's script goes with its first task, and the tasks that are left can then not be requeued.
void delete_jobs(SqlConnection& sql, const RangeSet<JobId>& jobs) {
  for (const auto [first, end] : jobs.ranges()) {
    sql.execute("DELETE FROM jobs WHERE id >= ? AND id < ?", first, end);
    sql.execute("DELETE FROM scripts WHERE id >= ? AND id < ?", first, end);
  }
  sql.execute("UPDATE pruned SET end_id = max(end_id, ?)", jobs.ranges().back().end);
  HistoryWriter history(sql);
  history.forget(jobs);
  history.flush();
}

Result<PruneSlice> release_pages(SqlConnection& sql, std::uint32_t from) {
  const auto size = [&] {
    return sql.query("PRAGMA page_count").only_number() *
           sql.query("PRAGMA page_size").only_number();
  };
  const auto has_free_pages = [&] { return sql.query("PRAGMA freelist_count").only_number() > 0; };
  PruneSlice slice;
  if (!has_free_pages()) return slice;
  const std::int64_t before = size();
  const Status released = sql.transact([&] {
    sql.execute_script(fmt::format("PRAGMA incremental_vacuum({})", max_pages_released));
  });
  if (!released) return fail(released.error());
  slice.report.set_freed_bytes(before - size());
  if (size() < before && has_free_pages()) slice.next = from;
  if (!slice.next) sql.checkpoint();
  return slice;
}

}  // namespace

Result<PruneSlice> prune_jobs(SqlConnection& sql, const proto::PruneRequest& request,
                              const RangeSet<JobId>& needed, std::uint32_t from) {
  PruneSlice slice;
  const RangeSet<JobId> jobs = choose_jobs(sql, request.ended_by(), needed, from, slice);
  if (request.dry_run()) return slice;
  if (!slice.next) return release_pages(sql, from);
  if (jobs.empty()) return slice;
  return sql
      .transact([&] {
        if (delete_details(sql, jobs)) return delete_jobs(sql, jobs);
        slice = {.next = from};
      })
      .map([&] { return slice; });
}

Result<PruneSlice> prune_scripts(SqlConnection& sql, Time now, const RangeSet<JobId>& needed,
                                 std::uint32_t from) {
  const std::int64_t first_recent =
      sql.query("SELECT id FROM submissions ORDER BY id DESC LIMIT 1 OFFSET ?",
                max_scripts_kept - 1)
          .only_number();
  PruneSlice slice;
  std::vector<std::uint32_t> expired;
  std::int64_t count = 0;
  for (auto rows = sql.query("SELECT id, end_id, last_ended FROM scripts LEFT JOIN submissions "
                             "USING (id) WHERE id >= ? ORDER BY id LIMIT ?",
                             from, max_scripts_read);
       rows.next();) {
    const Range ids{rows.id(0), rows.id(1)};  // It is empty if no task has ended.
    if (++count == max_scripts_read) slice.next = ids.first + 1;
    const Duration lifetime = ids.first < first_recent ? short_script_lifetime : script_lifetime;
    if (!ids.empty() && !needed.intersects(ids) && rows.number(2) <= store_time(now - lifetime))
      expired.push_back(ids.first);
  }
  if (expired.empty()) return slice;
  return sql
      .transact([&] {
        for (const std::uint32_t id : expired) sql.execute("DELETE FROM scripts WHERE id = ?", id);
      })
      .map([&] { return slice; });
}

}  // namespace ramify::controller
