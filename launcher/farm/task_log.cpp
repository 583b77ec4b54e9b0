#include "launcher/farm/task_log.h"

#include <fmt/chrono.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/duration.h"
#include "base/file.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "tree/net/crypto.h"

namespace ramify::farm {
namespace {

constexpr int log_version = 1;

// SQLite keeps a database without a name in a file that it has unlinked, beyond the cache.
constexpr const char* index_schema = R"(
    PRAGMA page_size = 1024; PRAGMA cache_size = -256; PRAGMA journal_mode = OFF;
    CREATE TABLE succeeded (digest, occurrence, PRIMARY KEY (digest, occurrence)) WITHOUT ROWID;
    CREATE TABLE seen (digest INTEGER PRIMARY KEY, count);
    BEGIN)";

// A farm that has just been killed may hold the lock a moment longer. A file system without locks
// does not stop a farm.
bool lock_log(const Fd& file) {
  const TimePoint deadline = Clock::now() + std::chrono::seconds(1);
  while (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(Duration(10));
  }
  return true;
}

// The text is "DIGEST.OCCURRENCE".
std::optional<TaskKey> parse_key(std::string_view text) {
  constexpr int hexadecimal = 16;
  TaskKey key;
  const std::string_view digest = text.substr(0, text.find('.'));
  const auto parsed = std::from_chars(digest.begin(), digest.end(), key.digest, hexadecimal);
  key.occurrence = parse_number<std::uint64_t>(text.substr(text.find('.') + 1)).value_or(0);
  return parsed.ptr == digest.end() && key.occurrence > 0 ? std::optional(key) : std::nullopt;
}

std::string_view state_name(const Outcome& outcome) {
  switch (outcome.cause()) {
    case Outcome::TIMED_OUT: return "timed_out";
    case Outcome::OUT_OF_MEMORY: return "out_of_memory";
    case Outcome::INTERRUPTED: return "interrupted";
    case Outcome::HOST_LOST: return "host_lost";
    default: return is_success(outcome) ? "succeeded" : "failed";
  }
}

// A command need not be UTF-8.
std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

tl::unexpected<Error> index_failure(const std::string& path) {
  return fail("cannot keep an index of {} in a temporary file. Set TMPDIR to a folder with room",
              quote(path));
}

}  // namespace

TaskLog::TaskLog(std::string path, Fd file)
    : path_(std::move(path)),
      file_(std::make_shared<Fd>(std::move(file))),
      index_(std::make_unique<controller::SqlConnection>("")) {
  index_->execute_script(index_schema);
}

Result<TaskLog> TaskLog::open(const std::string& path) {
  Fd file = open_output(path, OpenMode::append);
  struct stat info{};
  if (!file || fstat(file.get(), &info) != 0)
    return fail("cannot write the log {}: {}", quote(path), errno_text());
  const bool is_regular = S_ISREG(info.st_mode);
  if (is_regular &&
      (is_same_file(file.get(), STDOUT_FILENO) || is_same_file(file.get(), STDERR_FILENO)))
    return fail("the tasks' output would overwrite the log {}. Name another", quote(path));
  if (is_regular && !lock_log(file))
    return fail("another farm is using the log {}. Wait for it, or name another", quote(path));
  try {
    TaskLog log(path, std::move(file));
    if (const Status loaded = is_regular ? log.load() : Status(); !loaded)
      return fail(loaded.error());
    return log;
  } catch (const controller::DatabaseError&) {
    return index_failure(path);
  }
}

Status TaskLog::load() {
  std::ifstream in(path_, std::ios::binary);
  std::string line;
  off_t start = 0;
  for (std::uint64_t count = 1; std::getline(in, line); ++count) {
    const std::string_view text = trim(line);
    const bool is_valid = text.empty() || add_record(text);
    // A kill or a full disk cuts the last line short, and a crash may leave zeros there.
    const bool is_cut =
        !is_valid && in.eof() && (text.starts_with(R"({")") || text == "{" || text.front() == '\0');
    if (!is_valid && !is_cut) {
      return fail("{}:{}: this is not a line of a farm's log. Remove it, or name another log",
                  path_, count);
    }
    if (is_cut && ftruncate(file_->get(), start) != 0)
      return fail("cannot remove the unfinished last line of {}: {}", quote(path_), errno_text());
    if (!is_cut && in.eof()) write_all(file_->get(), "\n");
    start += static_cast<off_t>(line.size()) + 1;
  }
  if (!in.eof()) return fail("cannot read the log {}: {}", quote(path_), errno_text());
  return {};
}

bool TaskLog::add_record(std::string_view line) {
  const auto record = nlohmann::json::parse(line, nullptr, false);
  const auto text_of = [&](const char* name) -> std::string_view {
    const auto field = record.find(name);
    if (field == record.end() || !field->is_string()) return {};
    return field->get_ref<const std::string&>();
  };
  const auto key = parse_key(text_of("id"));
  if (key && text_of("state") == "succeeded") {
    successes_ += index_->execute("INSERT OR IGNORE INTO succeeded VALUES (?, ?)",
                                  static_cast<std::int64_t>(key->digest),
                                  static_cast<std::int64_t>(key->occurrence));
  }
  return key.has_value();
}

Result<bool> TaskLog::identify(Task& task) {
  task.key.digest = tree::net::digest(trim(task.command));
  const auto digest = static_cast<std::int64_t>(task.key.digest);
  try {
    const std::int64_t occurrence =
        index_->query("SELECT count FROM seen WHERE digest = ?", digest).only_number() + 1;
    index_->execute("REPLACE INTO seen VALUES (?, ?)", digest, occurrence);
    task.key.occurrence = occurrence;
    constexpr std::string_view find = "SELECT 1 FROM succeeded WHERE digest = ? AND occurrence = ?";
    return successes_ > 0 && index_->query(find, digest, occurrence).next();
  } catch (const controller::DatabaseError&) {
    return index_failure(path_);
  }
}

std::string format_record(const Attempt& attempt, const Outcome& outcome, std::string_view hosts,
                          std::chrono::system_clock::time_point end) {
  const Task& task = attempt.task;
  const std::chrono::microseconds duration(outcome.microseconds());
  const auto start = std::chrono::floor<Duration>(end - duration).time_since_epoch();
  const bool has_status = outcome.cause() != Outcome::HOST_LOST;
  return fmt::format(
      R"({{"version":{},"line":{},"state":"{}","status":{},"attempt":{},"hosts":{},)"
      R"("started":"{:%FT%T}.{:03}Z","seconds":{:.6f},"command":{},"id":"{:016x}.{}"}})"
      "\n",
      log_version, task.line, state_name(outcome),
      has_status ? std::to_string(os::status_of(outcome.wait_status())) : "null",
      task.next_attempt(), json_string(hosts), fmt::gmtime(start / std::chrono::seconds(1)),
      (start % std::chrono::seconds(1)).count(), std::chrono::duration<double>(duration).count(),
      json_string(task.command), task.key.digest, task.key.occurrence);
}

}  // namespace ramify::farm
