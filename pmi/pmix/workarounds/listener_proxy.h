#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "base/event_loop.h"
#include "pmi/pmix/workarounds/protocol.h"

namespace ramify::pmi::pmix::workarounds {

// The listening socket that ranks know as their PMIx server's. It passes each connection to
// libpmix.
//
// For every release of libpmix, for two reasons:
// - libpmix reads a connection's first message with blocking calls on its only worker thread, so a
// silent connection would stall every rank of the host. The proxy waits for the whole message.
// - Starting libpmix takes longer than all else that an agent does before its ranks run, and many
// programs never use PMIx. The proxy starts it for the first client.
//
// libpmix has no function that takes a connection, so the executable defines its own accept(). If a
// release stops calling that, the step fails with an explanation.
class ListenerProxy {
 public:
  static Result<Fd> listen();

  struct Events {
    // Starts libpmix. It gets the first client's handshake, if a client is the cause.
    std::function<Status(const std::optional<Handshake>&)> start_library;
    // Returns the connection to pass to libpmix. The first message is still unread in `client`.
    std::function<Fd(Fd client, const Handshake&, std::string_view first_message)> on_client;
    std::function<void(const Error&)> on_error;
  };

  ListenerProxy(EventLoop& loop, Fd listener, Events events);

  std::uint16_t port() const;
  // Starts libpmix if necessary, and returns whether it is running.
  bool ensure_library(const std::optional<Handshake>& cause = std::nullopt);

 private:
  void accept_client();
  void expect_accept();

  FdWatcher listener_;
  Events events_;
  Timer accept_timer_;
  std::uint16_t inner_port_ = 0;  // The port of libpmix's own listener, once it is running.
};

}  // namespace ramify::pmi::pmix::workarounds
