#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/ids.h"

namespace ramify::overlay {

// Part of one copy's stream, as it travels to the agents.
struct CopyBlock {
  static constexpr std::size_t header_size = sizeof(HostId) + sizeof(std::uint32_t);

  HostId first_host;  // Of the world that it is for.
  std::uint32_t index;
  std::string_view bytes;

  std::string header() const {
    std::string text;
    append_integer(text, number(first_host));
    append_integer(text, index);
    return text;
  }

  static std::optional<CopyBlock> decode(std::string_view message) {
    if (message.size() < header_size) return std::nullopt;
    return CopyBlock{HostId{take_integer<std::uint32_t>(message)},
                     take_integer<std::uint32_t>(message), message};
  }
};

}  // namespace ramify::overlay
