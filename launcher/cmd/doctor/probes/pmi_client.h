#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace ramify::cmd::doctor::probes {

// A minimal PMI-1 client, with which every rank publishes one value and reads those of others.
class PmiClient {
 public:
  static Result<PmiClient> init();

  std::uint32_t rank() const { return rank_; }
  std::uint32_t size() const { return size_; }

  // Puts the value, which must hold no space, and waits in a barrier.
  Status publish(std::string_view value) const;
  Result<std::string> value_of(std::uint32_t rank) const;
  // Waits in a barrier first.
  Status finalize() const;

 private:
  // Sends the request, and returns one field of the reply.
  Result<std::string> call(const std::string& request, std::string_view field) const;
  Status send(const std::string& request) const;

  int socket_ = -1;
  std::uint32_t rank_ = 0;
  std::uint32_t size_ = 0;
  std::string kvs_name_;
};

}  // namespace ramify::cmd::doctor::probes
