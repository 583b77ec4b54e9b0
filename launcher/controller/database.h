#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>

#include "launcher/controller/records.h"

struct sqlite3;
struct sqlite3_stmt;

namespace ramify::controller {

// Raise this, and migrate older files, whenever an older Ramify could misread tables or records.
inline constexpr int format_version = 2;

// Stores the queue and its history in SQLite. A write that has returned is on the disk, and one
// that has failed has changed nothing. A failed read throws, since the file was sound when opened.
class Database {
 public:
  // Writes nothing to a file that is damaged, newer or someone else's.
  static Result<Database> open(const std::filesystem::path& path);
  void close();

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
  Jobs jobs(std::uint32_t first, std::uint32_t end);
  proto::BatchScript script_of(const proto::Job& job);
  bool has_script(const proto::Job& job);
  Jobs earlier_runs_of(JobId job);
  std::vector<JobStep> ended_steps_of(JobId job);
  std::vector<LogEntry> events_of(JobId job);

 private:
  class Rows;

  explicit Database(std::filesystem::path path) : path_(std::move(path)) {}

  void prepare_file();
  void migrate();
  void put(proto::Job job);
  void split_at(std::uint32_t id);
  Status transact(const std::function<void()>& writes);
  template <class... Values>
  Rows query(const char* sql, const Values&... values);
  template <class... Values>
  void execute(const char* sql, const Values&... values);
  template <class Message, class... Values>
  std::vector<Message> read(const char* sql, const Values&... values);
  void check(int code) const;
  [[noreturn]] void fail_as_damaged(std::string_view detail) const;

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_{nullptr, nullptr};
  std::unordered_map<const char*, std::shared_ptr<sqlite3_stmt>> statements_;
  std::map<std::string, RpcResponse> unsaved_responses_;
};

}  // namespace ramify::controller
