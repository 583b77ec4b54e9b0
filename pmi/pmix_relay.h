#pragma once

#include <cstddef>

#include "base/error.h"
#include "base/event_loop.h"
#include "pmi/pmix_stream.h"
#include "pmi/pmix_translator.h"

namespace ramify::pmi {

// Carries one client's connection to libpmix, by way of a PmixTranslator.
class PmixRelay {
 public:
  static constexpr std::size_t descriptors = 2;  // Beyond the client's own.

  // The handshake has been sent to `server` already. `ended` may destroy the relay.
  PmixRelay(EventLoop& loop, Fd client, Fd server, const PmixHandshake& handshake,
            const PmixTranslator::Shared& shared, Callback ended);

 private:
  using Tag = PmixTag;
  struct Direction {
    Watch& from;
    Watch& to;
    PmixStream stream;
    bool awaits_input = false;
    bool awaits_room = false;
  };

  PmixStream::Handlers request_handlers();
  PmixStream::Handlers reply_handlers();
  void send(Tag tag, const PmixTranslator::Message& message);
  void read(Direction& direction);
  void advance(Direction& direction);

  Watch client_;
  Watch server_;
  PmixTranslator translator_;
  Direction requests_;
  Direction replies_;
  bool owes_ack_ = false;
  Callback ended_;
};

// Says what is lost without the relay, and why there is none.
Error relay_is_off(std::string_view why);
// Whether the messages of this server are known.
Status check_relay_knows(PmixRelease server);

}  // namespace ramify::pmi
