#include "launcher/controller/schema.h"

#include "base/size.h"
#include "base/text.h"
#include "launcher/controller/history.h"

namespace ramify::controller {
namespace {

constexpr int application_id = 0x52616d69;  // "Rami".
constexpr int incremental_vacuum = 2;       // A value of PRAGMA auto_vacuum.
// To check a larger file would delay every start. Its damage is reported when a query meets it.
constexpr std::int64_t max_checked_size = 32 * mebibyte;

// Each record is a protobuf message. A row of `jobs` may stand for many tasks of an array, and has
// the id of the first. The tasks of an array share one script, which has the array's id.
constexpr const char* tables_of_format_1 = R"(
  CREATE TABLE jobs (id INTEGER PRIMARY KEY, script INTEGER, token BLOB, ended INTEGER, record BLOB);
  CREATE INDEX live_jobs ON jobs (script) WHERE NOT ended;
  CREATE INDEX tokens ON jobs (token);
  CREATE TABLE scripts (id INTEGER PRIMARY KEY, record BLOB);
  CREATE TABLE events (job INTEGER, time INTEGER, step BLOB, text BLOB);
  CREATE INDEX events_by_job ON events (job);
  CREATE TABLE nodes (name BLOB PRIMARY KEY, record BLOB);
  CREATE TABLE reservations (record BLOB);
)";

// Format 2 only added fields to the records, though some of its files have the first three tables.
// An event has an end_id only if it concerns several tasks. history.h explains the last five
// tables.
constexpr const char* tables_of_format_3 = R"(
  CREATE TABLE IF NOT EXISTS responses (token BLOB PRIMARY KEY, record BLOB);
  CREATE TABLE IF NOT EXISTS runs (job INTEGER, run INTEGER, record BLOB, PRIMARY KEY (job, run));
  CREATE TABLE IF NOT EXISTS running_steps (job INTEGER, number INTEGER, record BLOB,
    PRIMARY KEY (job, number)) WITHOUT ROWID;
  CREATE TABLE ended_steps (job INTEGER, run INTEGER, number INTEGER, record BLOB,
    PRIMARY KEY (job, run, number));
  CREATE TABLE step_reports (job INTEGER, run INTEGER, step INTEGER, node BLOB, serial INTEGER,
    record BLOB, PRIMARY KEY (job, run, step, node, serial));
  ALTER TABLE events ADD COLUMN end_id INTEGER;
  CREATE INDEX events_of_many_tasks ON events (job, end_id) WHERE end_id IS NOT NULL;
  CREATE TABLE pruned (end_id INTEGER);
  INSERT INTO pruned VALUES (1);

  CREATE TABLE history (job INTEGER, run INTEGER, end_id INTEGER, submitted INTEGER, ended INTEGER,
    has_components INTEGER, nodes INTEGER, cpus INTEGER, time_limit INTEGER, features BLOB,
    state BLOB, name BLOB, account BLOB, qos BLOB, wckey BLOB, user BLOB, partitions BLOB,
    hosts BLOB, PRIMARY KEY (job, run)) WITHOUT ROWID;
  CREATE TABLE blocks (block INTEGER PRIMARY KEY, first_submitted INTEGER, last_ended INTEGER);
  CREATE TABLE block_values (block INTEGER, attribute INTEGER, value TEXT COLLATE NOCASE,
    PRIMARY KEY (block, attribute, value)) WITHOUT ROWID;
  CREATE TABLE block_sizes (block INTEGER, has_components INTEGER, nodes INTEGER, cpus INTEGER,
    time_limit INTEGER, features BLOB,
    PRIMARY KEY (block, has_components, nodes, cpus, time_limit, features)) WITHOUT ROWID;
  CREATE TABLE submissions (id INTEGER PRIMARY KEY, end_id INTEGER, last_ended INTEGER);
)";

// The earlier formats kept one step of each number, whichever run it was of.
void assign_steps_to_run(SqlConnection& sql, const proto::Job& job) {
  if (job.restarts() == 0) return;
  sql.execute("UPDATE ended_steps SET run = ? WHERE job = ? AND number < ?", job.restarts(),
              job.id(), job.next_step());
}

void convert_old_rows(SqlConnection& sql) {
  sql.execute_script(
      "INSERT INTO ended_steps SELECT job, 0, number, record FROM steps; DROP TABLE steps");
  HistoryWriter history(sql);
  for (auto rows = sql.query("SELECT record FROM jobs"); rows.next();) {
    const auto job = rows.record<proto::Job>();
    assign_steps_to_run(sql, job);
    if (has_ended(job)) history.add_job(job);
  }
  for (auto rows = sql.query("SELECT record FROM runs"); rows.next();)
    history.add_earlier_run(rows.record<proto::Job>());
  history.flush();
}

// Only such a file can shrink, and an older one must be rewritten to become one. Without room for
// that it still reuses its free pages, and the next start tries again.
void enable_shrinking(SqlConnection& sql) {
  if (sql.query("PRAGMA auto_vacuum").only_number() == incremental_vacuum) return;
  try {
    sql.execute_script("PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
  } catch (const DatabaseError&) {  // NOLINT(bugprone-empty-catch)
  }
  sql.checkpoint();
}

}  // namespace

int check_format(SqlConnection& sql) {
  const auto pragma = [&](std::string_view name) {
    return sql.query(fmt::format("PRAGMA {}", name)).only_number();
  };
  const bool is_new = sql.query("SELECT count(*) FROM sqlite_master").only_number() == 0;
  const std::int64_t version = pragma("user_version");
  if (version > format_version) {
    throw DatabaseError(fmt::format(
        "{} has format version {}, and this Ramify knows only up to {}. Use the newer Ramify that "
        "wrote it, or another --state directory",
        sql.path().native(), version, format_version));
  }
  if (is_new) return 0;
  if (version < 1 || pragma("application_id") != application_id)
    sql.fail_as_damaged("it is not a Ramify queue");
  if (pragma("page_count") * pragma("page_size") <= max_checked_size) {
    if (auto report = sql.query("PRAGMA quick_check(1)"); report.next() && report.bytes(0) != "ok")
      sql.fail_as_damaged(words(report.bytes(0), "\n").back());
  }
  return static_cast<int>(version);
}

Status migrate(SqlConnection& sql, int version) {
  if (version == 0) sql.execute_script("PRAGMA auto_vacuum = INCREMENTAL");
  sql.allow_writes();
  if (version < format_version) {
    Status migrated = sql.transact([&] {
      if (version == 0) sql.execute_script(tables_of_format_1);
      sql.execute_script(tables_of_format_3);
      if (version > 0) convert_old_rows(sql);
      sql.execute_script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                                     application_id, format_version));
    });
    if (version > 0) sql.checkpoint();  // After a failure too, since the log has filled the disk.
    if (!migrated) return migrated;
  }
  enable_shrinking(sql);
  return {};
}

}  // namespace ramify::controller
