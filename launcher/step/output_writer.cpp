#include "launcher/step/output_writer.h"

#include <fcntl.h>

#include <utility>

namespace ramify::step {
namespace {

constexpr std::size_t batch_size = std::size_t{256} * 1024;
constexpr int wide_pipe_size = 1024 * 1024;

}  // namespace

OutputWriter::OutputWriter(EventLoop& loop, int fd, std::string_view name, LineMerger merger,
                           Events events)
    : fd_(fd),
      name_(name),
      events_(std::move(events)),
      merger_(std::move(merger)),
      worker_(loop),
      timer_(loop) {}

void OutputWriter::add(tree::net::CreditedMessage fragment, std::uint32_t mark) {
  waiting_.emplace_back(std::move(fragment), mark);
  flush();
}

void OutputWriter::show_status(std::string_view line) {
  if (blocked_since_) return;
  merger_.show_status(line);
  flush();
}

void OutputWriter::finish() {
  finished_ = true;
  flush();
}

void OutputWriter::reopen() {
  if (!std::exchange(finished_, false)) return;
  merger_.end_line();
  flush();
}

void OutputWriter::flush() {
  if (blocked_since_) return;
  const TimePoint real_now = Clock::now();
  const TimePoint now = real_now - time_blocked_;

  for (; !waiting_.empty(); waiting_.pop_front()) {
    if (merger_.output().size() >= batch_size) write_batch();
    if (merger_.output().size() >= batch_size) {
      blocked_since_ = real_now;
      return;
    }
    const auto& [message, mark] = waiting_.front();
    if (const auto fragment = overlay::OutputFragment::decode(message.bytes.view()))
      merger_.add({Rank{number(fragment->rank) | mark}, fragment->form, fragment->text}, now);
  }

  finished_ ? merger_.finish(now) : merger_.tick(now);
  if (const auto due = merger_.deadline()) timer_.at(*due + time_blocked_, [this] { flush(); });
  write_batch();
}

void OutputWriter::write_batch() {
  if (broken_) merger_.output().clear();
  if (writing_ || merger_.output().empty()) return;
  writing_ = true;
  batch_->clear();
  batch_->swap(merger_.output());

  // A flood through a pipe of the usual size spends its time waking the reader.
  if (batch_->size() >= batch_size && !std::exchange(pipe_widened_, true))
    fcntl(fd_, F_SETPIPE_SZ, wide_pipe_size);
  worker_.run([this, fd = fd_, batch = batch_] {
    return [this, error = write_all(fd, *batch)] { on_batch_written(error); };
  });
}

void OutputWriter::on_batch_written(int error) {
  writing_ = false;
  broken_ = error != 0;
  if (blocked_since_) time_blocked_ += Clock::now() - *std::exchange(blocked_since_, std::nullopt);
  if (broken_) events_.on_failed(write_failure(name_, error));
  flush();
  events_.on_written();
}

}  // namespace ramify::step
