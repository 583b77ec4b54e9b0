#include "pmi/pmix/workarounds/relay.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <functional>
#include <utility>

namespace ramify::pmi::pmix::workarounds {
namespace {

constexpr std::size_t handshake_reply_size = 8;  // A status, and the client's index.

void enable_tcp_option(int socket, int option) {
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, option, &on, sizeof on);
}

}  // namespace

Error relay_is_off(std::string_view why) {
  return {fmt::format(
      "the PMIx relay is off, since {}. So a rank that is missing from a fence may go unnamed, and "
      "MPI sessions work only if the ranks use the same release of libpmix as Ramify",
      why)};
}

Status check_relay_knows(Release server) {
  if (server < first_unknown_release) return {};
  return fail(relay_is_off(fmt::format("libpmix {} is newer than Ramify", server.to_string())));
}

Relay::Relay(EventLoop& loop, Fd client, Fd server, const Handshake& handshake,
             const Translator::Shared& shared, Callback on_end)
    : client_(loop, std::move(client)),
      server_(loop, std::move(server)),
      translator_(handshake, shared),
      requests_{client_, server_,
                MessageStream(0, {std::bind_front(&Relay::wants_request, this),
                                  std::bind_front(&Relay::on_request, this)})},
      replies_{server_, client_,
               MessageStream(handshake_reply_size, {[this](Tag tag, std::string_view) {
                                                      return translator_.wants_reply(tag);
                                                    },
                                                    std::bind_front(&Relay::on_reply, this)})},
      on_end_(std::move(on_end)) {
  enable_tcp_option(client_.fd(), TCP_NODELAY);
  advance(requests_);
  advance(replies_);
}

bool Relay::wants_request(Tag, std::string_view prefix) {
  const bool is_wanted = translator_.wants_request(prefix);
  needs_ack_ = !is_wanted;
  return is_wanted;
}

void Relay::send(Tag tag, const Translator::Message& message) {
  Direction& way = message.to == Translator::Message::To::server ? requests_ : replies_;
  way.stream.insert(tag, message.body);
}

// Nothing is read while output is waiting, so all earlier data has been passed on at end of file.
void Relay::read(Direction& direction) {
  direction.awaits_readable = false;
  const ReadResult input = read_some(direction.from.fd());
  if (input.ended) {
    std::exchange(on_end_, nullptr)();
    return;
  }
  direction.stream.feed(input.data);
  // Some requests get no reply, and by Nagle's algorithm the client holds back its next one until
  // TCP acknowledges them. A delayed acknowledgement would make each PMIx_Finalize take 40 ms.
  if (std::exchange(needs_ack_, false)) enable_tcp_option(client_.fd(), TCP_QUICKACK);
  advance(requests_);
  advance(replies_);
}

void Relay::advance(Direction& direction) {
  if (direction.awaits_writable) return;
  if (const std::string_view output = direction.stream.output(); !output.empty()) {
    // Output for a closed socket is dropped. The next read of that socket ends the relay.
    direction.stream.consume(write_some(direction.to.fd(), output).value_or(output.size()));
  }
  if (!direction.stream.output().empty()) {
    direction.awaits_writable = true;
    direction.to.when_writable([this, &direction] {
      direction.awaits_writable = false;
      advance(direction);
    });
  } else if (!std::exchange(direction.awaits_readable, true)) {
    direction.from.when_readable([this, &direction] { read(direction); });
  }
}

}  // namespace ramify::pmi::pmix::workarounds
