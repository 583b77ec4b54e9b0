#pragma once

// Finds who is at the other end of a TCP connection within this host, as SO_PEERCRED does for a
// Unix socket.

#include <sys/types.h>

#include "base/error.h"

namespace ramify::tree::net {

// `socket` must be connected over IPv4. It fails if no process holds the other end open.
Result<uid_t> peer_user(int socket);

}  // namespace ramify::tree::net
