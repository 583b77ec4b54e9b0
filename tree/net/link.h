#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "base/event_loop.h"
#include "tree/net/byte_stream.h"
#include "tree/net/mux.h"
#include "tree/net/secure_channel.h"

namespace ramify::tree::net {

// Moves a Mux's frames through a Cipher and over a Conduit. It may be destroyed from any of its
// callbacks but those of Traffic.
class Link {
 public:
  enum class HandshakeEnd { authenticated, first_frame };

  // Until it is attached, a link reports one of these and then waits.
  struct Handshake {
    HandshakeEnd ends_at;
    Callback on_success;
    Callback on_failure;
  };

  struct Handlers {
    std::function<Status(Delivery)> on_message;
    Callback on_frames_taken;
    std::function<void(const Error&)> on_lost;
  };

  // When a peer's silence means that it is lost. A peer that is only stopped is silent too.
  struct Heartbeat {
    Duration timeout;  // Zero for ever.
    // Asked when the time is up, with what Conduit::peer_answers says.
    std::function<bool(std::optional<bool> is_reachable)> is_lost;
  };

  Link(EventLoop& loop, std::unique_ptr<ByteStream> stream, const Credentials& credentials,
       Handshake handshake, std::string_view already_read = {});
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() { close(); }

  bool is_authenticated() const { return channel_.is_authenticated(); }

  const Error& handshake_error() const { return failure_; }

  // Requires a trial that has been passed.
  void attach(Mux& mux, Handlers handlers);
  // Begins the heartbeats. Requires an attached link.
  void start_heartbeats(Heartbeat heartbeat);
  // Stops all I/O and callbacks. Safe at any time.
  void close();

 private:
  void read();
  void continue_handshake();
  void deliver_frames();
  void write();
  void schedule_write();
  void send_heartbeat();
  void on_error(const Error& error);

  std::unique_ptr<ByteStream> stream_;
  Timer next_read_;
  Timer next_write_;
  SecureChannel channel_;
  Handshake handshake_;
  Error failure_;
  std::optional<Frame> first_frame_;
  Mux* mux_ = nullptr;
  Handlers handlers_;

  Heartbeat heartbeat_;
  Timer next_beat_;
  int silent_beats_ = 0;
};

}  // namespace ramify::tree::net
