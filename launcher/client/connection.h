#pragma once

#include <list>

#include "launcher/client/job_record.h"
#include "tree/net/message_link.h"

namespace ramify::client {

// A channel to the controller, dialled anew whenever it is lost.
class Connection {
 public:
  struct Events {
    Callback opened;
    std::function<void(proto::RpcResponse)> received;
    std::function<void(const Error&)> failed;  // Once for each loss and each vain attempt.
  };

  Connection(EventLoop& loop, proto::ControllerEndpoint endpoint,
             tree::net::MessageLink::StoppedPeer stopped, Events events);

  bool is_open() const { return open_ != nullptr; }
  const proto::ControllerEndpoint& endpoint() const { return endpoint_; }
  // While there is no channel, the call is dropped.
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
  Events events_;
  Attempts attempts_;
  tree::net::MessageLink* open_ = nullptr;
  Timer redial_;
  Duration backoff_{};
};

// Tells this machine from others as far as process ids go.
std::string machine_id();

}  // namespace ramify::client
