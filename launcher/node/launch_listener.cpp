#include "launcher/node/launch_listener.h"

#include "base/bytes.h"

namespace ramify::node {
namespace {

constexpr std::size_t max_pending_connections = 512;  // Beyond that the oldest is closed.
constexpr std::chrono::seconds request_timeout{10};
constexpr std::size_t length_size = sizeof(std::uint16_t);

// The size of the whole request, or of its length field until that has arrived.
std::size_t request_size(std::string_view received) {
  return length_size + (received.size() < length_size ? 0 : take_integer<std::uint16_t>(received));
}

}  // namespace

// A bootstrap request holds its step's own secret, so no two are alike.
Status admit(const proto::LaunchRequest& request, std::set<std::uint64_t>& seen) {
  if (!seen.insert(tree::net::digest(request.bootstrap())).second)
    return fail("that agent has been started");
  return {};
}

LaunchListener::LaunchListener(EventLoop& loop, Fd listener, const tree::net::Secret& secret,
                               Handler handler)
    : loop_(loop),
      secret_(secret),
      handler_(std::move(handler)),
      listener_(loop, std::move(listener), [this](Fd socket) { accept(std::move(socket)); }) {}

void LaunchListener::accept(Fd socket) {
  if (pending_.size() == max_pending_connections) pending_.pop_front();
  const auto client =
      pending_.insert(pending_.end(), {FdWatcher(loop_, std::move(socket)), Timer(loop_)});
  client->timeout.after(request_timeout, [this, client] { pending_.erase(client); });
  read_request(client);
}

void LaunchListener::read_request(Connections::iterator client) {
  std::string& received = client->received;
  for (ReadResult block; !block.ended && received.size() < request_size(received);) {
    block = read_some(client->socket.fd(), request_size(received) - received.size());
    if (block.data.empty() && !block.ended)
      return client->socket.when_readable([this, client] { read_request(client); });
    received += block.data;
  }
  const Fd connection = client->socket.release();
  // A request that was cut short fails to decrypt.
  const auto text = tree::net::decrypt_message(secret_, received.erase(0, length_size));
  pending_.erase(client);
  proto::LaunchRequest request;
  if (!text || !deserialize(*text, request)) return;
  if (const Status admitted = handler_(request, connection); !admitted)
    write_some(connection.get(), admitted.error().message);
}

}  // namespace ramify::node
