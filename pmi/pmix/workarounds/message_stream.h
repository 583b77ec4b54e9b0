#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "pmi/pmix/workarounds/protocol.h"

namespace ramify::pmi::pmix::workarounds {

// Splits one direction of a relayed connection into libpmix's messages, whose framing is the same
// from 3.2 to 6. A wanted message is buffered and taken out whole. The others pass through in
// pieces, however large they are.
class MessageStream {
 public:
  static constexpr std::size_t header_size = 16;

  struct Handlers {
    // `prefix` is the first few bytes of the body.
    std::function<bool(MessageTag tag, std::string_view prefix)> wants;
    std::function<void(MessageTag tag, std::string_view body)> take;
  };

  // The first `preamble` bytes are not a message, and pass through.
  MessageStream(std::size_t preamble, Handlers handlers)
      : passing_(preamble), handlers_(std::move(handlers)) {}

  void feed(std::string_view bytes);
  // Adds a message to the output at the next boundary between messages.
  void insert(MessageTag tag, std::string_view body);

  std::string_view output() const { return std::string_view(output_).substr(sent_); }
  void consume(std::size_t size);

 private:
  std::size_t bytes_needed() const;
  void on_held_bytes();
  void pass(std::string_view bytes);

  std::size_t passing_;  // The bytes left of a message that is passing through.
  std::string held_;     // The next message's header, and as much of its body as is needed.
  bool is_wanted_ = false;
  std::string inserted_;
  std::string output_;
  std::size_t sent_ = 0;
  std::uint32_t sender_ = 0;
  Handlers handlers_;
};

}  // namespace ramify::pmi::pmix::workarounds
