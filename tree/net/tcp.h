#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"

// Non-blocking sockets, by numeric address only: no link depends on what names resolve to.
// Each function gives an unset Fd on failure, since the starter's pipe can always serve instead.

namespace ramify::tree::net {

// This host's addresses, without loopback and link-local ones.
std::vector<std::string> own_addresses();
// Nothing, if the name does not resolve. This alone asks the resolver, and may block.
std::optional<bool> resolves_to_this_host(const std::string& name);

// Port 0 is any that is free.
Fd listen_on_loopback(std::uint16_t port = 0);
Fd listen_on_all_addresses(std::uint16_t port = 0);
// On a port that no outgoing connection will be given once it is closed.
Fd listen_below_ephemeral_ports(Fd (*listen)(std::uint16_t));
std::uint16_t local_port(int socket);

// The two ends of a connection.
std::string local_address(int socket);
std::string peer_address(int socket);

Fd accept_connection(int listener);
Fd begin_connection(const std::string& address, std::uint16_t port);
// How that went, once the socket is writable: errno, or 0.
int connection_error(int socket);

// Whether the peer's kernel acknowledges what we send, as it does even for a process that is
// stopped. Nothing, if this is no TCP socket.
std::optional<bool> peer_acknowledges(int socket);

}  // namespace ramify::tree::net
