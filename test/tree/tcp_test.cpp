#include "tree/net/tcp.h"

#include <poll.h>

#include "test/support.h"

namespace ramify::tree::net {
namespace {

TEST(Tcp, BothEndsOfALoopbackConnectionHaveNumericAddresses) {
  const Fd listener = listen_below_ephemeral_ports(listen_on_loopback);
  ASSERT_TRUE(listener);
  EXPECT_LT(local_port(listener.get()), 32'768);

  const Fd client = begin_connection("127.0.0.1", local_port(listener.get()));
  pollfd readable{.fd = listener.get(), .events = POLLIN};
  poll(&readable, 1, -1);
  const Fd server = accept_connection(listener.get());
  EXPECT_EQ(peer_address(server.get()), "127.0.0.1");
  EXPECT_EQ(local_address(client.get()), "127.0.0.1");
  EXPECT_EQ(peer_address(listener.get()), "");
}

TEST(Tcp, OwnAddressesLeaveOutLoopbackAndLinkLocalOnes) {
  for (const std::string& address : own_addresses()) {
    EXPECT_THAT(address, testing::MatchesRegex("[0-9a-f.:]+"));
    EXPECT_FALSE(address.starts_with("127.") || address.starts_with("fe80:")) << address;
  }
  EXPECT_EQ(resolves_to_this_host("127.0.0.1"), true);
}

}  // namespace
}  // namespace ramify::tree::net
