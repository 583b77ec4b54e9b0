#include "launcher/overlay/launch_listener.h"

#include <unistd.h>

#include <algorithm>

#include "base/bytes.h"
#include "tree/net/tcp.h"

namespace ramify::overlay {
namespace {

constexpr std::chrono::seconds request_timeout{10};
constexpr std::chrono::seconds crowded_request_timeout{1};  // While others wait to be accepted.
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

std::size_t max_pending_launches(std::size_t descriptors) {
  return std::clamp<std::size_t>(descriptors / 8, 2, 512);
}

std::uint32_t max_jobs_for(std::size_t descriptors) {
  constexpr std::size_t own_descriptors = 24;
  const std::size_t reserved = own_descriptors + max_pending_launches(descriptors);
  const std::size_t jobs = (descriptors - std::min(descriptors, reserved)) / 2;
  return static_cast<std::uint32_t>(std::clamp<std::size_t>(jobs, 1, UINT32_MAX));
}

LaunchListener::LaunchListener(EventLoop& loop, Fd listener, const tree::net::Secret& secret,
                               Handler handler)
    : loop_(loop),
      secret_(secret),
      handler_(std::move(handler)),
      listener_(loop, std::move(listener), [this](Fd socket) { accept(std::move(socket)); }) {}

void LaunchListener::accept(Fd socket) {
  const TimePoint since = Clock::now() - tree::net::initial_silence(socket.get());
  const auto client =
      pending_.insert(pending_.end(), {FdWatcher(loop_, std::move(socket)), Timer(loop_), since});
  client->timeout.after(request_timeout, [this, client] {
    pending_.erase(client);
    make_room();
  });
  read_request(client);
  make_room();
}

// The oldest connection is not closed at once, since a burst of steps may be slow to send.
void LaunchListener::make_room() {
  const bool is_full = pending_.size() >= max_pending_launches(sysconf(_SC_OPEN_MAX));
  listener_.set_paused(is_full);
  if (!is_full) return next_eviction_.cancel();
  const auto oldest = std::ranges::min_element(pending_, {}, &PendingConnection::since);
  next_eviction_.at(oldest->since + crowded_request_timeout, [this, oldest] {
    pending_.erase(oldest);
    make_room();
  });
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
  make_room();
  proto::LaunchRequest request;
  if (!text || !deserialize(*text, request)) return;
  if (const Status admitted = handler_(request, connection); !admitted)
    write_some(connection.get(), admitted.error().message);
}

}  // namespace ramify::overlay
