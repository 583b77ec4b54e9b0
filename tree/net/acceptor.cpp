#include "tree/net/acceptor.h"

#include <algorithm>
#include <utility>

#include "tree/net/tcp.h"

namespace ramify::tree::net {
namespace {

// Beyond this many connections the oldest unauthenticated one is closed, so that other users cannot
// exhaust our descriptors. If the parent's is closed, the parent falls back to the pipe.
constexpr std::size_t max_candidates = 64;

}  // namespace

Acceptor::Acceptor(EventLoop& loop, Duplex bootstrap_pipe, const BootstrapRequest& request,
                   Events events)
    : loop_(loop),
      credentials_{request.secret, HostId{request.subtree.first}, Credentials::Side::child},
      events_(std::move(events)) {
  const BootstrapReply reply = listen(request);
  write_all((bootstrap_pipe.out ? bootstrap_pipe.out : bootstrap_pipe.in).get(), encode(reply));

  pipe_ =
      std::make_unique<Link>(loop, make_byte_stream(loop, std::move(bootstrap_pipe)), credentials_,
                             Link::Handshake{Link::HandshakeEnd::first_frame,
                                             [this] { select_link(pipe_); }, events_.on_abandoned});
}

BootstrapReply Acceptor::listen(const BootstrapRequest& request) {
  if (request.scope == ListenScope::pipe_only) return {};
  const bool is_loopback = request.scope == ListenScope::loopback;
  BootstrapReply reply;
  if (request.fabric) {
    auto listener =
        FabricListener::open(loop_, *request.fabric, is_loopback ? "127.0.0.1" : "0.0.0.0",
                             std::bind_front(&Acceptor::start_handshake, this));
    if (!listener) return {.error = listener.error().message};
    fabric_listener_ = std::move(*listener);
    reply.port = fabric_listener_->port();
  } else if (Fd listener = is_loopback ? listen_on_loopback() : listen_on_all_addresses()) {
    const auto on_accept = [this](Fd socket) {
      start_handshake(make_byte_stream(loop_, {std::move(socket)}));
    };
    reply.port = listener_.emplace(loop_, std::move(listener), on_accept).port();
  }
  if (!is_loopback) reply.addresses = own_addresses();
  return reply;
}

void Acceptor::start_handshake(std::unique_ptr<ByteStream> stream) {
  if (candidates_.size() >= max_candidates) {
    const auto oldest = std::ranges::find_if_not(candidates_, &Link::is_authenticated);
    if (oldest != candidates_.end()) candidates_.erase(oldest);
  }

  const auto entry = candidates_.emplace(candidates_.end());
  *entry = std::make_unique<Link>(
      loop_, std::move(stream), credentials_,
      Link::Handshake{.ends_at = Link::HandshakeEnd::first_frame,
                      .on_success = [this, entry] { select_link(*entry); },
                      .on_failure = [this, entry] { candidates_.erase(entry); }});
}

void Acceptor::select_link(std::unique_ptr<Link>& link) {
  auto chosen = std::move(link);
  listener_.reset();
  fabric_listener_.reset();
  candidates_.clear();
  pipe_.reset();
  events_.on_linked(std::move(chosen));
}

}  // namespace ramify::tree::net
