#include "tree/net/peer_user.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/text.h"

namespace ramify::tree::net {

// The kernel's sock_diag interface describes the one socket that has the given pair of addresses.
Result<uid_t> peer_user(int socket) {
  sockaddr_in ours{};
  sockaddr_in theirs{};
  socklen_t size = sizeof ours;
  if (getsockname(socket, reinterpret_cast<sockaddr*>(&ours), &size) != 0 ||
      getpeername(socket, reinterpret_cast<sockaddr*>(&theirs), &size) != 0)
    return fail("{}", errno_text());

  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{};
  request.header = {
      .nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST};
  request.body = {.sdiag_family = AF_INET,
                  .sdiag_protocol = IPPROTO_TCP,
                  .id = {.idiag_sport = theirs.sin_port,
                         .idiag_dport = ours.sin_port,
                         .idiag_src = {theirs.sin_addr.s_addr},
                         .idiag_dst = {ours.sin_addr.s_addr},
                         .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
  struct {
    nlmsghdr header;
    union {
      inet_diag_msg found;
      int error;  // Negative.
    };
  } reply{};
  const Fd kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!kernel || send(kernel.get(), &request, sizeof request, 0) < 0 ||
      recv(kernel.get(), &reply, sizeof reply, MSG_DONTWAIT) < 0)
    return fail("the kernel's sock_diag cannot be used: {}", errno_text());
  if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
    return fail("the kernel's sock_diag does not describe it: {}", errno_text(-reply.error));

  // A closed socket has no inode, and may be reported as root's. If the socket is gone altogether,
  // the kernel may describe a listener on its port instead.
  if (reply.found.idiag_inode == 0 || reply.found.id.idiag_dport != ours.sin_port)
    return fail("it has been closed");
  return reply.found.idiag_uid;
}

}  // namespace ramify::tree::net
