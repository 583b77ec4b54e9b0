#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "base/event_loop.h"
#include "pmi/pmix/workarounds/protocol.h"

namespace ramify::pmi::pmix::workarounds {

// The port that ranks know as their PMIx server's. Each connection is handed on to libpmix, but:
//
// - Only once its first message has arrived whole. libpmix reads that with blocking calls on its
//   one working thread, so a connection that says nothing would stall every rank of the host.
// - libpmix starts when the first one has. That takes longer than all else that an agent does
//   before its ranks run, and many programs never call.
class ListenerProxy {
 public:
  static Result<Fd> listen();

  struct Events {
    // Must make libpmix listen. The handshake is nothing if no client is the cause.
    std::function<Status(const std::optional<Handshake>&)> start_library;
    // Returns the connection that libpmix is to get. The first message has not been read yet.
    std::function<Fd(Fd client, const Handshake&, std::string_view first_message)> on_client;
    std::function<void(const Error&)> on_error;
  };

  ListenerProxy(EventLoop& loop, Fd listener, Events events);

  std::uint16_t port() const;
  // Returns whether libpmix runs.
  bool ensure_library(const std::optional<Handshake>& cause = std::nullopt);
  bool library_runs() const { return inner_port_ != 0; }

 private:
  void accept_client();
  void expect_accept();

  FdWatcher listener_;
  Events events_;
  Timer accept_timer_;
  std::uint16_t inner_port_ = 0;  // libpmix's own.
};

}  // namespace ramify::pmi::pmix::workarounds
