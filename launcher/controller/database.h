#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/controller/records.h"
#include "launcher/controller/sql_connection.h"

namespace ramify::controller {

class HistoryWriter;

// How much more one response may hold. A read that takes a budget stops once that is spent, but
// gives at least one record.
class Budget {
 public:
  explicit Budget(std::size_t bytes = std::numeric_limits<std::size_t>::max()) : left_(bytes) {}

  // Even a small record takes time to handle, and room once it is parsed.
  void spend(std::size_t bytes) { left_ -= std::min(left_, bytes + cost_of_record); }
  bool is_spent() const { return left_ == 0; }
  std::size_t left() const { return left_; }

 private:
  static constexpr std::size_t cost_of_record = 256;
  std::size_t left_;
};

// Stores the queue and its history in SQLite. A write that has returned is on the disk, and one
// that has failed has changed nothing. A failed read throws DatabaseError.
class Database {
 public:
  // Migrates an older file, so the caller must hold the lock of the state directory. Writes nothing
  // to a file that is damaged, newer or someone else's.
  static Result<Database> open(const std::filesystem::path& path);
  // Reads the live jobs, the nodes and the reservations from a file of any format that is known.
  // It changes nothing, and so needs no lock.
  static Result<Records> read_queue(const std::filesystem::path& path);
  void close() { sql_.close(); }

  Status submit(std::span<const proto::Job> jobs, const proto::BatchScript& script);
  Status save(const Records& records);

  // The response is stored by the next save() that succeeds, with the effects of its request.
  void add_response(const std::string& token, RpcResponse response);
  std::optional<RpcResponse> find_response(const std::string& token);

  // Leaves out the events, and the jobs that have ended.
  Records load();
  std::uint32_t next_job_id();
  std::optional<JobId> find_submission(const std::string& token);
  // A record of many tasks is narrowed to those that are in the range.
  Jobs jobs(std::uint32_t first, std::uint32_t end,
            std::size_t max_records = std::numeric_limits<std::size_t>::max());
  proto::BatchScript script_of(const proto::Job& job);
  bool has_script(const proto::Job& job);

  // These begin at the run or the step with the number `first`.
  Jobs earlier_runs_of(JobId job, std::uint32_t first = 0, Budget budget = Budget());
  std::vector<JobStep> ended_steps_of(JobId job, std::uint32_t run = 0, std::uint32_t first = 0,
                                      Budget budget = Budget());
  std::vector<proto::StepReport> step_reports_of(JobId job, std::uint32_t run, Range steps);
  // The events that concern any of the record's tasks, in the order in which they were written.
  std::vector<LogEntry> events_of(const proto::Job& job, std::uint64_t skipped, Budget budget);
  std::vector<LogEntry> events_of(JobId job);

  // For history.h and history_pruning.h.
  SqlConnection& sql() { return sql_; }

 private:
  explicit Database(const std::filesystem::path& path) : sql_(path) {}

  Records load_queue();
  void put(const proto::Job& job, HistoryWriter& history);
  void put_jobs(std::span<const proto::Job> jobs, HistoryWriter& history);
  void split_at(std::uint32_t id, HistoryWriter& history);
  void put_earlier_run(const proto::Job& run, HistoryWriter& history);
  void put_events_and_steps(const Records& records);

  SqlConnection sql_;
  std::map<std::string, RpcResponse> unsaved_responses_;
};

// Calls `read`, which returns a Result, and gives a failure of the database as its error.
template <class Read>
auto reading_database(const Read& read) -> decltype(read()) {
  try {
    return read();
  } catch (const DatabaseError& error) {
    return fail("{}", error.what());
  }
}

}  // namespace ramify::controller
