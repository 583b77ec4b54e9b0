#include "launcher/controller/reconnect_wait.h"

#include <algorithm>

namespace ramify::controller {

// A connection is tried again at least four times a second.
constexpr std::chrono::seconds max_reconnect_wait{2};

void ReconnectWait::begin(Time now) {
  if (!nodes_.empty() || !steps_.empty()) end_ = now + max_reconnect_wait;
}

bool ReconnectWait::is_over(Time now) const {
  const bool clock_was_set_back = now + max_reconnect_wait < end_;
  return (nodes_.empty() && steps_.empty()) || end_ <= now || clock_was_set_back;
}

void ReconnectWait::hold(ClientId client, const RpcRequest& rpc) {
  if (steps_.erase(rpc.has_step() ? rpc.step().token() : rpc.completion().step_token()) > 0)
    launchers_.insert(client);
  held_.emplace_back(client, rpc);
}

void ReconnectWait::on_disconnect(ClientId client) {
  std::erase_if(held_, [&](const auto& request) { return request.first == client; });
}

ReconnectWait::Requests ReconnectWait::release() {
  std::ranges::stable_partition(held_,
                                [&](const auto& each) { return launchers_.contains(each.first); });
  return std::exchange(*this, {}).held_;
}

}  // namespace ramify::controller
