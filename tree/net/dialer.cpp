#include "tree/net/dialer.h"

#include <utility>

#include "base/text.h"
#include "tree/net/tcp.h"

namespace ramify::tree::net {
namespace {

// This expires only behind a firewall that drops packets. Expiring early is harmless, since the
// pipe is merely slower.
constexpr Duration dial_timeout{500};
constexpr std::chrono::seconds fabric_dial_timeout{10};

}  // namespace

Dialer::Dialer(EventLoop& loop, Fd bootstrap_pipe, const BootstrapRequest& request,
               std::string_view encoded_request, Events events)
    : loop_(loop),
      credentials_{request.secret, HostId{request.subtree.first}, Credentials::Side::parent},
      fabric_(request.fabric),
      events_(std::move(events)),
      timeout_(loop) {
  // A new pipe has room for the request. If its reader has gone, read_reply() sees the end of file.
  write_all(bootstrap_pipe.get(), encoded_request);
  pipe_.emplace(loop, std::move(bootstrap_pipe)).when_readable([this] { read_reply(); });
}

void Dialer::close() {
  pipe_.reset();
  attempts_.clear();
  timeout_.cancel();
}

void Dialer::read_reply() {
  const ReadResult result = read_some(pipe_->fd());
  const auto reply = scanner_.feed(result.data);
  if (!reply) {
    events_.on_failed(reply.error());
  } else if (*reply) {
    has_reply_ = true;
    dial(**reply);
  } else if (result.ended) {
    events_.on_failed(std::nullopt);
  } else {
    pipe_->when_readable([this] { read_reply(); });
  }
}

void Dialer::dial(const BootstrapReply& reply) {
  const auto own = reply.addresses.empty() ? std::vector<std::string>() : own_addresses();
  for (const std::string& address : addresses_to_dial(reply, own)) {
    if (!fabric_) {
      if (Fd socket = begin_connection(address, reply.port))
        start_handshake(make_byte_stream(loop_, {std::move(socket)}), Medium::network);
    } else if (address.find(':') == std::string::npos) {
      auto stream = dial_fabric(loop_, *fabric_, address, reply.port);
      fabric_failures_ += fmt::format("{} port {}{}, ", address, reply.port,
                                      stream ? "" : fmt::format(" ({})", stream.error().message));
      if (stream) start_handshake(std::move(*stream), Medium::network);
    }
  }
  if (attempts_.empty()) {
    on_network_failed();
  } else {
    timeout_.after(fabric_ ? fabric_dial_timeout : dial_timeout, [this] { on_network_failed(); });
  }
}

void Dialer::on_network_failed() {
  Fd pipe = pipe_->release();
  close();
  if (fabric_) {
    events_.on_failed(Error{fmt::format(
        "libfabric could not connect to {}so check the fabric, and name one "
        "provider for all hosts in FI_PROVIDER",
        fabric_failures_.empty() ? "it, as it has no IPv4 address, " : fabric_failures_)});
  } else {
    start_handshake(make_byte_stream(loop_, {std::move(pipe)}), Medium::pipe);
  }
}

void Dialer::start_handshake(std::unique_ptr<ByteStream> stream, Medium medium) {
  const auto entry = attempts_.emplace(attempts_.end());
  Link::Handshake handshake{
      .ends_at = Link::HandshakeEnd::authenticated,
      .on_success =
          [this, entry, medium] {
            auto link = std::move(*entry);
            attempts_.clear();
            timeout_.cancel();
            events_.on_linked(std::move(link), medium);
          },
      .on_failure =
          [this, entry, medium] {
            if (fabric_)
              fabric_failures_ +=
                  fmt::format("with the answer {}, ", quote((*entry)->handshake_error().message));
            attempts_.erase(entry);
            if (medium == Medium::pipe) {
              events_.on_failed(std::nullopt);
            } else if (attempts_.empty()) {
              on_network_failed();
            }
          },
  };
  *entry = std::make_unique<Link>(loop_, std::move(stream), credentials_, std::move(handshake),
                                  medium == Medium::pipe ? scanner_.rest() : "");
}

}  // namespace ramify::tree::net
