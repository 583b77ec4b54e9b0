#pragma once

#include <cstddef>

#include "base/error.h"
#include "base/event_loop.h"
#include "pmi/pmix/workarounds/message_stream.h"
#include "pmi/pmix/workarounds/translator.h"

namespace ramify::pmi::pmix::workarounds {

// Carries one client's connection to libpmix, by way of a PmixTranslator.
class Relay {
 public:
  static constexpr std::size_t descriptors = 2;  // Beyond the client's own.

  // The handshake has been sent to `server` already. `ended` may destroy the relay.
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

  MessageStream::Handlers request_handlers();
  MessageStream::Handlers reply_handlers();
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

// Says what is lost without the relay, and why there is none.
Error relay_is_off(std::string_view why);
// Whether the messages of this server are known.
Status check_relay_knows(Release server);

}  // namespace ramify::pmi::pmix::workarounds
