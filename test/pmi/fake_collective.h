#pragma once

#include <utility>

#include "base/collective.h"

namespace ramify::pmi {

// A Collective for one host. It records what is sent, and the test supplies the other hosts'
// chunks.
struct FakeCollective final : Collective {
  void contribute(const FenceKey&, Bytes chunk) override { sent.push_back(std::move(chunk)); }
  void enter(const FenceKey&, OnRelease release) override { waiting = std::move(release); }
  void receive_early(const FenceKey&, const OnChunk& taker) override { take = taker; }
  bool has_room(const std::function<void()>& callback) override {
    if (is_full) retry = callback;
    return !is_full;
  }
  void release(std::vector<Contribution> others = {}) {
    std::exchange(waiting, nullptr)(std::move(others));
  }

  std::vector<Bytes> sent;
  OnRelease waiting;
  OnChunk take;
  bool is_full = false;
  std::function<void()> retry;
};

}  // namespace ramify::pmi
