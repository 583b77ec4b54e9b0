#include "pmi/pmix/server/modex.h"

#include <algorithm>
#include <utility>

// A host's payload is two fields, either of which may be empty, followed by its release of libpmix.
// The first holds a field for each rank's data, and the second the fence's blob. A field is a
// length of four bytes, followed by that many bytes.

namespace ramify::pmi::pmix::server {
namespace {

void append_field(std::string& out, std::string_view bytes) {
  append_integer(out, static_cast<std::uint32_t>(bytes.size()));
  out += bytes;
}

std::optional<Bytes> take_field(Bytes& in) {
  std::string_view rest = in.view();
  if (rest.size() < sizeof(std::uint32_t)) return std::nullopt;
  const std::size_t size = take_integer<std::uint32_t>(rest);
  if (size > rest.size()) return std::nullopt;
  return std::exchange(in, in.slice(sizeof(std::uint32_t) + size))
      .slice(sizeof(std::uint32_t), size);
}

std::string encode_payload(std::string_view ranks, std::string_view blob) {
  std::string payload;
  if (ranks.empty() && blob.empty()) return payload;
  append_field(payload, ranks);
  append_field(payload, blob);
  return payload;
}

bool is_any_key(std::string_view key) { return key.empty() || key.starts_with("pmix"); }

// libpmix precedes a string with twice its size as a varint. Matching that too keeps the end of a
// longer key from matching. If the encoding changes, gets merely fall back to direct modex.
bool surely_has_key(std::string_view data, std::string_view key) {
  std::string packed;
  std::size_t size = 2 * (key.size() + 1);
  for (; size >= 0x80; size >>= 7U) packed += static_cast<char>(size | 0x80U);
  packed += static_cast<char>(size);
  return is_any_key(key) || may_have_key(data, packed.append(key));
}

}  // namespace

bool may_have_key(std::string_view data, std::string_view key) {
  return is_any_key(key) || data.find(std::string(key) + '\0') != std::string_view::npos;
}

void Modex::compare_releases(Release own, CheckRelease check) {
  release_ = own.to_string();
  is_first_fence_ = true;
  check_release_ = std::move(check);
}

bool Modex::is_too_large(const FenceKey& key, std::string_view blob) const {
  if (blob.empty() || key.hosts.size() == 1 || policy_ == ModexPolicy::whole) return false;
  return policy_ == ModexPolicy::stored || blob.size() * key.hosts.size() > max_whole_size ||
         world_.local_ranks.size() * key.hosts.size() > max_whole_ranks;
}

bool Modex::needs_rank_data(const FenceKey& key, std::string_view blob) const {
  return !sent_ranks_.empty() || is_too_large(key, blob);
}

void Modex::fence_world(const FenceKey& key, std::string_view blob, std::optional<RankData> ranks,
                        Done done) {
  if (!ranks && !blob.empty()) has_untracked_values_ = true;
  std::string own = ranks ? make_payload(blob, std::move(*ranks)) : encode_payload("", blob);
  // If any two hosts' releases are incompatible, one is incompatible with the first host's. So in a
  // first fence that collects nothing, only that host needs to send its release.
  if (std::exchange(is_first_fence_, false) && own.empty() && world_.host == HostId{0}) {
    append_field(own, "");
    append_field(own, "");
  }
  exchange(key, std::move(own),
           [this, done = std::move(done), count = outdated_count_](Result<Bytes> result) {
             if (count == outdated_count_) outdated_ = {};
             done(std::move(result));
           });
}

void Modex::fence_subset(const FenceKey& key, std::string_view blob, Done done) {
  if (!blob.empty()) has_untracked_values_ = true;
  mark_outdated(key.hosts);
  exchange(key, encode_payload("", blob), std::move(done));
}

void Modex::mark_outdated(const HostSet& hosts) {
  outdated_ |= hosts;
  ++outdated_count_;
}

// libpmix appends new keys, so a value was overwritten if the old data is not a prefix of the new.
std::string Modex::make_payload(std::string_view blob, RankData ranks) {
  const bool has_changed = ranks != sent_ranks_;
  sent_ranks_.resize(ranks.size());
  const bool only_grew = std::ranges::equal(
      ranks, sent_ranks_,
      [](std::string_view now, std::string_view before) { return now.starts_with(before); });
  if (std::exchange(has_untracked_values_, false) || !only_grew) needs_blob_ = true;
  sent_ranks_ = std::move(ranks);

  const bool adds_blob = !blob.empty() && std::exchange(needs_blob_, false);
  if (!has_changed && !adds_blob) return "";
  std::string fields;
  for (const std::string& data : sent_ranks_) append_field(fields, data);
  return encode_payload(fields, adds_blob ? blob : "");
}

void Modex::exchange(const FenceKey& key, std::string payload, Done done) {
  if (!payload.empty()) payload += release_;
  blobs_.fence(key, std::move(payload), [this, done = std::move(done)](const auto& payloads) {
    done(payloads.and_then(std::bind_front(&Modex::apply_payloads, this)));
  });
}

Result<Bytes> Modex::apply_payloads(const std::vector<Contribution>& payloads) {
  std::string for_library;
  for (auto [origin, payload] : payloads) {
    const auto ranks = take_field(payload);
    const auto blob = take_field(payload);
    if (!ranks || !blob) return fail("a host's PMIx data is cut short");
    if (const auto release = Release::parse(payload.view()); release && check_release_) {
      if (const Status fits = check_release_(origin, *release); !fits) return fail(fits.error());
    }
    if (ranks->empty() && blob->empty()) continue;
    if (ranks->empty()) {
      known_to_library_.insert(origin);
    } else {
      stored_[origin] = *ranks;
    }
    if (known_to_library_.contains(origin)) for_library += blob->view();
  }
  return Bytes(std::move(for_library));
}

std::optional<Bytes> Modex::find(Rank rank, std::string_view key) {
  const HostId host = world_.layout.host_of(rank);
  known_to_library_.insert(world_.in_step(host));
  const auto stored = stored_.find(world_.in_step(host));
  if (stored == stored_.end() || outdated_.contains(stored->first)) return std::nullopt;

  Bytes fields = stored->second;
  std::optional<Bytes> data;
  for (const Rank neighbour : world_.layout.ranks_on(host).members()) {
    data = take_field(fields);
    if (neighbour == rank) break;
  }
  return data && !data->empty() && surely_has_key(data->view(), key) ? data : std::nullopt;
}

std::optional<Bytes> Modex::fetch(Rank rank, std::string_view key) {
  const HostId host = world_.in_step(world_.layout.host_of(rank));
  std::optional<Bytes> data = find(rank, key);
  // The owner's answer may be newer than our copy, which must not replace it later.
  if (!data && stored_.contains(host) && !outdated_.contains(host))
    mark_outdated(HostSet({number(host), number(host) + 1}));
  return data;
}

}  // namespace ramify::pmi::pmix::server
