#include "test/sim/queue/disk.h"

#include <sqlite3.h>

#include <utility>
#include <vector>

#include "test/sim/event_queue.h"

namespace ramify::sim::queue {
namespace {

constexpr const char* database_path = "/simulated/queue.db";

int on_commit(void*) {
  ++(Disk::times_full > 0 ? Disk::failed_commits : Disk::commits);
  return Disk::times_full;
}

int on_connection(sqlite3* connection, char**, const sqlite3_api_routines*) {
  sqlite3_commit_hook(connection, on_commit, nullptr);
  return SQLITE_OK;
}

}  // namespace

Disk::Disk() {
  sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  sqlite3_vfs* memory = sqlite3_vfs_find("memdb");
  require(memory != nullptr, "this SQLite cannot share a database in memory. Use 3.36 or later");
  sqlite3_vfs_register(memory, 1);
  // SQLite wants the function cast to this type.
  sqlite3_auto_extension(reinterpret_cast<void (*)()>(on_connection));
  sqlite3_open(database_path, &connection_);
  std::vector<std::string> tables;
  for (auto rows = database().sql().query("SELECT name FROM sqlite_master WHERE type = 'table'");
       rows.next();)
    tables.emplace_back(rows.bytes(0));
  // A new database has a few rows, which an erasure restores from copies.
  execute("ATTACH ':memory:' AS new");
  for (const std::string& table : tables) {
    execute(fmt::format("CREATE TABLE new.{0} AS SELECT * FROM main.{0}", table));
    erasure_ += fmt::format("DELETE FROM main.{};", table);
    if (database().sql().query("SELECT 1 FROM " + table).next())
      erasure_ += fmt::format("INSERT INTO main.{0} SELECT * FROM new.{0};", table);
  }
}

Disk::~Disk() { sqlite3_close(connection_); }

controller::Database& Disk::database() {
  if (database_) return *database_;
  auto opened = controller::Database::open(database_path);
  if (!opened) throw Violation(opened.error().message);
  return database_.emplace(std::move(*opened));
}

void Disk::erase() {
  times_full = 0;
  execute(fmt::format("BEGIN; {} COMMIT", erasure_));
}

void Disk::execute(const std::string& sql) {
  const int code = sqlite3_exec(connection_, sql.c_str(), nullptr, nullptr, nullptr);
  require(code == SQLITE_OK, "{}: {}", sql, sqlite3_errmsg(connection_));
}

}  // namespace ramify::sim::queue
