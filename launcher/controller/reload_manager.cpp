#include "launcher/controller/reload_manager.h"

#include <algorithm>
#include <utility>

namespace ramify::controller {

void ReloadManager::on_request(std::optional<ClientId> client, const RpcRequest& rpc) {
  waiting_.push_back({client, rpc});
}

void ReloadManager::on_disconnect(ClientId client) {
  std::erase_if(waiting_, [&](const Request& request) { return request.client == client; });
}

void ReloadManager::on_checked(proto::ReloadResult result) {
  if (stage_ == Stage::idle) return;
  result_ = std::move(result);
  stage_ = Stage::checked;
}

bool ReloadManager::advance(const Status& obstacle) {
  if (!obstacle) {
    refuse(std::exchange(waiting_, {}), obstacle.error().message);
    if (stage_ == Stage::checking) stage_ = Stage::checked;
  }
  if (stage_ == Stage::idle && !waiting_.empty()) {
    begin_check();
  } else if (stage_ == Stage::checked && obstacle && result_.error().empty()) {
    replace();
  } else if (stage_ == Stage::checked) {
    refuse(std::exchange(current_, {}), obstacle ? result_.error() : obstacle.error().message);
    stage_ = Stage::idle;
    return true;
  }
  return false;
}

// Requests that ask for the same share one reload.
void ReloadManager::begin_check() {
  const std::string first = waiting_.front().rpc.reload().SerializeAsString();
  for (Request& request : std::exchange(waiting_, {})) {
    const bool is_same = request.rpc.reload().SerializeAsString() == first;
    (is_same ? current_ : waiting_).push_back(std::move(request));
  }
  stage_ = Stage::checking;
  actions_.check(current_.front().rpc.reload());
}

// The clients of the waiting requests send them again to the next controller.
void ReloadManager::replace() {
  proto::ReloadState state;
  *state.mutable_result() = result_;
  for (const Request& request : current_) {
    if (request.client) state.add_tokens(request.rpc.token());
  }
  state.set_repeats(std::ranges::any_of(waiting_, [](const auto& each) { return !each.client; }));
  stage_ = Stage::replacing;
  actions_.replace(std::move(state));
}

void ReloadManager::refuse(std::vector<Request> requests, const std::string& error) {
  if (requests.empty()) return;
  const std::string text = fmt::format("nothing was reloaded: {}", error);
  actions_.log(text);
  for (const Request& request : requests) {
    if (request.client) responses_.add(*request.client).mutable_reloaded()->set_error(text);
  }
}

}  // namespace ramify::controller
