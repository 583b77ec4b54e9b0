#include "pmi/store/store.h"

#include <utility>

namespace ramify::pmi::store {

Store::Store(Collective& collective, FenceKey fence, HostId self, std::size_t chunk_size)
    : collective_(collective), key_(std::move(fence)), dictionary_(self, chunk_size) {
  receive_early();
}

void Store::put(std::string_view key, std::string_view value) {
  // An open fence may bring another value, which this put must then replace.
  if (!fence_ && get(key) == value) return;
  dictionary_.put(key, value);
  send();
}

void Store::fence(std::function<void(Status)> done) {
  dictionary_.close_chunk();
  fence_ = {dictionary_.closed_chunks(), std::move(done)};
  send();
}

// A chunk that waited for the release would be held twice then.
void Store::receive_early() {
  collective_.receive_early(key_, std::bind_front(&Store::receive, this));
}

void Store::receive(HostId origin, std::uint32_t index, std::string_view chunk) {
  std::string buffer;
  const Status added = unpack_chunk(chunk, buffer).and_then([&](std::string_view records) {
    return dictionary_.add_chunk(origin, index, records);
  });
  if (received_) received_ = added;
}

// A chunk belongs to the fence that is entered after it.
void Store::send() {
  do {
    if (fence_ && !fence_->is_entered && chunks_sent_ == fence_->own_chunks) {
      fence_->is_entered = true;
      collective_.enter(key_, std::bind_front(&Store::on_release, this));
    }
  } while (send_next_chunk());
}

// Chunks wait in the dictionary while the links are busy, since a queue would hold copies of them.
bool Store::send_next_chunk() {
  if (awaits_room_ || chunks_sent_ == dictionary_.closed_chunks()) return false;
  if (key_.hosts.size() > 1) {
    awaits_room_ = !collective_.has_room([this] {
      awaits_room_ = false;
      send();
    });
    if (awaits_room_) return false;
    std::string chunk = begin_chunk().append(dictionary_.own_chunk(chunks_sent_));
    collective_.contribute(key_, packer_.pack(Bytes(std::move(chunk))));
  }
  ++chunks_sent_;
  return true;
}

void Store::on_release(std::vector<Contribution> others) {
  for (std::uint32_t index = 0; Contribution & other : others)
    receive(other.origin, index++, std::exchange(other.chunk, {}).view());
  const Fence fence = *std::exchange(fence_, std::nullopt);
  dictionary_.commit(fence.own_chunks);
  chunks_sent_ -= fence.own_chunks;
  const Status status = std::exchange(received_, {});
  receive_early();
  fence.done(status);
}

}  // namespace ramify::pmi::store
