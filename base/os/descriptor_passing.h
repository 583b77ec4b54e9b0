#pragma once

// Sends descriptors along with bytes over a Unix socket. Neither function blocks.

#include <sys/types.h>

#include <span>
#include <string_view>
#include <vector>

#include "base/fd.h"

namespace ramify::os {

inline constexpr std::size_t max_passed_descriptors = 2;

// Returns what sendmsg does.
ssize_t send_with_descriptors(int socket, std::string_view bytes, std::span<const int> descriptors);

struct ReceivedPacket {
  ssize_t size;  // What recvmsg has returned.
  std::vector<Fd> descriptors;
  bool has_lost_descriptors = false;  // This process had no room for them.
};
ReceivedPacket receive_with_descriptors(int socket, std::span<char> buffer);

}  // namespace ramify::os
