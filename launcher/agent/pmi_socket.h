#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/event_loop.h"
#include "pmi/wire/connection.h"

namespace ramify::agent {

// Carries one rank's PMI-1 or PMI-2 conversation over its socket.
class PmiSocket {
 public:
  PmiSocket(EventLoop& loop, Fd socket, Rank rank, pmi::wire::Server& server,
            const pmi::RankEvents& events, std::function<void(const Error&)> on_bad_request);

  // Serves what the rank sent just before it exited, which may be an abort.
  void drain_and_close();

 private:
  void read();
  void send(std::string_view reply);
  void flush();

  std::optional<FdWatcher> socket_;
  pmi::wire::Connection connection_;
  std::function<void(const Error&)> on_bad_request_;
  std::string unsent_;
};

}  // namespace ramify::agent
