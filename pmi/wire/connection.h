#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "pmi/wire/server.h"

namespace ramify::pmi::wire {

enum class Version { pmi1, pmi2 };

// The state of one rank's connection.
struct Client {
  Rank rank;
  Server& server;
  const RankEvents& events;
  std::function<void(std::string_view)> send;
  Version version = Version::pmi1;               // Every connection starts in PMI-1.
  Result<proto::LauncherRequest> partial_spawn;  // PMI-1 sends each program separately.
};

// One rank's PMI-1 or PMI-2 connection, without I/O: it takes bytes, and replies through
// Client::send. It must live as long as the Server, which may still have a reply to send.
class Connection {
 public:
  explicit Connection(Client client) : client_(std::move(client)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // After an error the caller must close the connection.
  Status receive(std::string_view bytes);
  // Forgets what the rank's previous program left unfinished.
  void restart();

 private:
  Client client_;
  std::string buffer_;
};

}  // namespace ramify::pmi::wire
