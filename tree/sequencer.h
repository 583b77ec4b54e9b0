#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_map>

#include "base/ids.h"
#include "tree/net/mux.h"

namespace ramify::tree {

// The address of the launcher, which is the root of the tree and not a host.
inline constexpr HostId root_address{max_hosts};

// What ends each message of a tree that heals.
struct Stamp {
  static constexpr HostId every_host{max_hosts + 1};
  static constexpr std::size_t size = sizeof(HostId) + sizeof(std::uint64_t);

  HostId host{};             // On the way up its origin, and on the way down its destination.
  std::uint64_t number = 0;  // Among its origin's in that stream. 0 if it crosses only one link.

  static std::optional<Stamp> of(const Bytes& message);
  net::CreditedMessage add_to(net::CreditedMessage message) const;
};

// Numbers the messages that one member sends, and recognizes those that reach it a second time.
class Sequencer {
 public:
  Stamp next(net::Stream stream, HostId host) { return {host, ++sent_[number(stream)]}; }
  // A repetition never skips a message, so it is enough to remember the highest number.
  bool is_new(net::Stream stream, HostId origin, std::uint64_t message_number);
  bool has_heard_from(HostId origin) const { return received_.contains(origin); }

 private:
  using Numbers = std::array<std::uint64_t, net::stream_count>;

  Numbers sent_{};
  std::unordered_map<HostId, Numbers> received_;
};

}  // namespace ramify::tree
