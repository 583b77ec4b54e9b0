#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/fd.h"
#include "launcher/controller/sql_connection.h"
#include "launcher/farm/task.h"

namespace ramify::farm {

// A farm's log, with a line of JSON for each attempt that has ended: see docs/farm.md. What earlier
// runs have left there is indexed in a temporary database, so its length costs no memory.
class TaskLog {
 public:
  // Creates the file or reads it, and locks it against another farm.
  static Result<TaskLog> open(const std::string& path);

  // Gives the next task of the file its key. Returns whether an earlier run has completed it.
  Result<bool> identify(Task& task);
  std::uint64_t earlier_successes() const { return successes_; }

  const std::string& path() const { return path_; }
  // For appending. It is shared with the thread that writes.
  const std::shared_ptr<Fd>& file() const { return file_; }

 private:
  TaskLog(std::string path, Fd file);

  Status load();
  bool add_record(std::string_view line);

  std::string path_;
  std::shared_ptr<Fd> file_;
  std::unique_ptr<controller::SqlConnection> index_;
  std::uint64_t successes_ = 0;
};

// The log's line for an attempt, with its newline.
std::string format_record(const Attempt& attempt, const Outcome& outcome, std::string_view hosts,
                          std::chrono::system_clock::time_point end);

}  // namespace ramify::farm
