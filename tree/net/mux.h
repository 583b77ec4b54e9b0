#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "tree/net/credit.h"
#include "tree/net/frame.h"

namespace ramify::tree::net {

// `control` and `fence` need no credit and overtake the rest. Only a stream's own order is kept.
enum class Stream : std::uint8_t { control, fence, chunks, routed, input, output, errors, files };
inline constexpr std::size_t stream_count = 8;

struct Delivery {
  Stream stream;
  CreditedMessage message;
};

// Why a parent closes a link of a tree that heals. Without a reason, the parent has been lost.
enum class Farewell : std::uint8_t { step_ended, given_up };
Frame make_frame(Farewell farewell);

// Multiplexes the streams of one link into frames, without I/O. Each stream has its own credit
// window in each direction, so a receiver can always keep reading and a stalled stream blocks no
// other.
class Mux {
 public:
  Mux() = default;
  Mux(const Mux&) = delete;
  Mux& operator=(const Mux&) = delete;
  ~Mux() { close(); }

  // `wake` runs when next_frame() may have a new frame. It must not call back into the Mux.
  void on_sendable(std::function<void()> wake) { wake_ = std::move(wake); }

  void send(Stream stream, CreditedMessage message);
  void send_heartbeat();
  std::optional<Frame> next_frame();

  // Returns a message once its last frame has arrived. A farewell is an error.
  Result<std::optional<Delivery>> receive(const Frame& frame);
  std::optional<Farewell> farewell() const { return farewell_; }

  // From now on a message of any stream is kept until the peer has released it, and all before it.
  // Both ends must agree on this. A relay's copy holds the credit of the link that it came by, so
  // the source keeps a message until it has arrived wherever it is going.
  void retain_messages() { retains_ = true; }
  // The messages that are kept or have yet to be sent, each stream's in its order.
  std::vector<Delivery> unreleased() const;
  // Forgets all messages and credit, so that a new link can begin.
  void reset();

  // A longer message on `control` or `fence` is an error.
  void limit_control_messages(std::size_t size) { max_control_size_ = size; }
  // The bytes that wait to be sent, and those of messages that have arrived only in part.
  std::size_t buffered() const;

  // Discards the queued messages, and all that are sent later.
  void close();

 private:
  struct StreamState {
    std::deque<CreditedMessage> queue;
    std::size_t sent_of_front = 0;
    std::size_t in_flight = 0;  // Sent, and not yet credited by the peer.
    std::list<CreditedMessage> retained;

    std::string partial;
    std::size_t uncredited = 0;  // Received, and not yet credited to the peer.
    std::size_t to_credit = 0;   // The part of that which has been released.
    std::optional<CreditWindow> window;
    // If messages are retained, the cost and the credit of each that has yet to count as released.
    std::list<std::pair<std::size_t, std::weak_ptr<void>>> held;
  };

  std::optional<Frame> next_credit();
  std::optional<Frame> next_data(Stream stream);
  Status receive_credit(StreamState& state, std::string_view payload);
  Result<std::optional<Delivery>> receive_data(Stream stream, const Bytes& payload, bool last);
  CreditedMessage charge(Stream stream, Bytes message);
  void wake() const;

  std::function<void()> wake_;
  std::array<StreamState, stream_count> streams_;
  std::size_t turn_ = 0;  // The streams that use credit are served round robin.
  std::size_t max_control_size_ = std::size_t{512} * 1024 * 1024;
  std::optional<Farewell> farewell_;
  bool retains_ = false;
  bool heartbeat_due_ = false;
  bool closed_ = false;
};

}  // namespace ramify::tree::net
