#pragma once

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"

namespace ramify::tree::net {

// This bounds how long a control message can wait behind a frame of another stream.
inline constexpr std::size_t max_payload_size = std::size_t{96} * 1024;

// The unit that a link encrypts and sends. Only the Mux interprets `type`.
struct Frame {
  std::uint8_t type = 0;
  Bytes payload;
};

}  // namespace ramify::tree::net
