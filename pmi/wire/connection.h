#pragma once

#include <string>
#include <string_view>

#include "pmi/wire/request.h"

namespace ramify::pmi::wire {

// One rank's PMI-1 or PMI-2 connection, without I/O: it takes bytes, and replies through
// Client::send. It must live as long as the Server, which may still have a reply to send.
class Connection {
 public:
  explicit Connection(Client client) : client_(std::move(client)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // After an error the caller must close the connection.
  Status receive(std::string_view bytes);

 private:
  Client client_;
  std::string buffer_;
};

}  // namespace ramify::pmi::wire
