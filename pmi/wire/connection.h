#pragma once

#include <string>
#include <string_view>

#include "pmi/wire/request.h"

namespace ramify::pmi::wire {

// One rank's PMI-1 or PMI-2 conversation: bytes in, bytes out. It must last as long as the service,
// which may owe it a reply.
class Connection {
 public:
  explicit Connection(Client client) : client_(std::move(client)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // After an error the conversation cannot go on.
  Status receive(std::string_view bytes);

 private:
  Client client_;
  std::string buffer_;
};

}  // namespace ramify::pmi::wire
