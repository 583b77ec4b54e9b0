#pragma once

#include "tree/net/link.h"

namespace ramify::tree::net {

// A link that carries nothing but whole messages, each way, between holders of one secret.
class MessageLink {
 public:
  // How a peer that is stopped counts. Its kernel still answers for it.
  enum class StoppedPeer { is_lost, is_alive };

  // The channel may be destroyed from `closed`, and from no other.
  struct Events {
    Callback on_open;
    std::function<Status(std::string_view)> on_message;
    std::function<void(const Error&)> on_close;
  };

  MessageLink(EventLoop& loop, Fd socket, const Secret& secret, Credentials::Side side,
              Events events);

  bool is_open() const { return is_open_; }
  int socket() const { return socket_; }
  void set_stopped(StoppedPeer stopped) { stopped_ = stopped; }

  template <class Message>
  void send(const Message& message) {
    mux_.send(Stream::control, {serialize(message)});
  }

 private:
  void open();
  void close(const Error& error);

  Events events_;
  int socket_;
  Mux mux_;
  Link link_;
  Timer timer_;
  bool is_open_ = false;
  StoppedPeer stopped_ = StoppedPeer::is_alive;
};

}  // namespace ramify::tree::net
