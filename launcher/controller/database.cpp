#include "launcher/controller/database.h"

#include <sqlite3.h>

#include <set>
#include <stdexcept>

#include "base/bytes.h"
#include "base/text.h"

namespace ramify::controller {
namespace {

constexpr int application_id = 0x52616d69;  // "Rami".
constexpr int max_responses_kept = 10'000;

// Each record is a protobuf message. The tasks of an array share one script.
constexpr const char* schema = R"(
  CREATE TABLE jobs (id INTEGER PRIMARY KEY, script INTEGER, token BLOB, ended INTEGER, record BLOB);
  CREATE INDEX live_jobs ON jobs (script) WHERE NOT ended;
  CREATE INDEX tokens ON jobs (token);
  CREATE TABLE scripts (id INTEGER PRIMARY KEY, record BLOB);
  CREATE TABLE events (job INTEGER, time INTEGER, step BLOB, text BLOB);
  CREATE INDEX events_by_job ON events (job);
  CREATE TABLE steps (job INTEGER, number INTEGER, record BLOB, PRIMARY KEY (job, number));
  CREATE TABLE nodes (name BLOB PRIMARY KEY, record BLOB);
  CREATE TABLE reservations (record BLOB);
)";

std::uint32_t script_id(const proto::Job& job) {
  return job.has_task() ? job.task().first_job() : job.id();
}

int bind_value(sqlite3_stmt* statement, int index, std::int64_t value) {
  return sqlite3_bind_int64(statement, index, value);
}

int bind_value(sqlite3_stmt* statement, int index, const std::string& bytes) {
  return sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), SQLITE_TRANSIENT);
}

}  // namespace

class Database::Rows {
 public:
  Rows(const Database& database, sqlite3_stmt* statement)
      : database_(database), statement_(statement, sqlite3_reset) {}

  bool next() {
    const int code = sqlite3_step(statement_.get());
    if (code != SQLITE_ROW && code != SQLITE_DONE) database_.check(code);
    return code == SQLITE_ROW;
  }

  std::int64_t number(int column) { return sqlite3_column_int64(statement_.get(), column); }
  std::int64_t only_number() { return next() ? number(0) : 0; }

  std::string bytes(int column) {
    const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
    return {data, data + sqlite3_column_bytes(statement_.get(), column)};
  }

 private:
  const Database& database_;
  std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_reset)> statement_;
};

void Database::check(int code) const {
  if (code == SQLITE_OK) return;
  std::string detail = sqlite3_errmsg(connection_.get());
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
    fail_as_damaged(detail);
  const int cause = sqlite3_system_errno(connection_.get());
  if (code != SQLITE_FULL && cause != 0) detail += fmt::format(" ({})", errno_text(cause));
  const bool lacks_room = code == SQLITE_FULL || code == SQLITE_IOERR;
  const char* advice = lacks_room ? "Make room on that disk" : "Check that directory";
  throw std::runtime_error(fmt::format("cannot write {}: {}. {}", path_.native(), detail, advice));
}

void Database::fail_as_damaged(std::string_view detail) const {
  throw std::runtime_error(
      fmt::format("{} is damaged: {}. It is left as it is. Restore a copy, or move it aside to "
                  "start with an empty queue",
                  path_.native(), quote(detail)));
}

template <class... Values>
Database::Rows Database::query(const char* sql, const Values&... values) {
  auto& statement = statements_[sql];
  if (!statement) {
    sqlite3_stmt* prepared = nullptr;
    check(sqlite3_prepare_v2(connection_.get(), sql, -1, &prepared, nullptr));
    statement.reset(prepared, sqlite3_finalize);
  }
  [[maybe_unused]] int index = 0;
  (check(bind_value(statement.get(), ++index, values)), ...);
  return {*this, statement.get()};
}

template <class... Values>
void Database::execute(const char* sql, const Values&... values) {
  query(sql, values...).next();
}

template <class Message, class... Values>
std::vector<Message> Database::read(const char* sql, const Values&... values) {
  std::vector<Message> records;
  for (Rows rows = query(sql, values...); rows.next();) {
    if (!deserialize(rows.bytes(0), records.emplace_back()))
      fail_as_damaged("a record cannot be read");
  }
  return records;
}

Status Database::transact(const std::function<void()>& writes) {
  try {
    execute("BEGIN IMMEDIATE");
    writes();
    execute("COMMIT");
    return {};
  } catch (const std::runtime_error& error) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    return fail("{}", error.what());
  }
}

Result<Database> Database::open(const std::filesystem::path& path) {
  Database database(path);
  try {
    // SQLite would take the empty file for a new one, and delete the log that has the data.
    std::error_code absent;
    const auto log_size = std::filesystem::file_size(path.native() + "-wal", absent);
    if (!absent && log_size > 0 && std::filesystem::file_size(path, absent) == 0)
      database.fail_as_damaged("it is empty");

    sqlite3* connection = nullptr;
    const int code = sqlite3_open(path.c_str(), &connection);
    database.connection_ = {connection, sqlite3_close_v2};
    database.check(code);
    database.prepare_file();
    database.load();
    database.migrate();
  } catch (const std::runtime_error& error) {
    return fail("{}", error.what());
  }
  return database;
}

