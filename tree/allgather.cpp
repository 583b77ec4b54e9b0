#include "tree/allgather.h"

#include <algorithm>
#include <utility>

#include "tree/bundle.h"
#include "tree/messages.pb.h"
#include "tree/net/crypto.h"

namespace ramify::tree {
namespace {

constexpr std::size_t bundle_capacity = std::size_t{64} * 1024;
constexpr std::size_t min_unbundled_size = bundle_capacity / 4;

bool is_local(const FenceKey& key) { return key.hosts.size() == 1; }

bool is_bundle(std::string_view bytes) {
  return for_each_chunk(bytes, [](const BundledChunk&) {});
}

// Returns the other hosts' chunks, ordered by host and then by index.
std::vector<Contribution> others_chunks(const std::vector<Bytes>& bundles, HostId self) {
  struct Found {
    std::uint64_t order;
    const Bytes* bundle;
    std::string_view bytes;
  };
  std::vector<Found> found;
  for (const Bytes& bundle : bundles) {
    for_each_chunk(bundle.view(), [&](const BundledChunk& chunk) {
      const std::uint64_t order = std::uint64_t{number(chunk.origin)} << 32U | chunk.index;
      if (chunk.origin != self) found.push_back({order, &bundle, chunk.bytes});
    });
  }
  std::ranges::sort(found, {}, &Found::order);
  std::vector<Contribution> chunks;
  chunks.reserve(found.size());
  for (const auto& [order, bundle, bytes] : found) {
    chunks.push_back({HostId{static_cast<std::uint32_t>(order >> 32U)},
                      bundle->slice(bytes.data() - bundle->view().data(), bytes.size())});
  }
  return chunks;
}

}  // namespace

Allgather::Allgather(RoutingTable& routes)
    : routes_(routes), queue_([this](const net::CreditedMessage& chunk) {
        routes_.flood(net::Stream::chunks, chunk, std::nullopt);
      }) {}

void Allgather::open() {
  open_ = true;
  queue_.open();
  for (const auto& [tag, members] : std::exchange(entered_before_open_, {}))
    count_own_entry(tag, members);
  flush();
}

void Allgather::flush() {
  queue_.flush();
  if (!queue_.empty()) return;
  for (const auto& retry : std::exchange(awaiting_room_, {})) retry();
}

bool Allgather::has_room(const std::function<void()>& retry) {
  if (!queue_.empty()) awaiting_room_.push_back(retry);
  return queue_.empty();
}

void Allgather::receive_early(const FenceKey& key, const OnChunk& take) {
  if (is_local(key)) return;
  Fence& fence = fences_[next_tag(key)];
  fence.take = take;
  for (Bytes& bundle : std::exchange(fence.bundles, {})) deliver(fence, std::move(bundle));
}

void Allgather::deliver(Fence& fence, Bytes bundle) const {
  if (!fence.take) {
    fence.bundles.push_back(std::move(bundle));
    return;
  }
  for_each_chunk(bundle.view(), [&](const BundledChunk& chunk) {
    if (chunk.origin != routes_.self()) fence.take(chunk.origin, chunk.index, chunk.bytes);
  });
}

void Allgather::contribute(const FenceKey& key, Bytes chunk) {
  if (is_local(key)) return;
  const Tag tag = next_tag(key);
  std::string chunk_header =
      BundledChunk{*routes_.self(), fences_[tag].own_chunks++, chunk.view()}.header();
  if (chunk.size() >= min_unbundled_size) {
    flood(tag, chunk_header, std::move(chunk));
  } else {
    add_to_bundle(tag, chunk_header.append(chunk.view()));
  }
}

void Allgather::flood(Tag tag, const std::string& chunk_header, Bytes body) {
  ++fences_[tag].floods_below;
  ++fences_[tag].floods_seen;
  std::string header;
  append_integer(header, number(tag));
  queue_.add(header + chunk_header, std::move(body));
}

void Allgather::add_to_bundle(Tag tag, std::string_view small_chunks) {
  if (fences_[tag].small_chunks.size() + small_chunks.size() > bundle_capacity)
    flood_small_chunks(tag);
  fences_[tag].small_chunks += small_chunks;
}

void Allgather::flood_small_chunks(Tag tag) {
  Fence& fence = fences_[tag];
  if (fence.small_chunks.empty()) return;
  fence.small_chunks.shrink_to_fit();
  const Bytes bundle(std::exchange(fence.small_chunks, {}));
  deliver(fence, bundle);
  flood(tag, "", bundle);
}

void Allgather::enter(const FenceKey& key, OnRelease release) {
  if (is_local(key)) {
    release({});
    return;
  }
  const Tag tag = next_tag(key);
  ++fences_entered_[key.name];
  fences_[tag].release = std::move(release);
  if (open_) {
    count_own_entry(tag, key.hosts);
  } else {
    entered_before_open_.emplace_back(tag, key.hosts);
  }
}

Status Allgather::receive_chunk(Neighbour from, const net::CreditedMessage& message) {
  if (message.bytes.size() < sizeof(Tag)) return fail("it sent a truncated chunk");
  std::string_view rest = message.bytes.view();
  const Tag tag{take_integer<std::uint64_t>(rest)};
  if (!is_bundle(rest)) return fail("it sent a truncated chunk");
  routes_.flood(net::Stream::chunks, message, from);
  if (routes_.is_root()) return {};

  Fence& fence = fences_[tag];
  ++fence.floods_seen;
  deliver(fence, message.bytes.slice(sizeof(Tag)));
  release_if_complete(tag);
  return {};
}

Status Allgather::receive_notice(Neighbour from, const Bytes& bytes) {
  proto::FenceNotice notice;
  if (!deserialize(bytes.view(), notice) || !is_bundle(notice.small_chunks()))
    return fail("it sent a malformed fence notice");
  const Tag tag{notice.tag()};
  if (from == Neighbour::parent) {
    announce(tag, notice.floods());
    return {};
  }

  Fence& fence = init_fence(tag, load_ranges<HostId>(notice.hosts()));
  if (fence.missing_children.erase(from) == 0) return fail("it entered a fence out of turn");
  fence.entered += notice.entered();
  fence.floods_below += notice.floods();
  add_to_bundle(tag, notice.small_chunks());
  forward_if_complete(tag);
  return {};
}

Allgather::Tag Allgather::next_tag(const FenceKey& key) {
  return Tag{net::digest(fmt::format("{} {}", fences_entered_[key.name], key.name))};
}

// The first entry that arrives names the members, and so the children to wait for.
Allgather::Fence& Allgather::init_fence(Tag tag, const HostSet& members) {
  Fence& fence = fences_[tag];
  if (fence.members.empty()) {
    fence.members = members;
    for (const Neighbour child : routes_.children_with(members))
      fence.missing_children.insert(child);
    fence.self_missing = !routes_.is_root() && members.contains(*routes_.self());
  }
  return fence;
}

void Allgather::count_own_entry(Tag tag, const HostSet& members) {
  Fence& fence = init_fence(tag, members);
  fence.self_missing = false;
  ++fence.entered;
  forward_if_complete(tag);
}

void Allgather::forward_if_complete(Tag tag) {
  Fence& fence = fences_[tag];
  if (fence.self_missing || !fence.missing_children.empty()) return;
  if (routes_.is_root()) {
    // A lost host is no longer among the missing children, but the fence must not complete without
    // its data.
    if (fence.entered != fence.members.size()) return;
    flood_small_chunks(tag);
    announce(tag, fence.floods_below);
    return;
  }
  proto::FenceNotice notice;
  notice.set_tag(number(tag));
  notice.set_floods(fence.floods_below);
  notice.set_entered(fence.entered);
  notice.set_small_chunks(std::exchange(fence.small_chunks, {}));
  store_ranges(fence.members, *notice.mutable_hosts());
  routes_.send_up(net::Stream::fence, {serialize(notice)});
}

void Allgather::announce(Tag tag, std::uint64_t total_floods) {
  proto::FenceNotice notice;
  notice.set_tag(number(tag));
  notice.set_floods(total_floods);
  routes_.send_down(net::Stream::fence, {serialize(notice)});
  if (routes_.is_root()) {
    fences_.erase(tag);
    return;
  }
  fences_[tag].total_floods = total_floods;
  release_if_complete(tag);
}

void Allgather::release_if_complete(Tag tag) {
  if (const Fence& fence = fences_[tag]; fence.total_floods != fence.floods_seen) return;
  Fence fence = std::move(fences_.extract(tag).mapped());
  if (!fence.release) return;
  // Drop our references to the bundles, so that each is freed as soon as its chunks are.
  auto chunks = others_chunks(std::exchange(fence.bundles, {}), *routes_.self());
  fence.release(std::move(chunks));
}

}  // namespace ramify::tree
