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

// What a parent and a new child tell each other over the starter's pipe, before they have a link.

namespace ramify::tree::net {

// Where a child listens for its parent.
enum class ListenScope : std::uint32_t { pipe_only, loopback, network };

struct BootstrapRequest {
  Secret secret;
  Range subtree;
  ListenScope scope;
  std::optional<FabricSettings> fabric;  // If set, the child listens there and not on TCP.
};

struct BootstrapReply {
  std::uint16_t port = 0;  // 0 if the child does not listen.
  std::vector<std::string> addresses;
  std::string error;  // Why it cannot listen on the fabric.
};

std::string encode(const BootstrapRequest& request);
std::string encode(const BootstrapReply& reply);

// Reads exactly the invitation, and waits for it.
Result<BootstrapRequest> read_bootstrap_request(int fd);
Result<BootstrapRequest> decode_bootstrap_request(std::string_view bytes);

// Finds the greeting among whatever login scripts print before it.
class ReplyScanner {
 public:
  // Nothing means that more must be fed.
  Result<std::optional<BootstrapReply>> feed(std::string_view bytes);
  // Before the greeting is found, the latest of the other text. Afterwards, what followed it.
  std::string_view rest() const { return buffer_; }

 private:
  std::string buffer_;
};

// The addresses worth dialling. One that both hosts have, like a container bridge's, leads back to
// the parent; if all do, the two share a machine.
std::vector<std::string> addresses_to_dial(const BootstrapReply& child,
                                           const std::vector<std::string>& own);

}  // namespace ramify::tree::net
