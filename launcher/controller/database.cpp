#include "launcher/controller/database.h"

#include <utility>

#include "launcher/controller/history.h"
#include "launcher/controller/schema.h"

namespace ramify::controller {
namespace {

constexpr int max_responses_kept = 10'000;

std::uint32_t script_id(const proto::Job& job) { return submission_ids_of(job).first; }

template <class Message>
std::vector<Message> read_within(SqlConnection::Rows rows, Budget budget) {
  std::vector<Message> records;
  while ((records.empty() || !budget.is_spent()) && rows.next()) {
    budget.spend(rows.bytes(0).size());
    records.push_back(rows.record<Message>());
  }
  return records;
}

}  // namespace

Result<Database> Database::open(const std::filesystem::path& path) {
  return reading_database([&]() -> Result<Database> {
    Database database(path);
    const int version = check_format(database.sql_);
    if (version > 0) database.load_queue();  // A record may be damaged in a file that is not.
    if (const Status ready = migrate(database.sql_, version); !ready) return fail(ready.error());
    return database;
  });
}

Result<Records> Database::read_queue(const std::filesystem::path& path) {
  if (std::error_code absent; !std::filesystem::exists(path, absent)) return Records();
  return reading_database([&]() -> Result<Records> {
    Database database(path);
    return check_format(database.sql_) > 0 ? database.load_queue() : Records();
  });
}

void Database::put(const proto::Job& job, HistoryWriter& history) {
  sql_.execute(
      "INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (id) DO UPDATE SET ended = ?4, "
      "record = ?5",
      job.id(), script_id(job), job.token(), has_ended(job), job.SerializeAsString());
  const bool has_many = client::task_count(job) > 1;
  if (has_many) sql_.execute("DELETE FROM jobs WHERE id > ? AND id < ?", job.id(), ids_of(job).end);
  if (has_many || job.restarts() > 0) history.remove_jobs(ids_of(job));
  if (has_ended(job)) history.add_job(job);
}

// The records replace the rows of their ids, however those tasks were grouped before.
void Database::put_jobs(std::span<const proto::Job> jobs, HistoryWriter& history) {
  RangeSet<JobId> tasks;
  for (const proto::Job& job : jobs) {
    if (job.has_task()) tasks.insert(ids_of(job));
  }
  for (const Range range : tasks.ranges()) {
    split_at(range.first, history);
    split_at(range.end, history);
  }
  for (const proto::Job& job : jobs) put(job, history);
}

// If this id is amid the tasks of a row, it and the later ones get a row of their own.
void Database::split_at(std::uint32_t id, HistoryWriter& history) {
  const std::uint32_t first = row_at_or_before(sql_, id);
  if (first == id) return;
  const Jobs row = sql_.read<proto::Job>("SELECT record FROM jobs WHERE id = ?", first);
  if (row.empty() || ids_of(row[0]).end <= id) return;
  put(narrowed_to(row[0], {first, id}), history);
  put(narrowed_to(row[0], {id, ids_of(row[0]).end}), history);
}

void Database::put_earlier_run(const proto::Job& run, HistoryWriter& history) {
  if (run.result().has_requeue()) {
    sql_.execute("REPLACE INTO runs VALUES (?, ?, ?)", run.id(), run.restarts(),
                 run.SerializeAsString());
    history.add_earlier_run(run);
  } else {
    sql_.execute("DELETE FROM runs WHERE job = ? AND run = ?", run.id(), run.restarts());
    history.remove_earlier_run(run);
  }
}

void Database::put_events_and_steps(const Records& records) {
  for (const LogEntry& event : records.events) {
    sql_.execute("INSERT INTO events VALUES (?1, ?2, ?3, ?4, nullif(?1 + ?5, ?1 + 1))",
                 number(event.job), store_time(event.time), event.step, event.text, event.tasks);
  }
  for (const auto& [job, step] : records.running_steps) {
    sql_.execute("REPLACE INTO running_steps VALUES (?, ?, ?)", number(job), step.number(),
                 step.SerializeAsString());
  }
  for (const auto& [job, run, step] : records.ended_steps) {
    sql_.execute("DELETE FROM running_steps WHERE job = ? AND number = ?", number(job),
                 step.number());
    sql_.execute("REPLACE INTO ended_steps VALUES (?, ?, ?, ?)", number(job), run, step.number(),
                 step.SerializeAsString());
  }
  for (const proto::StepReport& report : records.step_reports) {
    sql_.execute("REPLACE INTO step_reports VALUES (?, ?, ?, ?, ?, ?)", report.job(),
                 report.restarts(), report.step(), report.node(), report.serial(),
                 report.SerializeAsString());
  }
}

Status Database::submit(std::span<const proto::Job> jobs, const proto::BatchScript& script) {
  return sql_.transact([&] {
    HistoryWriter history(sql_);
    for (const proto::Job& job : jobs) put(job, history);
    history.flush();
    sql_.execute("REPLACE INTO scripts VALUES (?, ?)", script_id(jobs.front()),
                 script.SerializeAsString());
  });
}

void Database::add_response(const std::string& token, RpcResponse response) {
  unsaved_responses_[token] = std::move(response);
}

std::optional<RpcResponse> Database::find_response(const std::string& token) {
  if (unsaved_responses_.contains(token)) return unsaved_responses_[token];
  auto found = sql_.read<RpcResponse>("SELECT record FROM responses WHERE token = ?", token);
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

Status Database::save(const Records& records) {
  if (records.empty() && unsaved_responses_.empty()) return {};
  Status saved = sql_.transact([&] {
    for (const auto& [token, response] : unsaved_responses_) {
      sql_.execute("REPLACE INTO responses VALUES (?, ?)", token, response.SerializeAsString());
      sql_.execute("DELETE FROM responses WHERE rowid <= last_insert_rowid() - ?",
                   max_responses_kept);
    }
    HistoryWriter history(sql_);
    put_jobs(records.jobs, history);
    for (const proto::Job& run : records.ended_runs) put_earlier_run(run, history);
    history.flush();
    put_events_and_steps(records);
    for (const proto::NodeRecord& node : records.nodes)
      sql_.execute("REPLACE INTO nodes VALUES (?, ?)", node.name(), node.SerializeAsString());
    if (!records.reservations) return;
    sql_.execute("DELETE FROM reservations");
    for (const proto::Reservation& reservation : *records.reservations)
      sql_.execute("INSERT INTO reservations VALUES (?)", reservation.SerializeAsString());
  });
  if (saved) unsaved_responses_.clear();
  return saved;
}

// These tables are the same in every format.
Records Database::load_queue() {
  return {
      .jobs = sql_.read<proto::Job>("SELECT record FROM jobs WHERE NOT ended ORDER BY script, id"),
      .nodes = sql_.read<proto::NodeRecord>("SELECT record FROM nodes"),
      .reservations = sql_.read<proto::Reservation>("SELECT record FROM reservations")};
}

Records Database::load() {
  Records records = load_queue();
  for (auto rows = sql_.query("SELECT job, record FROM running_steps"); rows.next();)
    records.running_steps.emplace_back(JobId{rows.id(0)}, rows.record<JobStep>(1));
  RangeSet<JobId> awaited;
  for (const proto::Job& job : records.jobs) {
    for (const auto& each : job.dependencies())
      awaited.insert(Range{each.first_job(), each.end_job()});
  }
  for (const Range ids : awaited.ranges()) records.failed_jobs |= stored_failures(sql_, ids);
  return records;
}

// No id is used twice, even if the latest jobs have been pruned.
std::uint32_t Database::next_job_id() {
  const auto last = sql_.read<proto::Job>("SELECT record FROM jobs ORDER BY id DESC LIMIT 1");
  const auto after_pruned =
      static_cast<std::uint32_t>(sql_.query("SELECT end_id FROM pruned").only_number());
  return std::max(after_pruned, last.empty() ? 1 : client::id_after(last.front()));
}

std::optional<JobId> Database::find_submission(const std::string& token) {
  const auto id = sql_.query("SELECT min(id) FROM jobs WHERE token = ?", token).only_number();
  return id > 0 ? std::optional(static_cast<JobId>(id)) : std::nullopt;
}

Jobs Database::jobs(std::uint32_t first, std::uint32_t end, std::size_t max_records) {
  Jobs found;
  auto rows = sql_.query(
      "SELECT record FROM jobs WHERE id >= ifnull((SELECT max(id) FROM jobs WHERE id <= ?1), 0) "
      "AND id < ?2 ORDER BY id",
      first, end);
  while (first < end && found.size() < max_records && rows.next()) {
    auto job = rows.record<proto::Job>();
    if (ids_of(job).end <= first) continue;
    found.push_back(client::task_count(job) > 1 ? narrowed_to(job, {first, end}) : std::move(job));
  }
  return found;
}

proto::BatchScript Database::script_of(const proto::Job& job) {
  auto found =
      sql_.read<proto::BatchScript>("SELECT record FROM scripts WHERE id = ?", script_id(job));
  if (found.empty() || found[0].command().empty())
    sql_.fail_as_damaged("a job's script is missing");
  return std::move(found[0]);
}

bool Database::has_script(const proto::Job& job) {
  return sql_.query("SELECT 1 FROM scripts WHERE id = ?", script_id(job)).next();
}

Jobs Database::earlier_runs_of(JobId job, std::uint32_t first, Budget budget) {
  return read_within<proto::Job>(
      sql_.query("SELECT record FROM runs WHERE job = ? AND run >= ? ORDER BY run", number(job),
                 first),
      budget);
}

std::vector<JobStep> Database::ended_steps_of(JobId job, std::uint32_t run, std::uint32_t first,
                                              Budget budget) {
  return read_within<JobStep>(
      sql_.query("SELECT record FROM ended_steps WHERE job = ? AND run = ? AND number >= ? "
                 "ORDER BY number",
                 number(job), run, first),
      budget);
}

std::vector<proto::StepReport> Database::step_reports_of(JobId job, std::uint32_t run,
                                                         Range steps) {
  return sql_.read<proto::StepReport>(
      "SELECT record FROM step_reports WHERE job = ? AND run = ? AND step >= ? AND step < ?",
      number(job), run, steps.first, steps.end);
}

// One job's own events are read in the order of the index, so a long log is not sorted.
std::vector<LogEntry> Database::events_of(const proto::Job& job, std::uint64_t skipped,
                                          Budget budget) {
  const std::string query = fmt::format(
      "SELECT rowid, job, end_id, time, step, text FROM events WHERE {} UNION ALL "
      "SELECT rowid, job, end_id, time, step, text FROM events INDEXED BY events_of_many_tasks "
      "WHERE job >= ?3 AND job < ?1 AND end_id > ?1 ORDER BY 1 LIMIT -1 OFFSET ?4",
      client::task_count(job) == 1 ? "job = ?1" : "job >= ?1 AND job < ?2");
  auto rows = sql_.query(query, job.id(), ids_of(job).end, script_id(job), skipped);
  std::vector<LogEntry> events;
  while ((events.empty() || !budget.is_spent()) && rows.next()) {
    const std::uint32_t tasks = rows.id(2) == 0 ? 1 : rows.id(2) - rows.id(1);
    events.push_back({JobId{rows.id(1)}, load_time(rows.number(3)), std::string(rows.bytes(4)),
                      std::string(rows.bytes(5)), tasks});
    budget.spend(events.back().text.size());
  }
  return events;
}

std::vector<LogEntry> Database::events_of(JobId job) {
  const Jobs found = jobs(number(job), number(job) + 1);
  return found.empty() ? std::vector<LogEntry>() : events_of(found.front(), 0, Budget());
}

}  // namespace ramify::controller
