#include "tree/net/mux.h"

#include <algorithm>
#include <utility>

#include "base/ids.h"

namespace ramify::tree::net {
namespace {

// A frame's type is one of these in the high four bits and a stream in the low four.
enum class Kind : std::uint8_t { last_part, part, credit, heartbeat, farewell };

constexpr std::size_t max_data_message_size = std::size_t{4} * 1024 * 1024;
constexpr std::size_t first_credited = number(Stream::chunks);

bool uses_credit(Stream stream) { return number(stream) >= first_credited; }

std::size_t window_of(Stream stream) {
  return stream == Stream::files ? files_window_size : window_size;
}

std::size_t credit_batch(Stream stream) { return window_of(stream) / 4; }

Frame make_frame(Kind kind, Stream stream, Bytes payload) {
  return {static_cast<std::uint8_t>(number(kind) << 4U | number(stream)), std::move(payload)};
}

}  // namespace

Frame make_frame(Farewell farewell) {
  return make_frame(Kind::farewell, Stream::control,
                    Bytes(std::string(1, static_cast<char>(farewell))));
}

void Mux::send(Stream stream, CreditedMessage message) {
  if (closed_) return;
  streams_[number(stream)].queue.push_back(std::move(message));
  wake();
}

void Mux::send_heartbeat() {
  heartbeat_due_ = true;
  wake();
}

// Healing relies on `control` coming before credit: the report of a lost host must reach the root
// before the credit for messages that were dropped with that host.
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
  for (std::size_t i = retains_ ? 0 : first_credited; i < stream_count; ++i) {
    StreamState& state = streams_[i];
    for (; !state.held.empty() && state.held.front().second.expired(); state.held.pop_front())
      state.to_credit += state.held.front().first;
    // Retained messages hold the credit of earlier links, so batches would add up along a path.
    if (state.to_credit < (retains_ ? 1 : credit_batch(static_cast<Stream>(i)))) continue;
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
  if (state.sent_of_front == 0 && (uses_credit(stream) || retains_)) {
    if (uses_credit(stream) && state.in_flight >= window_of(stream)) return std::nullopt;
    state.in_flight += cost_of(message.size());
  }

  Bytes part = message.slice(state.sent_of_front, max_payload_size);
  state.sent_of_front += part.size();
  if (state.sent_of_front < message.size()) return make_frame(Kind::part, stream, std::move(part));
  state.sent_of_front = 0;
  if (retains_) state.retained.push_back(std::move(state.queue.front()));
  state.queue.pop_front();
  return make_frame(Kind::last_part, stream, std::move(part));
}

Result<std::optional<Delivery>> Mux::receive(const Frame& frame) {
  const auto kind = static_cast<Kind>(frame.type >> 4U);
  const auto stream = static_cast<Stream>(frame.type & 0xfU);
  if (number(stream) >= stream_count || kind > Kind::farewell) {
    return fail("it sent a frame of unknown type {}", frame.type);
  }
  if (kind == Kind::heartbeat) return std::nullopt;
  if (kind == Kind::farewell) {
    if (frame.payload.size() == 1) farewell_ = static_cast<Farewell>(frame.payload.view().front());
    return fail("it closed the link");
  }
  if (kind != Kind::credit) return receive_data(stream, frame.payload, kind == Kind::last_part);
  return receive_credit(streams_[number(stream)], frame.payload.view()).map([] {
    return std::optional<Delivery>();
  });
}

Status Mux::receive_credit(StreamState& state, std::string_view payload) {
  if (payload.size() != sizeof(std::uint64_t)) return fail("it sent malformed credit");
  auto amount = take_integer<std::uint64_t>(payload);
  if (amount > state.in_flight) return fail("it gave credit for more than it was sent");
  state.in_flight -= amount;
  for (; amount > 0 && !state.retained.empty(); state.retained.pop_front())
    amount -= std::min<std::uint64_t>(amount, cost_of(state.retained.front().bytes.size()));
  // A retained message may have held the credit that this member's own next one waits for.
  if (retains_ || !state.queue.empty()) wake();
  return {};
}

Result<std::optional<Delivery>> Mux::receive_data(Stream stream, const Bytes& payload, bool last) {
  StreamState& state = streams_[number(stream)];
  const bool is_credited = uses_credit(stream);
  if (is_credited && state.uncredited >= window_of(stream))
    return fail("it sent data without credit");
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
  return Delivery{stream, is_credited || retains_ ? charge(stream, std::move(message))
                                                  : CreditedMessage{std::move(message)}};
}

CreditedMessage Mux::charge(Stream stream, Bytes message) {
  StreamState& state = streams_[number(stream)];
  if (!state.window) {
    state.window.emplace([this, &state, stream](std::size_t cost) {
      if (!retains_) state.to_credit += cost;
      if (retains_ || state.to_credit >= credit_batch(stream)) wake();
    });
  }
  state.uncredited += cost_of(message.size());
  CreditedMessage charged = state.window->charge(std::move(message));
  if (retains_) state.held.emplace_back(cost_of(charged.bytes.size()), charged.credit);
  return charged;
}

std::vector<Delivery> Mux::unreleased() const {
  std::vector<Delivery> messages;
  for (std::uint8_t i = 0; i < stream_count; ++i) {
    for (const auto& message : streams_[i].retained) messages.push_back({Stream{i}, message});
    for (const auto& message : streams_[i].queue) messages.push_back({Stream{i}, message});
  }
  return messages;
}

void Mux::reset() {
  for (StreamState& state : streams_) state = {};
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
  for (StreamState& state : streams_) {
    state.queue.clear();
    state.retained.clear();
  }
}

void Mux::wake() const {
  if (wake_) wake_();
}

}  // namespace ramify::tree::net
