#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/range_set.h"
#include "tree/net/fabric.h"
#include "tree/net/secure_channel.h"

// The two messages that a parent and a new child exchange before they have a link. They travel over
// the bootstrap pipe: the standard input and output of the launch method, such as ssh.

namespace ramify::tree::net {

// Where a child listens for its parent.
enum class ListenScope : std::uint32_t { pipe_only, loopback, network };

struct BootstrapRequest {
  Secret secret;
  Range subtree;
  ListenScope scope;
  std::optional<FabricSettings> fabric;  // If set, the child listens there and not on TCP.

  // In a tree that heals, an agent that runs on the host already takes the sender as its parent.
  bool heals = false;
  std::uint32_t depth = 0;   // The agents between the launcher and the child.
  bool only_adopts = false;  // If no agent runs there, none is started.
};

struct BootstrapReply {
  std::uint16_t port = 0;  // 0 if the child does not listen.
  std::vector<std::string> addresses;
  std::string error;  // Why the child cannot listen on the fabric.
};

std::string encode(const BootstrapRequest& request);
std::string encode(const BootstrapReply& reply);

// Blocks until the request has arrived, and reads nothing beyond it.
Result<BootstrapRequest> read_bootstrap_request(int fd);
Result<BootstrapRequest> decode_bootstrap_request(std::string_view bytes);

// Finds the reply in a child's output, after whatever login scripts have printed.
class ReplyScanner {
 public:
  // Returns no reply until all of it has been fed.
  Result<std::optional<BootstrapReply>> feed(std::string_view bytes);
  // Until the reply is found, the end of the text before it. Afterwards, the bytes that followed
  // it.
  std::string_view rest() const { return buffer_; }

 private:
  std::string buffer_;
};

// The child's addresses, without those that the parent has too: a container bridge's, for example,
// would lead back to the parent. If none is left the two share a machine, and loopback is used.
std::vector<std::string> addresses_to_dial(const BootstrapReply& child,
                                           const std::vector<std::string>& own);

}  // namespace ramify::tree::net
