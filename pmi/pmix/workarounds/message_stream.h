#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "pmi/pmix/workarounds/protocol.h"

namespace ramify::pmi::pmix::workarounds {

// One direction of a connection to libpmix, as it passes through. Messages that are wanted are
// taken out whole. The others flow on piece by piece, however large they are.
class MessageStream {
 public:
  static constexpr std::size_t header_size = 16;

  struct Handlers {
    // `opening` is the first few bytes of the body.
    std::function<bool(MessageTag tag, std::string_view prefix)> wants;
    std::function<void(MessageTag tag, std::string_view body)> take;
  };

  // The stream begins with so many bytes that are not a message.
  MessageStream(std::size_t preamble, Handlers handlers)
      : passing_(preamble), handlers_(std::move(handlers)) {}

  void feed(std::string_view bytes);
  // Adds a message to the output, as soon as that is between two others.
  void insert(MessageTag tag, std::string_view body);

  std::string_view output() const { return std::string_view(output_).substr(sent_); }
  void consume(std::size_t size);

 private:
  std::size_t bytes_needed() const;
  void on_enough();
  void pass(std::string_view bytes);

  std::size_t passing_;  // What remains of a message that flows through.
  std::string held_;     // A message's header and as much of its body as has been needed.
  bool is_wanted_ = false;
  std::string inserted_;
  std::string output_;
  std::size_t sent_ = 0;
  std::uint32_t sender_ = 0;
  Handlers handlers_;
};

}  // namespace ramify::pmi::pmix::workarounds
