#pragma once

#include <deque>

#include "launcher/client/connection.h"

namespace ramify::client {

// A command's RPC client. If the controller restarts, the client sends its requests again. Each has
// a token, by which the next controller knows one that has been carried out.
class ControllerClient {
 public:
  // How long the client waits for a controller that cannot be reached. With all but `none`, it also
  // waits for one that is starting or reloading on this machine.
  enum class RetryPolicy {
    none,
    while_starting,
    brief,
    once_reached,  // For ever, but only if the first connection succeeds.
    endless,
  };

  ControllerClient(proto::ControllerEndpoint endpoint, RetryPolicy retry_policy);

  // Drops the earlier requests, sends this one, and returns next().
  Result<proto::RpcResponse> call(proto::RpcRequest request);
  // Sends a request that stands beside the earlier ones, and does not wait.
  void send(proto::RpcRequest request);
  // The requests of this kind have been answered, and are not to be sent again.
  void drop_requests(proto::RpcRequest::KindCase kind) {
    std::erase_if(outstanding_, [&](const auto& request) { return request.kind_case() == kind; });
  }
  // Prints the controller's notices, and returns its next other response.
  Result<proto::RpcResponse> next();

  // Passes responses other than notices to `listener` while the caller runs the loop.
  void listen(std::function<void(const proto::RpcResponse&)> listener);
  void set_retry_policy(RetryPolicy retry_policy) { retry_policy_ = retry_policy; }
  void silence_notices() { prints_notices_ = false; }
  // Makes next() fail after `time`, whether the controller is connected or not.
  void set_timeout(Duration time);
  void cancel_timeout() { deadline_.cancel(); }
  // Returns when the controller has closed the connection.
  void await_disconnect();

  bool is_connected() const { return connection_.is_open(); }
  const proto::ControllerEndpoint& endpoint() const { return connection_.endpoint(); }
  EventLoop& loop() { return loop_; }

 private:
  void on_open();
  void on_response(proto::RpcResponse response);
  void on_failure(const Error& error);
  bool is_starting(const Error& error) const;

  RetryPolicy retry_policy_;
  EventLoop loop_;
  Connection connection_;
  Timer deadline_{loop_};
  std::vector<proto::RpcRequest> outstanding_;
  std::deque<Result<proto::RpcResponse>> responses_;
  std::function<void(const proto::RpcResponse&)> listener_;
  bool prints_notices_ = true;
  bool is_waiting_ = false;
  bool was_reached_ = false;
  std::optional<TimePoint> lost_at_;
  bool absence_reported_ = false;
};

}  // namespace ramify::client
