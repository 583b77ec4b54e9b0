#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace ramify::farm {

// A command must fit into a program's arguments, for which Linux usually allows 2 MiB.
inline constexpr std::size_t max_command_size = std::size_t{1536} * 1024;

// Finds the tasks in a file that arrives in blocks. It skips a byte order mark, blank lines and
// comments, joins a line that ends in a backslash to the next, and holds no more than one task. It
// does no I/O.
class TaskParser {
 public:
  using OnTask = std::function<void(std::uint64_t line, std::string_view command)>;

  // `name` is the file's, for messages.
  TaskParser(std::string name, OnTask on_task)
      : name_(std::move(name)), on_task_(std::move(on_task)) {}

  // An empty block marks the end.
  Status feed(std::string_view block);
  // What follows #! in the first line, if that names a shell. It is known before the first task.
  const std::string& shell() const { return shell_; }

 private:
  void choose_separator(std::string_view block);
  void end_line(bool is_last);

  std::string name_;
  OnTask on_task_;
  std::string partial_;
  std::string shell_;
  std::uint64_t line_ = 1;  // Where `partial_` began.
  std::uint64_t joined_lines_ = 0;
  char separator_ = 0;  // Unknown until the first line has ended.
};

}  // namespace ramify::farm
