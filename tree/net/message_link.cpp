#include "tree/net/message_link.h"

namespace ramify::tree::net {
namespace {

constexpr std::chrono::seconds handshake_timeout{15};
constexpr std::chrono::seconds silence_timeout{20};

}  // namespace

MessageLink::MessageLink(EventLoop& loop, Fd socket, const Secret& secret, Credentials::Side side,
                         Events events)
    : events_(std::move(events)),
      socket_(socket.get()),
      link_(loop, make_byte_stream(loop, {std::move(socket)}), {secret, HostId{}, side},
            {.ends_at = Link::HandshakeEnd::authenticated,
             .on_success = [this] { open(); },
             .on_failure = [this] { close({"it refused the connection"}); }}),
      timer_(loop) {
  timer_.after_running(handshake_timeout, [this] {
    close({"it gave no answer in " + format_duration(handshake_timeout)});
  });
}

void MessageLink::open() {
  is_open_ = true;
  timer_.cancel();
  link_.attach(mux_, {.on_message =
                          [this](const Delivery& message) {
                            return events_.on_message(message.message.bytes.view());
                          },
                      .on_frames_taken = [] {},
                      .on_lost = [this](const Error& error) { close(error); }});
  link_.start_heartbeats({silence_timeout, [this](std::optional<bool> is_reachable) {
                            if (stopped_ == StoppedPeer::is_lost || !is_reachable.value_or(false)) {
                              close({"it has been silent for " + format_duration(silence_timeout)});
                            }
                            return false;
                          }});
  events_.on_open();
}

void MessageLink::close(const Error& error) {
  is_open_ = false;
  timer_.soon([this, error] {
    link_.close();
    std::exchange(events_.on_close, nullptr)(error);
  });
}

}  // namespace ramify::tree::net
