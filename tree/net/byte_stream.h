#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/event_loop.h"

namespace ramify::tree::net {

// A non-blocking, two-way byte stream: the transport beneath a Link. It may be destroyed from its
// callbacks.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // These behave as read_some and write_some do.
  virtual ReadResult read() = 0;
  virtual std::optional<std::size_t> write(std::string_view bytes) = 0;
  // Each of these calls back once.
  virtual void when_readable(Callback task) = 0;
  virtual void when_writable(Callback task) = 0;

  // Whether the peer's kernel still answers, as it does for a stopped process. Unset if unknown.
  virtual std::optional<bool> peer_is_reachable() = 0;
  // Unset unless the stream is a TCP connection.
  virtual std::optional<std::string> local_address() { return std::nullopt; }
};

// The descriptors of a two-way stream: one socket, or two pipes.
struct Duplex {
  Fd in;
  Fd out;  // Unset if `in` is a socket.
};

std::unique_ptr<ByteStream> make_byte_stream(EventLoop& loop, Duplex fds);

}  // namespace ramify::tree::net
