#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "tree/net/byte_stream.h"

// Byte streams over libfabric's connected endpoints (FI_EP_MSG), which are addressed by IPv4
// address and port. The library takes 200 ms to load, so it is loaded only when one of these is
// called.

namespace ramify::tree::net {

// libfabric's variables as NAME=VALUE. Only the first settings that a process uses take effect.
using FabricSettings = std::vector<std::string>;

// Fails if libfabric has no suitable provider.
Status check_fabric(const FabricSettings& settings);

Result<std::unique_ptr<ByteStream>> dial_fabric(EventLoop& loop, const FabricSettings& settings,
                                                const std::string& address, std::uint16_t port);

// Accepts fabric connections.
class FabricListener {
 public:
  // The callback must not destroy the listener.
  using OnAccept = std::function<void(std::unique_ptr<ByteStream>)>;

  static Result<std::unique_ptr<FabricListener>> open(EventLoop& loop,
                                                      const FabricSettings& settings,
                                                      const char* address, OnAccept on_accept);
  virtual ~FabricListener() = default;

  virtual std::uint16_t port() const = 0;
};

}  // namespace ramify::tree::net
