#include "tree/router.h"

#include <utility>

namespace ramify::tree {
namespace {

constexpr std::size_t fragment_size = std::size_t{64} * 1024;

struct Header {
  static constexpr std::size_t size = 2 * sizeof(HostId) + 1;

  HostId to;
  HostId from;
  bool is_last;

  static Header read(std::string_view fragment) {
    return {HostId{take_integer<std::uint32_t>(fragment)},
            HostId{take_integer<std::uint32_t>(fragment)},
            take_integer<std::uint8_t>(fragment) != 0};
  }

  std::string write() const {
    std::string bytes;
    append_integer(bytes, number(to));
    append_integer(bytes, number(from));
    append_integer<std::uint8_t>(bytes, is_last);
    return bytes;
  }
};

}  // namespace

Router::Router(RoutingTable& routes, OnMessage on_message)
    : routes_(routes),
      on_message_(std::move(on_message)),
      queue_([this](net::CreditedMessage fragment) {
        const HostId to = Header::read(fragment.bytes.view()).to;
        routes_.send_toward(to, net::Stream::routed, std::move(fragment));
      }) {}

void Router::send(HostId to, const Bytes& message) {
  for (std::size_t offset = 0;; offset += fragment_size) {
    const Header header{to, routes_.address(), message.size() - offset <= fragment_size};
    queue_.add(header.write(), message.slice(offset, fragment_size));
    if (header.is_last) return;
  }
}

Status Router::receive(Neighbour from, net::CreditedMessage fragment) {
  if (fragment.bytes.size() < Header::size) return fail("it sent a truncated message");
  const Header header = Header::read(fragment.bytes.view());
  if (header.to != routes_.address()) {
    routes_.send_toward(header.to, net::Stream::routed, std::move(fragment), from);
    return {};
  }

  partial_[header.from] += fragment.bytes.view().substr(Header::size);
  if (header.is_last) on_message_(header.from, std::move(partial_.extract(header.from).mapped()));
  return {};
}

}  // namespace ramify::tree
