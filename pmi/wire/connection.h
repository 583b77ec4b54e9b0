#pragma once

#include <functional>
#include <memory>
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
  // Passes a descriptor with the next reply, if the connection can.
  std::function<void(int)> attach = [](int) {};
  bool is_own_library = false;  // It is Ramify's libpmi or libpmi2, of this STORE_VERSION.
  // Each Reply that is still to be sent holds a copy, so use_count() counts them.
  std::shared_ptr<const int> pending_replies = std::make_shared<int>();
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
  // Whether the client has long sent nothing but plain gets, and waits for no other reply.
  bool only_gets() const;
  // Forgets what the rank's previous program left unfinished.
  void restart();

 private:
  Client client_;
  std::string buffer_;
  std::size_t gets_in_a_row_ = 0;
};

}  // namespace ramify::pmi::wire
