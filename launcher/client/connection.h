#pragma once

#include <list>

#include "launcher/client/job_record.h"
#include "tree/net/message_link.h"

namespace ramify::client {

// An authenticated connection to the controller, which reconnects whenever it is lost. If the
// controller defers it, it comes back when it was told to, and counts as open meanwhile.
class Connection {
 public:
  struct Events {
    Callback opened;
    std::function<void(proto::RpcResponse)> received;
    std::function<void(const Error&)> failed;  // For each loss and each failed attempt.
  };

  Connection(EventLoop& loop, proto::ControllerEndpoint endpoint,
             tree::net::MessageLink::StoppedPeer stopped, Duration silence_timeout, Events events);

  bool is_open() const { return open_ != nullptr || is_deferred_; }
  const proto::ControllerEndpoint& endpoint() const { return endpoint_; }
  // Without a link the request is dropped, and must be sent again after `opened`.
  void send(const proto::RpcRequest& request);

 private:
  using Attempts = std::list<std::optional<tree::net::MessageLink>>;

  void dial();
  void on_open(Attempts::iterator attempt);
  void on_response(proto::RpcResponse response);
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
  bool is_deferred_ = false;
  bool was_deferred_ = false;
  std::optional<Duration> return_delay_;  // Set from a deferral until its link has closed.
  std::string ticket_;
};

// Identifies this machine and its pid namespace: where it is equal, a pid means the same process.
std::string machine_id();

}  // namespace ramify::client
