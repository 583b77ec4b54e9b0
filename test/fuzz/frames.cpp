#include <vector>

#include "test/fuzz/targets.h"
#include "tree/net/bootstrap.h"
#include "tree/net/mux.h"
#include "tree/net/secure_channel.h"

namespace ramify::fuzz {
namespace {

using tree::net::SecureChannel;
using Side = tree::net::Credentials::Side;

SecureChannel make_channel(Side side) {
  return SecureChannel({tree::net::Secret{}, HostId{0}, side},
                       tree::net::to_secret(side == Side::parent ? "parent" : "child"));
}

void pass_on(SecureChannel& from, SecureChannel& to) {
  to.feed(from.outgoing());
  from.mark_sent(from.outgoing().size());
}

void connect_without_secret(std::string_view input) {
  SecureChannel child = make_channel(Side::child);
  while (!input.empty()) {
    child.feed(take_piece(input));
    const auto frame = child.next_frame();
    require(!child.is_authenticated(), "a peer without the secret is never authenticated");
    if (!frame) return;
  }
}

// Each piece is either encrypted by the parent or injected into the stream as it is.
void tamper_with_link(std::string_view input) {
  SecureChannel parent = make_channel(Side::parent);
  SecureChannel child = make_channel(Side::child);
  while (!child.is_authenticated()) {
    pass_on(parent, child);
    pass_on(child, parent);
    require(parent.next_frame() && child.next_frame(), "the handshake succeeds");
  }

  bool intact = true;
  while (!input.empty()) {
    const tree::net::Frame sent{take_byte(input), Bytes(std::string(take_piece(input)))};
    if (take_byte(input) % 2) {
      child.feed(sent.payload.view());
      intact = intact && sent.payload.empty();
      continue;
    }
    parent.encrypt(sent);
    pass_on(parent, child);
    const auto received = child.next_frame();
    if (!received || !*received) {
      require(!intact, "an untouched frame arrives");
      return;
    }
    require((*received)->type == sent.type && (*received)->payload.view() == sent.payload.view(),
            "only what the parent encrypted arrives");
  }
}

void scan_for_reply(std::string_view input) {
  tree::net::ReplyScanner scanner;
  while (!input.empty()) {
    const auto reply = scanner.feed(take_piece(input));
    if (!reply) return;
    if (*reply) {
      tree::net::addresses_to_dial(**reply, {"10.0.0.1"});
      return;
    }
  }
}

void drive_mux(std::string_view input) {
  // Lets a short input fill a window.
  static const Bytes large(std::string(tree::net::max_payload_size, 'x'));
  tree::net::Mux mux;
  std::vector<tree::net::Delivery> held;
  while (!input.empty()) {
    const std::uint8_t action = take_byte(input);
    const std::uint8_t type = take_byte(input);
    const Bytes payload = action & 1U ? large : Bytes(std::string(take_piece(input)));
    if (action & 2U) held.clear();
    if (action & 4U) {
      mux.send(static_cast<tree::net::Stream>(type % tree::net::stream_count), {payload});
    } else {
      const auto delivery = mux.receive({type, payload});
      if (!delivery) return;
      if (*delivery) held.push_back(**delivery);
    }
    while (const auto frame = mux.next_frame()) {
      require(frame->payload.size() <= tree::net::max_payload_size, "a frame is within the limit");
    }
  }
}

}  // namespace

CorpusAction frames(std::string_view input) {
  switch (take_byte(input) % 4) {
    case 0: connect_without_secret(input); break;
    case 1: tamper_with_link(input); break;
    case 2: scan_for_reply(input); break;
    default: drive_mux(input);
  }
  return CorpusAction::keep;
}

}  // namespace ramify::fuzz
