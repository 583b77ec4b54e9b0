#pragma once

#include <cstddef>

#include "base/error.h"
#include "base/event_loop.h"
#include "pmi/pmix/workarounds/message_stream.h"
#include "pmi/pmix/workarounds/translator.h"

namespace ramify::pmi::pmix::workarounds {

// Relays one client's connection to libpmix through a Translator, of which it is the I/O shell.
//
// For servers from 4.2 to 6, whose public functions cannot do what the Translator does. With a
// later release the relay is off.
class Relay {
 public:
  static constexpr std::size_t descriptors = 2;  // In addition to the client's own socket.

  // The handshake has been sent to `server` already. `on_end` may destroy the relay.
  Relay(EventLoop& loop, Fd client, Fd server, const Handshake& handshake,
        const Translator::Shared& shared, Callback on_end);

 private:
  using Tag = MessageTag;
  struct Direction {
    FdWatcher& from;
    FdWatcher& to;
    MessageStream stream;
    bool awaits_readable = false;
    bool awaits_writable = false;
  };

  bool wants_request(Tag tag, std::string_view prefix);
  void on_request(Tag tag, std::string_view body) { send(tag, translator_.on_request(tag, body)); }
  void on_reply(Tag tag, std::string_view body) { send(tag, translator_.on_reply(tag, body)); }
  void send(Tag tag, const Translator::Message& message);
  void read(Direction& direction);
  void advance(Direction& direction);

  FdWatcher client_;
  FdWatcher server_;
  Translator translator_;
  Direction requests_;
  Direction replies_;
  bool needs_ack_ = false;
  Callback on_end_;
};

// The warning that there is no relay: why, and what is lost without it.
Error relay_is_off(std::string_view why);
// Fails with that warning if the server's release is newer than the relay knows.
Status check_relay_knows(Release server);

}  // namespace ramify::pmi::pmix::workarounds
