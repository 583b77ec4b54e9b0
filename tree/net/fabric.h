#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "tree/net/byte_stream.h"

// Conduits over libfabric's connected endpoints. The library takes 200 ms to load, so only these
// functions load it. Providers of such endpoints go by IPv4 address and port.

namespace ramify::tree::net {

// NAME=VALUE, for each of libfabric's variables. The first that a process uses stay in force.
using FabricSettings = std::vector<std::string>;

// Fails, and says why, if no provider fits.
Status check_fabric(const FabricSettings& settings);

Result<std::unique_ptr<ByteStream>> dial_fabric(EventLoop& loop, const FabricSettings& settings,
                                                const std::string& address, std::uint16_t port);

class FabricListener {
 public:
  // It must not destroy the listener.
  using OnAccept = std::function<void(std::unique_ptr<ByteStream>)>;

  static Result<std::unique_ptr<FabricListener>> open(EventLoop& loop,
                                                      const FabricSettings& settings,
                                                      const char* address, OnAccept on_accept);
  virtual ~FabricListener() = default;

  virtual std::uint16_t port() const = 0;
};

}  // namespace ramify::tree::net
