#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/fd.h"

namespace ramify::farm {

// Holds the file of tasks, or one stream of a task's output until the task has ended. All but its
// last few kilobytes are in a temporary file that has no name.
class Spool {
 public:
  Status append(std::string_view data);
  // Blocks until all is written. Returns errno, or 0.
  int copy_to(int fd) const;
  // Gives up all that it holds, as a file that is read from its start.
  Result<Fd> to_file() &&;

  std::uint64_t size() const { return size_; }
  bool ends_line() const { return ends_line_; }

 private:
  Status write_out(std::string_view data);

  Fd file_;
  std::string tail_;
  std::uint64_t size_ = 0;
  bool ends_line_ = true;
};

}  // namespace ramify::farm
