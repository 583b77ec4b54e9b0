#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"

// Non-blocking TCP sockets. Addresses are numeric, so that no link depends on name resolution. A
// function that opens a socket returns an unset Fd on failure.

namespace ramify::tree::net {

// This host's addresses, without loopback and link-local ones.
std::vector<std::string> own_addresses();
// Unset if the name does not resolve. Only this function asks the resolver, and it may block.
std::optional<bool> resolves_to_this_host(const std::string& name);

// With port 0 the kernel chooses one.
Fd listen_on_loopback(std::uint16_t port = 0);
Fd listen_on_all_addresses(std::uint16_t port = 0);
// Binds without listening. The kernel then gives the port to nobody, except to a program that asks
// for it by number and with SO_REUSEADDR, as a server does.
Fd reserve_port(std::uint16_t port);
// Chooses a port that no outgoing connection can take, so that a restarted daemon can reuse it.
Fd listen_below_ephemeral_ports(Fd (*listen)(std::uint16_t));
std::uint16_t local_port(int socket);

// The addresses of a connection's two ends.
std::string local_address(int socket);
std::string peer_address(int socket);

Fd accept_connection(int listener);
// How long a connection that has just been accepted has waited, if its peer has sent nothing.
std::chrono::milliseconds initial_silence(int socket);
Fd begin_connection(const std::string& address, std::uint16_t port);
// The errno of begin_connection, or 0. It is valid once the socket is writable.
int connection_error(int socket);

// Whether the peer's kernel acknowledges our data, as it does even for a stopped process. Unset if
// the descriptor is not a TCP socket.
std::optional<bool> peer_acknowledges(int socket);

}  // namespace ramify::tree::net
