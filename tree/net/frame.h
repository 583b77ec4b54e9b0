#pragma once

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"

namespace ramify::tree::net {

// With its header and authenticator a frame stays far below 256 KiB, and a control message waits
// for at most one of them.
inline constexpr std::size_t max_payload_size = std::size_t{96} * 1024;

// The unit that a link encrypts. `type` means something only to the Mux.
struct Frame {
  std::uint8_t type = 0;
  Bytes payload;
};

}  // namespace ramify::tree::net