void Database::close() {
  statements_.clear();
  connection_.reset();
}

void Database::prepare_file() {
  sqlite3* connection = connection_.get();
  sqlite3_busy_timeout(connection, 2000);
  sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  const bool is_new = query("SELECT count(*) FROM sqlite_master").only_number() == 0;
  const std::int64_t version = query("PRAGMA user_version").only_number();
  if (version > format_version) {
    throw std::runtime_error(fmt::format(
        "{} has format version {}, and this Ramify knows only up to {}. Use the newer Ramify that "
        "wrote it, or another --state directory",
        path_.native(), version, format_version));
  }
  if (!is_new && (version < 1 || query("PRAGMA application_id").only_number() != application_id))
    fail_as_damaged("it is not a Ramify queue");
  if (Rows report = query("PRAGMA quick_check(1)"); report.next() && report.bytes(0) != "ok")
    fail_as_damaged(words(report.bytes(0), "\n").back());
  sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);

  execute("PRAGMA journal_mode = WAL");
  execute("PRAGMA synchronous = FULL");
  if (!is_new) return;
  const std::string creation =
      fmt::format("BEGIN; {} PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT", schema,
                  application_id, format_version);
  check(sqlite3_exec(connection, creation.c_str(), nullptr, nullptr, nullptr));
}

// Version 2 only added fields to the records, so those of version 1 are read as they are. The table
// of responses needs no new version, since an older Ramify ignores it.
void Database::migrate() {
  if (query("PRAGMA user_version").only_number() == 1) execute("PRAGMA user_version = 2");
  execute("CREATE TABLE IF NOT EXISTS responses (token BLOB PRIMARY KEY, record BLOB)");
  execute(
      "CREATE TABLE IF NOT EXISTS runs (job INTEGER, run INTEGER, record BLOB, PRIMARY KEY (job, "
      "run))");
  execute(
      "CREATE TABLE IF NOT EXISTS running_steps (job INTEGER, number INTEGER, record BLOB, "
      "PRIMARY KEY (job, number)) WITHOUT ROWID");
}

void Database::put(proto::Job job) {
  // An older Ramify knows a result only by its text.
  if (job.has_result()) job.mutable_result()->set_why(format_result(label_of(job), job.result()));
  execute(
      "INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (id) DO UPDATE SET ended = ?4, "
      "record = ?5",
      job.id(), script_id(job), job.token(), has_ended(job), job.SerializeAsString());
  if (client::task_count(job) > 1)
    execute("DELETE FROM jobs WHERE id > ? AND id < ?", job.id(), ids_of(job).end);
}

// If this id is amid the tasks of a row, it and the later ones get a row of their own.
void Database::split_at(std::uint32_t id) {
  const Jobs row =
      read<proto::Job>("SELECT record FROM jobs WHERE id <= ? ORDER BY id DESC LIMIT 1", id);
  if (row.empty() || row[0].id() == id || ids_of(row[0]).end <= id) return;
  put(narrowed_to(row[0], {row[0].id(), id}));
  put(narrowed_to(row[0], {id, ids_of(row[0]).end}));
}

Status Database::submit(std::span<const proto::Job> jobs, const proto::BatchScript& script) {
  return transact([&] {
    for (const proto::Job& job : jobs) put(job);
    execute("REPLACE INTO scripts VALUES (?, ?)", script_id(jobs.front()),
            script.SerializeAsString());
  });
}

void Database::add_response(const std::string& token, RpcResponse response) {
  unsaved_responses_[token] = std::move(response);
}

