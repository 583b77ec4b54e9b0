#pragma once

#include <list>

#include "launcher/client/job_record.h"
#include "tree/net/message_link.h"

namespace ramify::client {

// An authenticated connection to the controller, which reconnects whenever it is lost.
class Connection {
 public:
  struct Events {
    Callback opened;
    std::function<void(proto::RpcResponse)> received;
    std::function<void(const Error&)> failed;  // For each loss and each failed attempt.
  };

  Connection(EventLoop& loop, proto::ControllerEndpoint endpoint,
             tree::net::MessageLink::StoppedPeer stopped, Duration silence_timeout, Events events);

  bool is_open() const { return open_ != nullptr; }
  const proto::ControllerEndpoint& endpoint() const { return endpoint_; }
  // The request is dropped if the connection is not open.
  void send(const proto::RpcRequest& request);

 private:
  using Attempts = std::list<std::optional<tree::net::MessageLink>>;

  void dial();
  void on_open(Attempts::iterator attempt);
  void on_close(Attempts::iterator attempt, const Error& error);
  void retry_later(const Error& error);

  EventLoop& loop_;
  proto::ControllerEndpoint endpoint_;
  tree::net::MessageLink::StoppedPeer stopped_;
  Duration silence_timeout_;
  Events events_;
  Attempts attempts_;
  tree::net::MessageLink* open_ = nullptr;
  Timer redial_;
  Duration backoff_{};
  std::optional<Error> refusal_;  // Of the current attempts. It says more than another's timeout.
};

// Identifies this machine and its pid namespace: where it is equal, a pid means the same process.
std::string machine_id();

}  // namespace ramify::client
