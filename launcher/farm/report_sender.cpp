#include "launcher/farm/report_sender.h"

namespace ramify::farm {

ReportSender::ReportSender(EventLoop& loop, const agent::Reporter& reporter)
    : reporter_(reporter), next_send_(loop), next_resume_(loop), window_([this](std::size_t) {
        if (!stalled_.empty()) next_resume_.soon([this] { resume_stalled(); });
      }) {}

void ReportSender::send_soon() {
  next_send_.soon([this] { send(); });
}

void ReportSender::send_within(Duration delay) {
  if (!next_send_.pending()) next_send_.after(delay, [this] { send(); });
}

void ReportSender::add_output(AttemptId id, bool is_errors, std::string_view data) {
  constexpr std::size_t max_output_bytes = std::size_t{32} * 1024;
  proto::FarmReport::Output& block = *next_.add_output();
  block.set_id(number(id));
  block.set_is_errors(is_errors);
  block.set_data(data.data(), data.size());
  output_bytes_ += tree::net::cost_of(data.size());
  if (output_bytes_ >= max_output_bytes) send();
}

void ReportSender::send() {
  next_send_.cancel();
  next_.set_host(number(reporter_.host()));
  reporter_.overlay().pass_output(tree::net::Stream::output, window_.charge(serialize(next_)));
  next_.Clear();
  output_bytes_ = 0;
}

void ReportSender::resume_stalled() {
  while (has_room() && !stalled_.empty()) {
    const std::shared_ptr<Callback> resume = stalled_.front().lock();
    stalled_.pop_front();
    if (resume) (*resume)();
  }
}

}  // namespace ramify::farm
