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

// Returns the chunks, ordered by host and then by index.
std::vector<Contribution> chunks_of(const std::vector<Bytes>& bundles, const HostSet& left_out) {
  struct Found {
    std::uint64_t order;
    const Bytes* bundle;
    std::string_view bytes;
  };
  std::vector<Found> found;
  for (const Bytes& bundle : bundles) {
    for_each_chunk(bundle.view(), [&](const BundledChunk& chunk) {
      const std::uint64_t order = std::uint64_t{number(chunk.origin)} << 32U | chunk.index;
      if (!left_out.contains(chunk.origin)) found.push_back({order, &bundle, chunk.bytes});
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
  for (const auto& [tag, key] : std::exchange(entered_before_open_, {})) count_own_entry(tag, key);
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
  // Otherwise the flood is counted when it comes back from the root.
  if (!routes_.heals() || routes_.is_root()) ++fences_[tag].floods_seen;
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
    count_own_entry(tag, key);
  } else {
    entered_before_open_.emplace_back(tag, key);
  }
}

Status Allgather::receive_chunk(const Sender& from, const net::CreditedMessage& message) {
  if (message.bytes.size() < sizeof(Tag)) return fail("it sent a truncated chunk");
  std::string_view rest = message.bytes.view();
  const Tag tag{take_integer<std::uint64_t>(rest)};
  if (!is_bundle(rest)) return fail("it sent a truncated chunk");
  if (finished_early_.contains(tag)) return {};
  routes_.flood(net::Stream::chunks, message, from.link);
  if (routes_.is_root() && !routes_.heals()) return {};

  Fence& fence = fences_[tag];
  ++fence.floods_seen;
  if (routes_.is_root()) {
    expect_floods(fence, from, -1);
    forward_if_complete(tag);
  } else {
    deliver(fence, message.bytes.slice(sizeof(Tag)));
    release_if_complete(tag);
  }
  return {};
}

Status Allgather::receive_notice(const Sender& from, const Bytes& bytes) {
  proto::FenceNotice notice;
  if (!deserialize(bytes.view(), notice) || !is_bundle(notice.small_chunks()))
    return fail("it sent a malformed fence notice");
  const Tag tag{notice.tag()};
  if (from.link == Neighbour::parent) {
    announce(tag, notice.floods(), load_ranges<HostId>(notice.excused()));
    return {};
  }
  if (finished_early_.contains(tag)) return {};

  Fence& fence = init_fence(tag, {.hosts = load_ranges<HostId>(notice.hosts()),
                                  .ranks = load_ranges<Rank>(notice.ranks())});
  const HostSet senders = routes_.hosts_of(from);
  if (fence.missing.intersects(senders)) {
    const auto entered = load_ranges<HostId>(notice.entered());
    // If a host below the child was lost, the root goes on waiting for it.
    fence.missing = fence.missing - (routes_.is_root() ? entered : senders);
    fence.entered |= entered;
    fence.floods_below += notice.floods();
    expect_floods(fence, from, static_cast<std::int64_t>(notice.floods()));
    add_to_bundle(tag, notice.small_chunks());
  } else if (!fence.excused.intersects(senders)) {
    return fail("it entered a fence out of turn");
  }
  forward_if_complete(tag);
  return {};
}

void Allgather::excuse(FindExcused find) {
  find_excused_ = std::move(find);
  for (auto next = fences_.begin(); next != fences_.end();) {
    auto& [tag, fence] = *next++;
    apply_excuses(fence);
    forward_if_complete(tag);
  }
}

// A member whose entry and floods have all arrived keeps its part, whatever has become of it since.
void Allgather::apply_excuses(Fence& fence) const {
  if (!find_excused_ || fence.key.hosts.empty()) return;
  const HostSet gone = find_excused_(fence.key);
  fence.excused |= fence.missing & gone;
  fence.missing = fence.missing - gone;
  std::erase_if(fence.floods_due, [&](const auto& due) {
    if (gone.contains(due.first)) fence.excused.insert(due.first);
    return gone.contains(due.first);
  });
}

void Allgather::expect_floods(Fence& fence, const Sender& from, std::int64_t count) {
  if (!from.origin || fence.excused.contains(*from.origin)) return;
  if ((fence.floods_due[*from.origin] += count) == 0) fence.floods_due.erase(*from.origin);
}

Allgather::Tag Allgather::next_tag(const FenceKey& key) {
  return Tag{net::digest(fmt::format("{} {}", fences_entered_[key.name], key.name))};
}

// The first entry that arrives names the members, and so the hosts to wait for.
Allgather::Fence& Allgather::init_fence(Tag tag, const FenceKey& key) {
  Fence& fence = fences_[tag];
  if (!fence.key.hosts.empty()) return fence;
  fence.key = {.hosts = key.hosts, .ranks = routes_.heals() ? key.ranks : RankSet()};
  if (routes_.is_root()) {
    fence.missing = key.hosts;
    apply_excuses(fence);
    return fence;
  }
  if (key.hosts.contains(routes_.address())) fence.missing.insert(routes_.address());
  if (routes_.heals()) return fence;
  for (const Neighbour child : routes_.children_with(key.hosts))
    fence.missing |= routes_.hosts_behind(child) & key.hosts;
  return fence;
}

void Allgather::count_own_entry(Tag tag, const FenceKey& key) {
  Fence& fence = init_fence(tag, key);
  fence.missing.erase(routes_.address());
  fence.entered.insert(routes_.address());
  forward_if_complete(tag);
}

void Allgather::forward_if_complete(Tag tag) {
  Fence& fence = fences_[tag];
  if (fence.key.hosts.empty() || !fence.missing.empty() || !fence.floods_due.empty()) return;
  if (routes_.is_root()) {
    flood_small_chunks(tag);
    if (!fence.excused.empty()) finished_early_.insert(tag);
    announce(tag, routes_.heals() ? fence.floods_seen : fence.floods_below, fence.excused);
    return;
  }
  proto::FenceNotice notice;
  notice.set_tag(number(tag));
  notice.set_floods(fence.floods_below);
  notice.set_small_chunks(std::exchange(fence.small_chunks, {}));
  store_ranges(fence.key.hosts, *notice.mutable_hosts());
  store_ranges(fence.key.ranks, *notice.mutable_ranks());
  store_ranges(fence.entered, *notice.mutable_entered());
  routes_.send_up(net::Stream::fence, {serialize(notice)});
}

void Allgather::announce(Tag tag, std::uint64_t total_floods, const HostSet& excused) {
  proto::FenceNotice notice;
  notice.set_tag(number(tag));
  notice.set_floods(total_floods);
  store_ranges(excused, *notice.mutable_excused());
  routes_.send_down(net::Stream::fence, {serialize(notice)});
  if (routes_.is_root()) {
    fences_.erase(tag);
    return;
  }
  fences_[tag].total_floods = total_floods;
  fences_[tag].excused = excused;
  release_if_complete(tag);
}

// An excused member may have sent only some of its chunks, which would be of no use.
void Allgather::release_if_complete(Tag tag) {
  if (const Fence& fence = fences_[tag]; fence.total_floods != fence.floods_seen) return;
  Fence fence = std::move(fences_.extract(tag).mapped());
  if (!fence.release) return;
  fence.excused.insert(routes_.address());
  // Drop our references to the bundles, so that each is freed as soon as its chunks are.
  auto chunks = chunks_of(std::exchange(fence.bundles, {}), fence.excused);
  fence.release(std::move(chunks));
}

}  // namespace ramify::tree
