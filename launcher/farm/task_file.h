#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/os/worker_thread.h"
#include "launcher/farm/task_parser.h"

namespace ramify::farm {

// A farm's open file of tasks, which may be a pipe.
struct TaskFile {
  std::string name;  // For messages.
  std::shared_ptr<Fd> fd;
  std::optional<std::uint64_t> count;  // Of its tasks, if it can be read twice.

  // "-" is standard input. A regular file is checked whole, so that a bad one starts no task. It is
  // also copied, or rewriting it during the farm would run fragments of lines.
  static Result<TaskFile> open(const std::string& path);
};

// Reads the tasks one block at a time, on a thread, since a pipe's writer may take its time.
class TaskReader {
 public:
  struct Events {
    TaskParser::OnTask on_task;
    Callback on_block_read;
    std::function<void(const Error&)> on_failed;
  };

  TaskReader(EventLoop& loop, const TaskFile& file, Events events);

  // Does nothing while a block is being read, or after the end.
  void read_block();
  bool has_ended() const { return has_ended_; }
  const std::string& shell() const { return parser_.shell(); }

 private:
  void on_read(const Result<std::string>& block);

  const TaskFile& file_;
  Events events_;
  TaskParser parser_;
  os::WorkerThread worker_;
  bool is_reading_ = false;
  bool has_ended_ = false;
};

}  // namespace ramify::farm
