#pragma once

// The port of Hydra's -pmi-port. Ranks connect to it for PMI-1 or PMI-2, in place of inheriting a
// socket, which a wrapper such as Python's subprocess would close.

#include <functional>
#include <list>
#include <string>

#include "base/event_loop.h"
#include "pmi/wire/port_handshake.h"

namespace ramify::agent {

// It lets in only this process's own user, since a PMI_ID is no secret.
class PmiPort {
 public:
  struct Events {
    // The client has given its PMI_ID. An error refuses it.
    std::function<Status(Fd client, const pmi::wire::PortHandshake&)> on_client;
    std::function<void(const Error&)> on_refused;
  };

  PmiPort(EventLoop& loop, Fd listener, Events events);
  PmiPort(const PmiPort&) = delete;
  PmiPort& operator=(const PmiPort&) = delete;

  // The value of PMI_PORT.
  std::string address() const;

 private:
  struct Caller {
    FdWatcher socket;
    pmi::wire::PortHandshake handshake;
  };

  void accept_caller();
  void read_handshake(std::list<Caller>::iterator caller);

  EventLoop& loop_;
  FdWatcher listener_;
  Events events_;
  std::list<Caller> callers_;  // Those that have yet to give a PMI_ID.
};

}  // namespace ramify::agent
