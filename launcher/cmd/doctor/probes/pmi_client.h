#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace ramify::cmd::doctor::probes {

// As much of PMI-1 as it takes for every rank to publish one value.
class PmiClient {
 public:
  static Result<PmiClient> join();

  std::uint32_t rank() const { return rank_; }
  std::uint32_t size() const { return size_; }

  // Returns once all have. A value holds no space.
  Status publish(std::string_view value) const;
  Result<std::string> value_of(std::uint32_t rank) const;
  // Returns once all have come to leave.
  Status leave() const;

 private:
  PmiClient(int socket, std::uint32_t rank, std::uint32_t size)
      : socket_(socket), rank_(rank), size_(size) {}

  // Returns that field of the reply.
  Result<std::string> ask(const std::string& request, std::string_view field) const;
  Status tell(const std::string& request) const;

  int socket_;
  std::uint32_t rank_;
  std::uint32_t size_;
  std::string store_;
};

}  // namespace ramify::cmd::doctor::probes
