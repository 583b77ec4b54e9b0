#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "base/collective.h"
#include "pmi/store/chunk.h"
#include "pmi/store/dictionary.h"
#include "pmi/store/record.h"

namespace ramify::pmi::store {

// One host's part in a PMI key-value store: its Dictionary, and the fences that fill it.
//
// A chunk is sent as soon as it is full, but other hosts read it only after the fence. Until then a
// put is visible only on its own host. If several hosts put the same key, the value of the host
// with the highest id wins everywhere.
class Store {
 public:
  Store(Collective& collective, FenceKey fence, HostId self,
        std::size_t chunk_size = chunk_capacity);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  // These are the Dictionary's.
  void put(std::string_view key, std::string_view value);
  std::optional<std::string_view> get(std::string_view key) const { return dictionary_.get(key); }
  std::optional<std::size_t> copy_value(std::string_view key, std::span<char> out) const {
    return dictionary_.copy_value(key, out);
  }
  const Fd& share() { return dictionary_.share(); }
  std::size_t bytes_held() const { return dictionary_.bytes_held(); }

  // Only one fence may be in progress. Puts made during it belong to the next.
  void fence(std::function<void(Status)> done);
  const FenceKey& fence_key() const { return key_; }
  // The host enters a fence once its chunks for it are on their way.
  bool has_entered_fence() const { return fence_ && fence_->is_entered; }

 private:
  struct Fence {
    std::size_t own_chunks;
    std::function<void(Status)> done;
    bool is_entered = false;
  };

  void receive_early();
  void receive(HostId origin, std::uint32_t index, std::string_view chunk);
  void send();
  bool send_next_chunk();
  void on_release(std::vector<Contribution> others);

  Collective& collective_;
  FenceKey key_;
  Dictionary dictionary_;
  ChunkPacker packer_;
  std::size_t chunks_sent_ = 0;  // Of the dictionary's closed chunks.
  bool awaits_room_ = false;
  std::optional<Fence> fence_;
  Status received_;  // The first fault in the chunks for the next fence.
};

}  // namespace ramify::pmi::store
