#include "pmi/store/store.h"

#include <algorithm>
#include <utility>

namespace ramify::pmi::store {
namespace {

// A record is the key's length in one byte, the value's in two, the key and the value.
constexpr std::size_t record_header_size = 3;

}  // namespace

Store::Store(Collective& collective, FenceKey fence, HostId self, std::size_t chunk_size)
    : collective_(collective),
      fence_(std::move(fence)),
      self_(self),
      chunk_size_(chunk_size),
      fenced_([this](Location location) { return record_at(location).key; }),
      unfenced_([this](Location location) { return record_at(location).key; }) {}

void Store::put(std::string_view key, std::string_view value) {
  if (get(key) == value) return;

  if (open_chunk_.size() + record_header_size + key.size() + value.size() > chunk_size_)
    close_chunk();
  if (open_chunk_.empty()) {
    open_chunk_ = begin_chunk();
    unfenced_chunks_.push_back(add_chunk({}));
  }
  const Location location{unfenced_chunks_.back(),
                          static_cast<std::uint32_t>(content_of(open_chunk_).size())};
  append_integer(open_chunk_, static_cast<std::uint8_t>(key.size()));
  append_integer(open_chunk_, static_cast<std::uint16_t>(value.size()));
  open_chunk_.append(key).append(value);
  unfenced_.assign(key, location);
}

std::optional<std::string_view> Store::get(std::string_view key) const {
  auto location = unfenced_.find(key);
  if (!location) location = fenced_.find(key);
  if (!location) return std::nullopt;
  return record_at(*location).value;
}

void Store::fence(std::function<void(Status)> done) {
  close_chunk();
  collective_.enter(fence_, [this, own_count = unfenced_chunks_.size(),
                             done = std::move(done)](std::vector<Contribution> others) {
    done(commit(std::move(others), own_count));
  });
}

std::size_t Store::bytes_held() const {
  std::size_t total = open_chunk_.size();
  for (const Chunk& chunk : chunks_) total += chunk.bytes.size();
  return total;
}

std::optional<Store::Record> Store::parse_record(std::string_view bytes) {
  if (bytes.size() < record_header_size) return std::nullopt;
  const std::size_t key_size = take_integer<std::uint8_t>(bytes);
  const std::size_t value_size = take_integer<std::uint16_t>(bytes);
  if (bytes.size() < key_size + value_size) return std::nullopt;
  return Record{bytes.substr(0, key_size), bytes.substr(key_size, value_size),
                record_header_size + key_size + value_size};
}

std::string_view Store::content(std::uint32_t chunk) const {
  const Bytes& closed = chunks_[chunk].bytes;
  return content_of(closed.empty() ? open_chunk_ : closed.view());
}

Store::Record Store::record_at(Location location) const {
  return *parse_record(content(location.chunk).substr(location.offset));
}

std::uint32_t Store::add_chunk(Bytes bytes) {
  if (free_chunks_.empty()) {
    free_chunks_.push_back(static_cast<std::uint32_t>(chunks_.size()));
    chunks_.emplace_back();
  }
  const std::uint32_t chunk = free_chunks_.back();
  free_chunks_.pop_back();
  chunks_[chunk].bytes = std::move(bytes);
  return chunk;
}

void Store::close_chunk() {
  if (open_chunk_.empty()) return;
  // Copy the chunk, so that it has no spare capacity and the buffer is reused for the next one.
  const Bytes& closed = chunks_[unfenced_chunks_.back()].bytes = Bytes(open_chunk_);
  open_chunk_.clear();
  if (fence_.hosts.size() > 1) collective_.contribute(fence_, packer_.pack(closed));
}

Status Store::commit(std::vector<Contribution> others, std::size_t own_count) {
  std::vector<std::uint32_t> in_host_order;
  for (Contribution& contribution : others) {
    auto unpacked = unpack_chunk(std::exchange(contribution.chunk, {}));
    if (!unpacked) return fail(unpacked.error());
    in_host_order.push_back(add_chunk(std::move(*unpacked)));
  }
  const auto before_own = std::ranges::lower_bound(others, self_, {}, &Contribution::origin);
  const auto own_end = unfenced_chunks_.begin() + static_cast<std::ptrdiff_t>(own_count);
  in_host_order.insert(in_host_order.begin() + (before_own - others.begin()),
                       unfenced_chunks_.begin(), own_end);
  unfenced_chunks_.erase(unfenced_chunks_.begin(), own_end);

  unfenced_.clear();
  for (const std::uint32_t chunk : unfenced_chunks_) {
    for_each_record(chunk, [this](std::string_view key, Location location) {
      unfenced_.assign(key, location);
    });
  }
  for (const std::uint32_t chunk : in_host_order) {
    if (!index_chunk(chunk)) return fail("a chunk ends in the middle of a record");
  }
  return {};
}

bool Store::for_each_record(std::uint32_t chunk,
                            const std::function<void(std::string_view, Location)>& visit) const {
  const std::string_view records = content(chunk);
  for (std::size_t offset = 0; offset < records.size();) {
    const auto record = parse_record(records.substr(offset));
    if (!record) return false;
    visit(record->key, {chunk, static_cast<std::uint32_t>(offset)});
    offset += record->size;
  }
  return true;
}

// A chunk whose every record has been overwritten is freed.
bool Store::index_chunk(std::uint32_t chunk) {
  return for_each_record(chunk, [this](std::string_view key, Location location) {
    ++chunks_[location.chunk].live_records;
    const auto overwritten = fenced_.assign(key, location);
    if (overwritten && --chunks_[overwritten->chunk].live_records == 0) {
      chunks_[overwritten->chunk].bytes = {};
      free_chunks_.push_back(overwritten->chunk);
    }
  });
}

}  // namespace ramify::pmi::store
