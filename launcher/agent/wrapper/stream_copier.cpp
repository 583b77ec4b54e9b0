#include "launcher/agent/wrapper/stream_copier.h"

#include <poll.h>

#include <array>

#include "base/text.h"

namespace ramify::agent::wrapper {

StreamCopier::StreamCopier(Fd source, std::vector<Sink> sinks)
    : source_(std::move(source)), sinks_(std::move(sinks)), thread_([this] { copy(); }) {}

int StreamCopier::finish() {
  stop_.writer = Fd();
  if (thread_.joinable()) thread_.join();
  return error_;
}

void StreamCopier::copy() {
  constexpr std::size_t max_after_stop = std::size_t{2} * 1024 * 1024;  // Twice the largest pipe.
  for (std::size_t after_stop = 0; after_stop < max_after_stop;) {
    std::array<pollfd, 2> watched{{{source_.get(), POLLIN}, {stop_.reader.get(), POLLIN}}};
    poll(watched.data(), watched.size(), -1);
    const bool is_stopped = watched[1].revents != 0;
    // A terminal passes bytes on a moment after they are written, unless it is polled.
    if (is_stopped && poll(watched.data(), 1, 0) == 0) break;
    if (watched[0].revents == 0) continue;
    const ReadResult block = read_some(source_.get());
    if (block.ended) break;
    write_to_sinks(block.data);
    if (is_stopped) after_stop += block.data.size();
  }
  for (const auto& [fd, label] : sinks_) {
    if (is_mid_line_ && !label.empty()) write_all(fd, "\n");
  }
}

void StreamCopier::write_to_sinks(std::string_view block) {
  if (block.empty()) return;
  for (const auto& [fd, label] : sinks_) {
    std::string text;
    for (std::string_view rest = block; !rest.empty();) {
      if (!is_mid_line_ || rest.size() < block.size()) text += label;
      const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size()) + 1);
      text += line;
      rest.remove_prefix(line.size());
    }
    if (const int error = write_all(fd, text); error_ == 0) error_ = error;
  }
  is_mid_line_ = !block.ends_with('\n');
}

}  // namespace ramify::agent::wrapper
