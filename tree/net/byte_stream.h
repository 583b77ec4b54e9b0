#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "base/event_loop.h"

namespace ramify::tree::net {

// A stream of bytes each way, which never blocks. It may be destroyed from its callbacks.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // As read_some and write_some.
  virtual ReadResult read() = 0;
  virtual std::optional<std::size_t> write(std::string_view bytes) = 0;
  // Each calls back once.
  virtual void when_readable(Callback task) = 0;
  virtual void when_writable(Callback task) = 0;

  // Whether the peer's kernel still answers, as it does for a process that is only stopped.
  // Nothing, if there is no telling.
  virtual std::optional<bool> peer_is_reachable() = 0;
};

// A socket, or two pipes.
struct Duplex {
  Fd in;
  Fd out;  // Unset if `in` serves both ways.
};

std::unique_ptr<ByteStream> make_byte_stream(EventLoop& loop, Duplex fds);

}  // namespace ramify::tree::net
