#pragma once

#include <deque>

#include "launcher/client/connection.h"

namespace ramify::client {

// A command's conversation with the controller. It rides out a restart by asking again, so every
// call must be harmless to repeat.
class ControllerClient {
 public:
  // How long the controller may be away.
  enum class RetryPolicy {
    none,
    brief,
    once_reached,  // For ever, if it was there to begin with.
    endless,
  };

  ControllerClient(proto::ControllerEndpoint endpoint, RetryPolicy retry_policy);

  // Prints the controller's notices, and returns its next other answer.
  Result<proto::RpcResponse> call(proto::RpcRequest request);
  // The same, while the earlier calls still stand.
  Result<proto::RpcResponse> call_also(proto::RpcRequest request);
  Result<proto::RpcResponse> next();

  // Takes the answers that come while someone else runs the loop.
  void listen(std::function<void(const proto::RpcResponse&)> listener);
  void set_retry_policy(RetryPolicy retry_policy) { retry_policy_ = retry_policy; }
  // As if the controller had said it.
  void inject(proto::RpcResponse response) { on_response(std::move(response)); }
  // From now on, whether the controller is there or not.
  void set_timeout(Duration time);
  // Returns when the controller has hung up.
  void await_disconnect();

  bool is_connected() const { return connection_.is_open(); }
  const proto::ControllerEndpoint& endpoint() const { return connection_.endpoint(); }
  EventLoop& loop() { return loop_; }

 private:
  void on_open();
  void on_response(proto::RpcResponse response);
  void on_failure(const Error& error);

  std::string directory_;
  RetryPolicy retry_policy_;
  EventLoop loop_;
  Connection connection_;
  Timer deadline_{loop_};
  std::vector<proto::RpcRequest> outstanding_;
  std::deque<Result<proto::RpcResponse>> responses_;
  std::function<void(const proto::RpcResponse&)> listener_;
  bool is_waiting_ = false;
  bool was_reached_ = false;
  std::optional<TimePoint> lost_at_;
  bool absence_reported_ = false;
};

}  // namespace ramify::client
