#pragma once

// The opening of a connection to PMI_PORT, up to the request in which the client gives its PMI_ID.
// That is initack in PMI-1. In PMI-2 it is fullinit, which follows an init.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace ramify::pmi::wire {

// It does no I/O, and keeps what it has received for the rank's Connection to serve.
class PortHandshake {
 public:
  // Returns what to send to the client. After an error the caller must close the connection.
  Result<std::string_view> receive(std::string_view bytes);

  // The PMI_ID, once the client has given it.
  std::optional<std::uint32_t> id() const { return id_; }
  std::string_view answered() const { return std::string_view(received_).substr(0, answered_); }
  std::string_view unanswered() const { return std::string_view(received_).substr(answered_); }

 private:
  Status read_id(std::string_view request, std::string_view field);

  std::string received_;
  std::size_t answered_ = 0;
  std::optional<std::uint32_t> id_;
};

}  // namespace ramify::pmi::wire
