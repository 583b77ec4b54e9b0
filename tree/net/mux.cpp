#include "tree/net/mux.h"

#include <utility>

#include "base/ids.h"

namespace ramify::tree::net {
namespace {

// A frame's type is one of these in the high four bits and a stream in the low four.
enum class Kind : std::uint8_t { last_part, part, credit, heartbeat };

constexpr std::size_t credit_batch = window_size / 4;
constexpr std::size_t max_data_message_size = std::size_t{4} * 1024 * 1024;
constexpr std::size_t first_credited = number(Stream::chunks);

bool uses_credit(Stream stream) { return number(stream) >= first_credited; }

Frame make_frame(Kind kind, Stream stream, Bytes payload) {
  return {static_cast<std::uint8_t>(number(kind) << 4U | number(stream)), std::move(payload)};
}

}  // namespace

void Mux::send(Stream stream, CreditedMessage message) {
  if (closed_) return;
  streams_[number(stream)].queue.push_back(std::move(message));
  wake();
}

void Mux::send_heartbeat() {
  heartbeat_due_ = true;
  wake();
}

std::optional<Frame> Mux::next_frame() {
  if (auto frame = next_data(Stream::control)) return frame;
  if (auto frame = next_data(Stream::fence)) return frame;
  if (auto frame = next_credit()) return frame;
  if (std::exchange(heartbeat_due_, false)) return make_frame(Kind::heartbeat, Stream::control, {});
  for (std::size_t i = first_credited; i < stream_count; ++i) {
    turn_ = (turn_ + 1) % (stream_count - first_credited);
    if (auto frame = next_data(static_cast<Stream>(first_credited + turn_))) return frame;
  }
  return std::nullopt;
}

std::optional<Frame> Mux::next_credit() {
  for (std::size_t i = first_credited; i < stream_count; ++i) {
    StreamState& state = streams_[i];
    if (state.to_credit < credit_batch) continue;
    state.uncredited -= state.to_credit;
    std::string amount;
    append_integer<std::uint64_t>(amount, std::exchange(state.to_credit, 0));
    return make_frame(Kind::credit, static_cast<Stream>(i), Bytes(std::move(amount)));
  }
  return std::nullopt;
}

std::optional<Frame> Mux::next_data(Stream stream) {
  StreamState& state = streams_[number(stream)];
  if (state.queue.empty()) return std::nullopt;
  const Bytes& message = state.queue.front().bytes;
  if (state.sent_of_front == 0 && uses_credit(stream)) {
    if (state.in_flight >= window_size) return std::nullopt;
    state.in_flight += cost_of(message.size());
  }

  Bytes part = message.slice(state.sent_of_front, max_payload_size);
  state.sent_of_front += part.size();
  if (state.sent_of_front < message.size()) return make_frame(Kind::part, stream, std::move(part));
  state.sent_of_front = 0;
  state.queue.pop_front();
  return make_frame(Kind::last_part, stream, std::move(part));
}

Result<std::optional<Delivery>> Mux::receive(const Frame& frame) {
  const auto kind = static_cast<Kind>(frame.type >> 4U);
  const auto stream = static_cast<Stream>(frame.type & 0xfU);
  if (number(stream) >= stream_count || kind > Kind::heartbeat) {
    return fail("it sent a frame of unknown type {}", frame.type);
  }
  if (kind == Kind::heartbeat) return std::nullopt;
  if (kind != Kind::credit) return receive_data(stream, frame.payload, kind == Kind::last_part);

  std::string_view payload = frame.payload.view();
  if (payload.size() != sizeof(std::uint64_t)) return fail("it sent malformed credit");
  const auto amount = take_integer<std::uint64_t>(payload);
  StreamState& state = streams_[number(stream)];
  if (amount > state.in_flight) return fail("it gave credit for more than it was sent");
  state.in_flight -= amount;
  if (!state.queue.empty()) wake();
  return std::nullopt;
}

Result<std::optional<Delivery>> Mux::receive_data(Stream stream, const Bytes& payload, bool last) {
  StreamState& state = streams_[number(stream)];
  const bool is_credited = uses_credit(stream);
  if (is_credited && state.uncredited >= window_size) return fail("it sent data without credit");
  if (state.partial.size() + payload.size() >
      (is_credited ? max_data_message_size : max_control_size_)) {
    return fail("it sent an oversized message");
  }

  Bytes message = payload;
  if (!last || !state.partial.empty()) {
    state.partial += payload.view();
    if (!last) return std::nullopt;
    message = Bytes(std::exchange(state.partial, {}));
  }
  return Delivery{stream, is_credited ? charge(state, std::move(message))
                                      : CreditedMessage{std::move(message)}};
}

CreditedMessage Mux::charge(StreamState& state, Bytes message) {
  if (!state.window) {
    state.window.emplace([this, &state](std::size_t cost) {
      state.to_credit += cost;
      if (state.to_credit >= credit_batch) wake();
    });
  }
  state.uncredited += cost_of(message.size());
  return state.window->charge(std::move(message));
}

std::size_t Mux::buffered() const {
  std::size_t total = 0;
  for (const StreamState& state : streams_) {
    for (const CreditedMessage& message : state.queue) total += message.bytes.size();
    total += state.partial.size();
    if (!state.queue.empty()) total -= state.sent_of_front;
  }
  return total;
}

void Mux::close() {
  closed_ = true;
  wake_ = nullptr;
  for (StreamState& state : streams_) state.queue.clear();
}

void Mux::wake() const {
  if (wake_) wake_();
}

}  // namespace ramify::tree::net
