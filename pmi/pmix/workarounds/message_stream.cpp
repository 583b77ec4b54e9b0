#include "pmi/pmix/workarounds/message_stream.h"

#include <algorithm>
#include <utility>

namespace ramify::pmi::pmix::workarounds {
namespace {

constexpr std::size_t prefix_size = 5;  // Enough for a request's command.

struct StreamHeader {
  std::uint32_t sender;
  MessageTag tag;
  std::size_t size;
};

StreamHeader header_of(std::string_view message) {
  Reader reader(IntegerFormat::fixed, message);
  return {reader.uint32(), MessageTag{reader.uint32()}, reader.uint32()};
}

}  // namespace

void MessageStream::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view piece =
        bytes.substr(0, passing_ > 0 ? passing_ : bytes_needed() - held_.size());
    bytes.remove_prefix(piece.size());
    if (passing_ > 0) {
      pass(piece);
    } else {
      held_ += piece;
      while (!held_.empty() && held_.size() == bytes_needed()) on_held_bytes();
    }
  }
}

std::size_t MessageStream::bytes_needed() const {
  if (held_.size() < header_size) return header_size;
  const std::size_t size = header_of(held_).size;
  return header_size + (is_wanted_ ? size : std::min(size, prefix_size));
}

void MessageStream::on_held_bytes() {
  const auto [sender, tag, size] = header_of(held_);
  sender_ = sender;
  if (is_wanted_) {
    is_wanted_ = false;
    handlers_.take(tag, std::string_view(std::exchange(held_, {})).substr(header_size));
  } else if (handlers_.wants(tag, std::string_view(held_).substr(header_size))) {
    is_wanted_ = true;
  } else {
    passing_ = header_size + size;
    pass(std::exchange(held_, {}));
  }
}

void MessageStream::pass(std::string_view bytes) {
  output_ += bytes;
  passing_ -= bytes.size();
  if (passing_ == 0) output_ += std::exchange(inserted_, {});
}

void MessageStream::insert(MessageTag tag, std::string_view body) {
  Writer header(IntegerFormat::fixed);
  header.uint32(sender_)
      .uint32(number(tag))
      .uint32(static_cast<std::uint32_t>(body.size()))
      .uint32(0);
  (passing_ > 0 ? inserted_ : output_).append(header.bytes()).append(body);
}

// This frees the buffer too, since a host may have hundreds of clients.
void MessageStream::consume(std::size_t size) {
  sent_ += size;
  if (sent_ < output_.size()) return;
  std::string().swap(output_);
  sent_ = 0;
}

}  // namespace ramify::pmi::pmix::workarounds