std::optional<RpcResponse> Database::find_response(const std::string& token) {
  if (unsaved_responses_.contains(token)) return unsaved_responses_[token];
  auto found = read<RpcResponse>("SELECT record FROM responses WHERE token = ?", token);
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

Status Database::save(const Records& records) {
  if (records.empty() && unsaved_responses_.empty()) return {};
  Status saved = transact([&] {
    for (const auto& [token, response] : unsaved_responses_) {
      execute("REPLACE INTO responses VALUES (?, ?)", token, response.SerializeAsString());
      execute("DELETE FROM responses WHERE rowid <= last_insert_rowid() - ?", max_responses_kept);
    }
    RangeSet<JobId> tasks;
    for (const proto::Job& job : records.jobs) {
      if (job.has_task()) tasks.insert(ids_of(job));
    }
    for (const Range range : tasks.ranges()) {
      split_at(range.first);
      split_at(range.end);
    }
    for (const proto::Job& job : records.jobs) put(job);
    for (const proto::Job& run : records.ended_runs) {
      run.result().has_requeue()
          ? execute("REPLACE INTO runs VALUES (?, ?, ?)", run.id(), run.restarts(),
                    run.SerializeAsString())
          : execute("DELETE FROM runs WHERE job = ? AND run = ?", run.id(), run.restarts());
    }
    for (const LogEntry& event : records.events) {
      execute("INSERT INTO events VALUES (?, ?, ?, ?)", number(event.job), store_time(event.time),
              event.step, event.text);
    }
    for (const auto& [job, step] : records.running_steps) {
      execute("REPLACE INTO running_steps VALUES (?, ?, ?)", number(job), step.number(),
              step.SerializeAsString());
    }
    for (const auto& [job, step] : records.ended_steps) {
      execute("DELETE FROM running_steps WHERE job = ? AND number = ?", number(job), step.number());
      execute("REPLACE INTO steps VALUES (?, ?, ?)", number(job), step.number(),
              step.SerializeAsString());
    }
    for (const proto::NodeRecord& node : records.nodes)
      execute("REPLACE INTO nodes VALUES (?, ?)", node.name(), node.SerializeAsString());
    if (!records.reservations) return;
    execute("DELETE FROM reservations");
    for (const proto::Reservation& reservation : *records.reservations)
      execute("INSERT INTO reservations VALUES (?)", reservation.SerializeAsString());
  });
  if (saved) unsaved_responses_.clear();
  return saved;
}

Records Database::load() {
  Records records;
  records.jobs = read<proto::Job>("SELECT record FROM jobs WHERE NOT ended ORDER BY script, id");
  // A file is loaded once before it is migrated, and an older one lacks this table.
  if (query("SELECT 1 FROM sqlite_master WHERE name = 'running_steps'").next()) {
    for (Rows rows = query("SELECT job, record FROM running_steps"); rows.next();) {
      JobStep step;
      if (!deserialize(rows.bytes(1), step)) fail_as_damaged("a record cannot be read");
      records.running_steps.emplace_back(static_cast<JobId>(rows.number(0)), std::move(step));
    }
  }
  records.nodes = read<proto::NodeRecord>("SELECT record FROM nodes");
  records.reservations = read<proto::Reservation>("SELECT record FROM reservations");
  std::set<std::pair<std::uint32_t, std::uint32_t>> awaited;
  for (const proto::Job& job : records.jobs) {
    for (const auto& each : job.dependencies()) awaited.emplace(each.first_job(), each.end_job());
  }
  for (const auto& [first, end] : awaited) {
    for (const proto::Job& job : jobs(first, end)) {
      if (has_failed(job)) records.failed_jobs.insert(ids_of(job));
    }
  }
  return records;
}

std::uint32_t Database::next_job_id() {
  const auto last = read<proto::Job>("SELECT record FROM jobs ORDER BY id DESC LIMIT 1");
  return last.empty() ? 1 : client::id_after(last.front());
}

std::optional<JobId> Database::find_submission(const std::string& token) {
  const std::int64_t id = query("SELECT min(id) FROM jobs WHERE token = ?", token).only_number();
  return id > 0 ? std::optional(static_cast<JobId>(id)) : std::nullopt;
}

Jobs Database::jobs(std::uint32_t first, std::uint32_t end) {
  Jobs found = read<proto::Job>(
      "SELECT record FROM jobs WHERE id >= ifnull((SELECT max(id) FROM jobs WHERE id <= ?1), 0) "
      "AND id < ?2 ORDER BY id",
      first, end);
  std::erase_if(found, [&](const auto& job) { return first >= end || ids_of(job).end <= first; });
  for (proto::Job& job : found) {
    if (client::task_count(job) > 1) job = narrowed_to(job, {first, end});
  }
  return found;
}

proto::BatchScript Database::script_of(const proto::Job& job) {
  auto found = read<proto::BatchScript>("SELECT record FROM scripts WHERE id = ?", script_id(job));
  if (found.empty() || found[0].command().empty()) fail_as_damaged("a job's script is missing");
  return std::move(found[0]);
}

bool Database::has_script(const proto::Job& job) {
  return query("SELECT 1 FROM scripts WHERE id = ?", script_id(job)).next();
}

Jobs Database::earlier_runs_of(JobId job) {
  return read<proto::Job>("SELECT record FROM runs WHERE job = ? ORDER BY run", number(job));
}

std::vector<JobStep> Database::ended_steps_of(JobId job) {
  return read<JobStep>("SELECT record FROM steps WHERE job = ? ORDER BY number", number(job));
}

std::vector<LogEntry> Database::events_of(JobId job) {
  std::vector<LogEntry> events;
  Rows rows =
      query("SELECT time, step, text FROM events WHERE job = ? ORDER BY rowid", number(job));
  while (rows.next())
    events.push_back({job, load_time(rows.number(0)), rows.bytes(1), rows.bytes(2)});
  return events;
}

}  // namespace ramify::controller
