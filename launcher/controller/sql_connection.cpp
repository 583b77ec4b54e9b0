#include "launcher/controller/sql_connection.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/fd.h"
#include "base/text.h"

namespace ramify::controller {
namespace {

constexpr int busy_timeout_ms = 2000;
constexpr const char* text_set_type = "TextSet";

void has_any_in_sql(sqlite3_context* context, int /*count*/, sqlite3_value** arguments) {
  const auto* set = static_cast<const TextSet*>(sqlite3_value_pointer(arguments[0], text_set_type));
  const auto* list = static_cast<const char*>(sqlite3_value_blob(arguments[1]));
  const auto size = static_cast<std::size_t>(sqlite3_value_bytes(arguments[1]));
  sqlite3_result_int(context, set && has_any(*set, {list, size}) ? 1 : 0);
}

}  // namespace

bool has_any(const TextSet& wanted, std::string_view list) {
  for (std::size_t begin = 0, end = 0; begin <= list.size(); begin = end + 1) {
    end = std::min(list.find(',', begin), list.size());
    if (wanted.contains(lowercase(list.substr(begin, end - begin)))) return true;
  }
  return false;
}

SqlConnection::Rows::Rows(const SqlConnection& connection, sqlite3_stmt* statement)
    : connection_(connection), statement_(statement, sqlite3_reset) {}

bool SqlConnection::Rows::next() {
  const int code = sqlite3_step(statement_.get());
  if (code != SQLITE_ROW && code != SQLITE_DONE) connection_.check(code);
  return code == SQLITE_ROW;
}

std::int64_t SqlConnection::Rows::number(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

std::string_view SqlConnection::Rows::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  const auto size = static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column));
  return data ? std::string_view(data, size) : "";
}

SqlConnection::SqlConnection(std::filesystem::path path) : path_(std::move(path)) {
  // SQLite would take the empty file for a new one, and delete the log that has the data.
  std::error_code absent;
  const auto log_size = std::filesystem::file_size(path_.native() + "-wal", absent);
  if (!absent && log_size > 0 && std::filesystem::file_size(path_, absent) == 0)
    fail_as_damaged("it is empty");

  sqlite3* connection = nullptr;
  constexpr int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
  const int code = sqlite3_open_v2(path_.c_str(), &connection, flags, nullptr);
  connection_ = {connection, sqlite3_close_v2};
  check(code);
  sqlite3_busy_timeout(connection, busy_timeout_ms);
  sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  check(sqlite3_create_function(connection, "has_any", 2, SQLITE_UTF8, nullptr, has_any_in_sql,
                                nullptr, nullptr));
}

void SqlConnection::allow_writes() {
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
  // The log is cut back to 8 MiB after a large transaction has stretched it.
  execute_script(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608");
}

void SqlConnection::close() {
  statements_.clear();
  connection_.reset();
}

void SqlConnection::execute_script(const std::string& sql) {
  check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

Status SqlConnection::transact(const std::function<void()>& writes) {
  try {
    execute("BEGIN IMMEDIATE");
    writes();
    execute("COMMIT");
    return {};
  } catch (const DatabaseError& error) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    return fail("{}", error.what());
  }
}

void SqlConnection::checkpoint() {
  sqlite3_busy_timeout(connection_.get(), 0);
  sqlite3_wal_checkpoint_v2(connection_.get(), nullptr, SQLITE_CHECKPOINT_TRUNCATE, nullptr,
                            nullptr);
  sqlite3_busy_timeout(connection_.get(), busy_timeout_ms);
}

Status SqlConnection::copy_to(const std::filesystem::path& file) const {
  unlink(file.c_str());
  if (!Fd(open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR)))
    return fail("cannot write {}: {}", file.native(), errno_text());
  sqlite3* opened = nullptr;
  int code = sqlite3_open(file.c_str(), &opened);
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> copy(opened, sqlite3_close_v2);
  if (code == SQLITE_OK) {
    sqlite3_backup* backup = sqlite3_backup_init(opened, "main", connection_.get(), "main");
    code = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(opened);
    sqlite3_backup_finish(backup);
  }
  if (code == SQLITE_DONE) return {};
  unlink(file.c_str());
  return fail("cannot copy {} to {}: {}", path_.native(), file.native(), sqlite3_errstr(code));
}

sqlite3_stmt* SqlConnection::prepare(std::string_view sql) {
  if (const auto known = statements_.find(sql); known != statements_.end())
    return known->second.get();
  sqlite3_stmt* prepared = nullptr;
  check(sqlite3_prepare_v2(connection_.get(), sql.data(), static_cast<int>(sql.size()), &prepared,
                           nullptr));
  statements_[std::string(sql)].reset(prepared, sqlite3_finalize);
  return prepared;
}

void SqlConnection::bind(sqlite3_stmt* statement, int index, std::int64_t value) const {
  check(sqlite3_bind_int64(statement, index, value));
}

void SqlConnection::bind(sqlite3_stmt* statement, int index, const std::string& bytes) const {
  check(sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), SQLITE_TRANSIENT));
}

void SqlConnection::bind(sqlite3_stmt* statement, int index, const TextSet& texts) const {
  check(
      sqlite3_bind_pointer(statement, index, const_cast<TextSet*>(&texts), text_set_type, nullptr));
}

std::int64_t SqlConnection::changes() const { return sqlite3_changes(connection_.get()); }

void SqlConnection::check(int code) const {
  if (code == SQLITE_OK) return;
  std::string detail = sqlite3_errmsg(connection_.get());
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
    fail_as_damaged(detail);
  const int cause = sqlite3_system_errno(connection_.get());
  if (code != SQLITE_FULL && cause != 0) detail += fmt::format(" ({})", errno_text(cause));
  const bool lacks_room = code == SQLITE_FULL || code == SQLITE_IOERR;
  const char* advice = lacks_room ? "Make room on that disk" : "Check that directory";
  throw DatabaseError(fmt::format("cannot write {}: {}. {}", path_.native(), detail, advice));
}

void SqlConnection::fail_as_damaged(std::string_view detail) const {
  throw DatabaseError(
      fmt::format("{} is damaged: {}. It is left as it is. Restore a copy, or move it aside to "
                  "start with an empty queue",
                  path_.native(), quote(detail)));
}

}  // namespace ramify::controller
