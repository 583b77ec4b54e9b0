#include "launcher/client/controller_client.h"

#include <unistd.h>

#include "base/random.h"
#include "base/step_result.h"
#include "launcher/client/request_check.h"
#include "launcher/client/state_directory.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::client {

using StoppedPeer = tree::net::MessageLink::StoppedPeer;

constexpr std::chrono::seconds restart_timeout{10};
constexpr std::chrono::minutes max_start_time{5};  // It may have a long history to migrate.
constexpr std::chrono::seconds notice_delay{2};

ControllerClient::ControllerClient(proto::ControllerEndpoint endpoint, RetryPolicy retry_policy)
    : retry_policy_(retry_policy),
      connection_(loop_, std::move(endpoint),
                  retry_policy == RetryPolicy::brief || retry_policy == RetryPolicy::while_starting
                      ? StoppedPeer::is_lost
                      : StoppedPeer::is_alive,
                  tree::net::MessageLink::long_timeout,
                  {.opened = [this] { on_open(); },
                   .received = std::bind_front(&ControllerClient::on_response, this),
                   .failed = [this](const Error& error) { on_failure(error); }}) {}

Result<proto::RpcResponse> ControllerClient::call(proto::RpcRequest request) {
  outstanding_.clear();
  responses_.clear();
  send(std::move(request));
  return next();
}

void ControllerClient::send(proto::RpcRequest request) {
  // Looking up the user may mean asking a server.
  static const std::string caller = spec::current_user_name() + '@' + spec::local_host_name();
  request.set_caller(caller);
  request.set_token(random_hex(16));
  if (const Status checked = check_request(request); !checked) {
    responses_.emplace_back(fail(checked.error()));
    return;
  }
  connection_.send(outstanding_.emplace_back(std::move(request)));
}

Result<proto::RpcResponse> ControllerClient::next() {
  listener_ = nullptr;
  is_waiting_ = true;
  while (responses_.empty()) loop_.run();
  is_waiting_ = false;
  Result<proto::RpcResponse> response = std::move(responses_.front());
  responses_.pop_front();
  if (response && response->has_error())
    return fail(Error{response->error(), static_cast<ErrorCode>(response->error_code())});
  return response;
}

void ControllerClient::listen(std::function<void(const proto::RpcResponse&)> listener) {
  listener_ = std::move(listener);
  for (const auto& response : std::exchange(responses_, {})) {
    if (response) loop_.post([this, response] { on_response(*response); });
  }
}

void ControllerClient::set_timeout(Duration time) {
  deadline_.after(time, [this] {
    responses_.emplace_back(
        fail(ErrorCode::timed_out, "the controller of {} gave no answer", endpoint().directory()));
    loop_.stop();
  });
}

void ControllerClient::await_disconnect() {
  is_waiting_ = true;
  while (connection_.is_open()) loop_.run();
}

void ControllerClient::on_open() {
  was_reached_ = true;
  lost_at_.reset();
  absence_reported_ = false;
  for (const proto::RpcRequest& request : outstanding_) connection_.send(request);
}

void ControllerClient::on_response(proto::RpcResponse response) {
  if (response.has_notice()) {
    if (prints_notices_) write_all(STDERR_FILENO, format_message(response.notice()));
  } else if (listener_) {
    listener_(response);
  } else {
    responses_.emplace_back(std::move(response));
    if (is_waiting_) loop_.stop();
  }
}

// A controller that is silent is stopped or stuck. One that starts refuses or closes connections.
bool ControllerClient::is_starting(const Error& error) const {
  return retry_policy_ != RetryPolicy::none && error.code != ErrorCode::timed_out &&
         StateDirectory(endpoint().directory(), {}).is_held_for(endpoint());
}

void ControllerClient::on_failure(const Error& error) {
  if (!lost_at_) lost_at_ = Clock::now();
  if (!is_waiting_) return;
  loop_.stop();
  const Clock::duration absence = Clock::now() - *lost_at_;
  const std::string message = fmt::format(
      "cannot reach the controller of {}: {}. If it has died, 'ramify up' starts "
      "another, which keeps the jobs",
      endpoint().directory(), error.message);
  if (absence < max_start_time && is_starting(error)) {
    if (absence >= notice_delay && prints_notices_ && !std::exchange(absence_reported_, true))
      print_error(
          {fmt::format("waiting for the controller of {} to start", endpoint().directory())});
  } else if (retry_policy_ == RetryPolicy::none || retry_policy_ == RetryPolicy::while_starting ||
             (!was_reached_ && retry_policy_ != RetryPolicy::endless)) {
    responses_.emplace_back(fail(ErrorCode::unreachable, "{}", message));
  } else if (retry_policy_ == RetryPolicy::brief && absence >= restart_timeout) {
    responses_.emplace_back(fail(ErrorCode::unreachable,
                                 "{}. It went before it answered, so check what it had done",
                                 message));
  } else if (retry_policy_ != RetryPolicy::brief && absence >= notice_delay &&
             !std::exchange(absence_reported_, true)) {
    write_all(STDERR_FILENO, format_message(message + ". Waiting for that"));
  }
}

}  // namespace ramify::client
