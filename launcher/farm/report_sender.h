#pragma once

#include <deque>
#include <memory>
#include <string_view>

#include "launcher/agent/reporter.h"
#include "launcher/farm/task.h"

namespace ramify::farm {

// Sends a host's FarmReports. All travel in the output stream, so an attempt's outcome cannot
// overtake its output, and a launcher that is behind slows the tasks that write.
class ReportSender {
 public:
  ReportSender(EventLoop& loop, const agent::Reporter& reporter);

  // The next report. What is added to it waits for one of the calls below.
  proto::FarmReport& next() { return next_; }
  void send_soon();
  // Lets the outcomes of very short tasks share a message.
  void send_within(Duration delay);

  void add_output(AttemptId id, bool is_errors, std::string_view data);
  bool has_room() const { return window_.has_room(); }
  // Those that wait are resumed in turn.
  void await_room(std::weak_ptr<Callback> resume) { stalled_.push_back(std::move(resume)); }

 private:
  void send();
  void resume_stalled();

  const agent::Reporter& reporter_;
  proto::FarmReport next_;
  std::size_t output_bytes_ = 0;
  std::deque<std::weak_ptr<Callback>> stalled_;
  Timer next_send_;
  Timer next_resume_;
  tree::net::CreditWindow window_;
};

}  // namespace ramify::farm
