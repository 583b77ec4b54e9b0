#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/os/worker_thread.h"
#include "base/step_result.h"
#include "launcher/farm/spool.h"
#include "launcher/farm/task_log.h"

namespace ramify::farm {

// Whether this process's standard output and standard error are one file, such as a terminal.
bool streams_are_one_file();

// Writes the tasks' output, the farm's messages and its log, in order and on a thread.
class Printer {
 public:
  // Its parts are written in this order. So the log never has a task whose output was lost.
  struct Entry {
    Spool output;
    Spool errors;
    std::string message;
    std::string record;
  };

  struct Events {
    Callback on_written;
    std::function<void(StepResult)> on_failed;  // Runs once. Only messages are written afterwards.
  };

  Printer(EventLoop& loop, const TaskLog* log, Events events);

  void add(Entry entry);
  void print(std::string message) { add({.message = std::move(message)}); }
  // Keeps this line below the output on a terminal. An empty one removes it.
  void show_progress(std::string_view line);

  bool is_idle() const { return !is_writing_; }
  // Whether so much is unread that no further task should start.
  bool is_behind() const;

 private:
  struct Streams;

  void write_waiting();

  Events events_;
  std::shared_ptr<Streams> streams_;  // Only the thread uses it.
  os::WorkerThread worker_;
  std::vector<Entry> waiting_;
  std::string progress_;
  bool progress_has_changed_ = false;
  std::uint64_t waiting_bytes_ = 0;
  bool is_writing_ = false;
  bool has_failed_ = false;
};

}  // namespace ramify::farm
