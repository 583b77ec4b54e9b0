#pragma once

#include "tree/net/link.h"

namespace ramify::tree::net {

// A Link with a single stream of messages in each direction, between holders of a shared secret. A
// cluster's controller uses it with its clients and node daemons.
class MessageLink {
 public:
  // How long the peer may be silent. The controller and the daemons use the short one, so that the
  // controller never takes a link that a command has given up on for that command's exit.
  static constexpr std::chrono::seconds short_timeout{6}, long_timeout{20};

  // How to treat a peer that is silent although its kernel still answers, as after SIGSTOP.
  enum class StoppedPeer { is_lost, is_alive };

  // The link may be destroyed from on_close, and from no other callback. The error's code is
  // `other` if the peer has closed the link.
  struct Events {
    Callback on_open;
    std::function<Status(std::string_view)> on_message;
    std::function<void(const Error&)> on_close;
  };

  MessageLink(EventLoop& loop, Fd socket, const Secret& secret, Credentials::Side side,
              Duration silence_timeout, Events events);

  bool is_open() const { return is_open_; }
  int socket() const { return socket_; }
  void set_stopped(StoppedPeer stopped) { stopped_ = stopped; }
  void limit_messages(std::size_t size) { mux_.limit_control_messages(size); }
  std::size_t buffered() const { return mux_.buffered(); }
  void close(const Error& error);  // It calls on_close later.

  template <class Message>
  void send(const Message& message) {
    send(serialize(message));
  }
  void send(Bytes message) { mux_.send(Stream::control, {std::move(message)}); }

 private:
  void open(Duration silence_timeout);

  Events events_;
  int socket_;
  Mux mux_;
  Link link_;
  Timer timer_;
  bool is_open_ = false;
  bool is_closing_ = false;
  StoppedPeer stopped_ = StoppedPeer::is_alive;
};

}  // namespace ramify::tree::net
