#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "base/event_loop.h"
#include "tree/net/byte_stream.h"
#include "tree/net/mux.h"
#include "tree/net/secure_channel.h"

namespace ramify::tree::net {

// An authenticated, encrypted connection. It moves a Mux's frames through a SecureChannel and over
// a ByteStream, and sends heartbeats. It may be destroyed from its Handshake callbacks and from
// on_lost, but not from the other Handlers.
class Link {
 public:
  // A side that may be reached by several connections waits for a frame to learn which was chosen.
  enum class HandshakeEnd { authenticated, first_frame };

  // A new link calls one of these callbacks, and then waits to be attached.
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

  // Decides when a silent peer is lost. A peer that is only stopped (SIGSTOP) is silent too.
  struct Heartbeat {
    Duration timeout;  // Zero turns heartbeats off.
    // Called after the timeout, with the result of ByteStream::peer_is_reachable.
    std::function<bool(std::optional<bool> is_reachable)> is_lost;
    // Silence is measured in heartbeats that we send, which leaves out time when we were busy or
    // stopped. This many are sent within the timeout.
    int beats = 10;
    std::optional<Farewell> farewell;  // For a peer that is lost, in case it returns.
  };

  Link(EventLoop& loop, std::unique_ptr<ByteStream> stream, const Credentials& credentials,
       Handshake handshake, std::string_view already_read = {});
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() { close(); }

  bool is_authenticated() const { return channel_.is_authenticated(); }
  std::optional<std::string> local_address() const { return stream_->local_address(); }
  const Error& handshake_error() const { return handshake_error_; }

  // Starts carrying the Mux's frames. The handshake must have succeeded.
  void attach(Mux& mux, Handlers handlers);
  // The link must be attached.
  void start_heartbeats(Heartbeat heartbeat);
  // Stops all I/O and callbacks. It may be called at any time.
  void close();
  // Stops all callbacks, but keeps the stream until the peer has read the farewell and closed it.
  // It does nothing unless the link is attached.
  void close_with(Farewell farewell);

 private:
  void detach();
  void await_end();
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
  Error handshake_error_;
  int write_error_ = 0;  // The kernel reports a socket's error only once, and maybe to a write.
  std::optional<Frame> first_frame_;
  Mux* mux_ = nullptr;
  bool is_closing_ = false;
  Handlers handlers_;

  Heartbeat heartbeat_;
  Timer next_beat_;
  int silent_beats_ = 0;
};

}  // namespace ramify::tree::net
