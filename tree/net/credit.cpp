#include "tree/net/credit.h"

#include <utility>

namespace ramify::tree::net {

class CreditWindow::Credit {
 public:
  Credit(const std::shared_ptr<State>& state, std::size_t cost) : state_(state), cost_(cost) {
    state->in_use += cost;
  }
  Credit(const Credit&) = delete;
  Credit& operator=(const Credit&) = delete;

  ~Credit() {
    if (const auto state = state_.lock()) {
      state->in_use -= cost_;
      state->on_release(cost_);
    }
  }

 private:
  std::weak_ptr<State> state_;
  std::size_t cost_;
};

CreditWindow::CreditWindow(std::function<void(std::size_t)> on_release)
    : state_(std::make_shared<State>(State{.on_release = std::move(on_release)})) {}

CreditedMessage CreditWindow::charge(Bytes bytes) {
  auto credit = std::make_shared<Credit>(state_, cost_of(bytes.size()));
  return {std::move(bytes), std::move(credit)};
}

}  // namespace ramify::tree::net
