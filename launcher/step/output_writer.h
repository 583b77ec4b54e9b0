#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "base/os/worker_thread.h"
#include "launcher/step/line_merger.h"
#include "tree/net/credit.h"

namespace ramify::step {

// Writes the launcher's standard output or error on a thread. While the reader is slow, fragments
// wait here and keep their credit, which stops their senders.
class OutputWriter {
 public:
  struct Events {
    Callback on_written;
    std::function<void(StepResult)> on_failed;  // Runs once. Later output is discarded.
  };

  // `name` is for messages, and must outlive the writer.
  OutputWriter(EventLoop& loop, int fd, std::string_view name, LineMerger merger, Events events);

  // `mark` is 0 or LineMerger::errors_mark.
  void add(tree::net::CreditedMessage fragment, std::uint32_t mark);
  void show_status(std::string_view line);
  // No rank will write any more.
  void finish();
  void reopen();
  int fd() const { return fd_; }
  bool is_finished() const { return finished_; }
  bool all_written() const { return waiting_.empty() && !writing_; }

 private:
  void flush();
  void write_batch();
  void on_batch_written(int error);

  int fd_;
  std::string_view name_;
  Events events_;
  LineMerger merger_;
  os::WorkerThread worker_;
  Timer timer_;
  std::deque<std::pair<tree::net::CreditedMessage, std::uint32_t>> waiting_;  // With their marks.
  std::shared_ptr<std::string> batch_ = std::make_shared<std::string>();
  bool writing_ = false;

  bool pipe_widened_ = false;
  bool finished_ = false;
  bool broken_ = false;

  // The merger's clock stops while the reader blocks the writer, so that its timeouts measure only
  // the ranks' delays.
  Clock::duration time_blocked_{};
  std::optional<TimePoint> blocked_since_;
};

}  // namespace ramify::step
