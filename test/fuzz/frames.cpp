#include <vector>

#include "test/fuzz/targets.h"
#include "tree/net/bootstrap.h"
#include "tree/net/mux.h"
#include "tree/net/secure_channel.h"

namespace ramify::fuzz {
namespace {

using tree::net::SecureChannel;
using Side = tree::net::Credentials::Side;

SecureChannel cipher_of(Side side) { return SecureChannel({tree::net::Secret{}, HostId{0}, side}); }

void pass_on(SecureChannel& from, SecureChannel& to) {
  to.feed(from.outgoing());
  from.mark_sent(from.outgoing().size());
}

void call_as_stranger(std::string_view input) {
  SecureChannel child = cipher_of(Side::child);
  while (!input.empty()) {
    child.feed(take_piece(input));
    const auto frame = child.next_frame();
    require(!child.is_authenticated(), "a stranger is never proven");
    if (!frame) return;
  }
}

// Each piece is sealed by the parent or else slipped into the stream as it is.
void tamper_with_link(std::string_view input) {
  SecureChannel parent = cipher_of(Side::parent);
  SecureChannel child = cipher_of(Side::child);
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
            "only what was sealed arrives");
  }
}

void scan_for_greeting(std::string_view input) {
  tree::net::ReplyScanner scanner;
  while (!input.empty()) {
    const auto greeting = scanner.feed(take_piece(input));
    if (!greeting) return;
    if (*greeting) {
      tree::net::addresses_to_dial(**greeting, {"10.0.0.1"});
      return;
    }
  }
}

void drive_mux(std::string_view input) {
  // Lets a short input fill a window.
  static const Bytes large(std::string(tree::net::max_payload_size, 'x'));
  tree::net::Mux mux;
  std::vector<tree::net::Delivery> unsettled;
  while (!input.empty()) {
    const std::uint8_t action = take_byte(input);
    const std::uint8_t type = take_byte(input);
    const Bytes payload = action & 1U ? large : Bytes(std::string(take_piece(input)));
    if (action & 2U) unsettled.clear();
    if (action & 4U) {
      mux.send(static_cast<tree::net::Stream>(type % tree::net::stream_count), {payload});
    } else {
      const auto delivery = mux.receive({type, payload});
      if (!delivery) return;
      if (*delivery) unsettled.push_back(**delivery);
    }
    while (const auto frame = mux.next_frame()) {
      require(frame->payload.size() <= tree::net::max_payload_size, "a frame is within the limit");
    }
  }
}

}  // namespace

Verdict frames(std::string_view input) {
  switch (take_byte(input) % 4) {
    case 0: call_as_stranger(input); break;
    case 1: tamper_with_link(input); break;
    case 2: scan_for_greeting(input); break;
    default: drive_mux(input);
  }
  return Verdict::keep;
}

}  // namespace ramify::fuzz
