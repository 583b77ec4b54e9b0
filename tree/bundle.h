#pragma once

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/ids.h"

// The wire format of a bundle: a sequence of chunks from any hosts, each after a header.

namespace ramify::tree {

struct BundledChunk {
  static constexpr std::size_t header_size = 3 * sizeof(std::uint32_t);

  HostId origin;
  std::uint32_t index;  // Its position among that host's chunks for the fence.
  std::string_view bytes;

  std::string header() const {
    std::string text;
    for (const std::uint32_t field :
         {number(origin), index, static_cast<std::uint32_t>(bytes.size())})
      append_integer(text, field);
    return text;
  }
};

// Returns whether the bundle was well formed.
template <class OnChunk>
bool for_each_chunk(std::string_view bundle, OnChunk on_chunk) {
  while (bundle.size() >= BundledChunk::header_size) {
    const HostId origin{take_integer<std::uint32_t>(bundle)};
    const auto index = take_integer<std::uint32_t>(bundle);
    const auto size = take_integer<std::uint32_t>(bundle);
    if (size > bundle.size()) return false;
    on_chunk(BundledChunk{origin, index, bundle.substr(0, size)});
    bundle.remove_prefix(size);
  }
  return bundle.empty();
}

}  // namespace ramify::tree
