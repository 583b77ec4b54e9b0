#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "base/os/worker_thread.h"
#include "launcher/step/line_merger.h"
#include "tree/net/credit.h"

namespace ramify::step {

// The launcher's standard output or error. While the reader is slow, parcels wait here, and so keep
// their senders' windows closed.
class OutputWriter {
 public:
  struct Events {
    Callback on_written;
    std::function<void(StepResult)> on_failed;  // Once. All later output is discarded.
  };

  // `name` is for messages, and must outlive the writer.
  OutputWriter(EventLoop& loop, int fd, std::string_view name, spec::OutputStyle style,
               Events events);

  // `mark` is for the merger.
  void add(tree::net::CreditedMessage fragment, std::uint32_t mark);
  void add_own(std::string line);
  void show_status(std::string_view line);
  // No rank will write any more.
  void finish();
  int fd() const { return fd_; }
  bool is_finished() const { return finished_; }
  bool all_written() const;

 private:
  struct Item {
    tree::net::CreditedMessage parcel;
    bool own;
    std::uint32_t mark = 0;
  };

  void flush();
  void write_batch();
  void on_batch_written(int error);

  int fd_;
  std::string_view name_;
  Events events_;
  LineMerger merger_;
  os::WorkerThread worker_;
  Timer timer_;
  std::deque<Item> waiting_;
  std::shared_ptr<std::string> batch_ = std::make_shared<std::string>();
  bool writing_ = false;

  bool pipe_widened_ = false;
  bool finished_ = false;
  bool broken_ = false;

  // The merger's clock stands still while the reader holds us up: no rank is to blame for that.
  Clock::duration time_blocked_{};
  std::optional<TimePoint> blocked_since_;
};

}  // namespace ramify::step
