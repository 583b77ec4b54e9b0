#include "tree/sequencer.h"

#include <string>
#include <utility>

namespace ramify::tree {

std::optional<Stamp> Stamp::of(const Bytes& message) {
  if (message.size() < size) return std::nullopt;
  std::string_view end = message.view().substr(message.size() - size);
  return Stamp{HostId{take_integer<std::uint32_t>(end)}, take_integer<std::uint64_t>(end)};
}

net::CreditedMessage Stamp::add_to(net::CreditedMessage message) const {
  std::string bytes;
  bytes.reserve(message.bytes.size() + size);
  bytes += message.bytes.view();
  append_integer(bytes, ramify::number(host));
  append_integer(bytes, number);
  return {Bytes(std::move(bytes)), std::move(message.credit)};
}

bool Sequencer::is_new(net::Stream stream, HostId origin, std::uint64_t message_number) {
  std::uint64_t& highest = received_[origin][number(stream)];
  if (message_number <= highest) return false;
  highest = message_number;
  return true;
}

}  // namespace ramify::tree
