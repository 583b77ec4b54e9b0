#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"

struct sqlite3;
struct sqlite3_stmt;

// The queue's connection to SQLite. Values are always bound, and never become part of the SQL.
namespace ramify::controller {

// Its text names the file, and says what to do.
struct DatabaseError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Texts in lower case. In SQL, has_any(?, list) looks for the items of a list in a bound set.
using TextSet = std::set<std::string, std::less<>>;
// Whether an item of the comma-separated list is in the set, in any case.
bool has_any(const TextSet& wanted, std::string_view list);

// All functions but transact() report a failure by throwing DatabaseError.
class SqlConnection {
 public:
  // The result of a query. No other query with the same SQL may be made while it lives.
  class Rows {
   public:
    Rows(const SqlConnection& connection, sqlite3_stmt* statement);

    bool next();
    // NULL reads as 0, or as no bytes.
    std::int64_t number(int column) const;
    std::uint32_t id(int column) const { return static_cast<std::uint32_t>(number(column)); }
    std::string_view bytes(int column) const;  // It is valid until next().
    std::int64_t only_number() { return next() ? number(0) : 0; }

    template <class Message>
    Message record(int column = 0) const {
      Message message;
      if (!deserialize(bytes(column), message))
        connection_.fail_as_damaged("a record cannot be read");
      return message;
    }

   private:
    const SqlConnection& connection_;
    std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
  };

  // Until allow_writes() is called, even closing the connection leaves the file as it is.
  explicit SqlConnection(std::filesystem::path path);
  void allow_writes();
  void close();

  template <class... Values>
  Rows query(std::string_view sql, const Values&... values) {
    sqlite3_stmt* statement = prepare(sql);
    [[maybe_unused]] int index = 0;
    (bind(statement, ++index, values), ...);
    return {*this, statement};
  }
  // Returns how many rows it has changed.
  template <class... Values>
  std::int64_t execute(std::string_view sql, const Values&... values) {
    query(sql, values...).next();
    return changes();
  }
  template <class Message, class... Values>
  std::vector<Message> read(std::string_view sql, const Values&... values) {
    std::vector<Message> records;
    for (Rows rows = query(sql, values...); rows.next();) records.push_back(rows.record<Message>());
    return records;
  }
  // Runs several statements, which have no parameters.
  void execute_script(const std::string& sql);
  // If this fails, it has changed nothing.
  Status transact(const std::function<void()>& writes);
  // Moves the write-ahead log into the file and empties it, unless another program is reading.
  void checkpoint();
  // Writes the database, as of one moment, to a new file that only its owner can read. It works
  // even if the database's own files have been removed, and reports a failure by its result.
  Status copy_to(const std::filesystem::path& file) const;

  const std::filesystem::path& path() const { return path_; }
  [[noreturn]] void fail_as_damaged(std::string_view detail) const;

 private:
  sqlite3_stmt* prepare(std::string_view sql);
  void bind(sqlite3_stmt* statement, int index, std::int64_t value) const;
  void bind(sqlite3_stmt* statement, int index, const std::string& bytes) const;
  void bind(sqlite3_stmt* statement, int index, const TextSet& texts) const;
  std::int64_t changes() const;
  void check(int code) const;

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_{nullptr, nullptr};
  std::map<std::string, std::shared_ptr<sqlite3_stmt>, std::less<>> statements_;
};

}  // namespace ramify::controller
