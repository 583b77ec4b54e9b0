#include "base/os/descriptor_passing.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>

namespace ramify::os {
namespace {

struct Packet {
  Packet(char* data, std::size_t size) : bytes{data, size} {}

  iovec bytes;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(max_passed_descriptors * sizeof(int))> control{};
  msghdr header{.msg_iov = &bytes,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace

ssize_t send_with_descriptors(int socket, std::string_view bytes,
                              std::span<const int> descriptors) {
  Packet packet(const_cast<char*>(bytes.data()), bytes.size());
  const std::size_t size = descriptors.size_bytes();
  cmsghdr* const rights = CMSG_FIRSTHDR(&packet.header);
  *rights = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::ranges::copy(descriptors, reinterpret_cast<int*>(CMSG_DATA(rights)));
  packet.header.msg_controllen = size > 0 ? CMSG_SPACE(size) : 0;
  return sendmsg(socket, &packet.header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ReceivedPacket receive_with_descriptors(int socket, std::span<char> buffer) {
  Packet packet(buffer.data(), buffer.size());
  ReceivedPacket received{recvmsg(socket, &packet.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC)};
  if (received.size <= 0) return received;
  const cmsghdr* const rights = CMSG_FIRSTHDR(&packet.header);
  for (std::size_t i = 0; rights && CMSG_LEN((i + 1) * sizeof(int)) <= rights->cmsg_len; ++i)
    received.descriptors.emplace_back(reinterpret_cast<const int*>(CMSG_DATA(rights))[i]);
  received.has_lost_descriptors = packet.header.msg_flags & MSG_CTRUNC;
  return received;
}

}  // namespace ramify::os
