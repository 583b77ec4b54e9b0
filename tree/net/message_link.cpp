#include "tree/net/message_link.h"

namespace ramify::tree::net {
namespace {

constexpr std::chrono::seconds handshake_timeout{15};
constexpr std::chrono::seconds heartbeat_interval{2};

}  // namespace

MessageLink::MessageLink(EventLoop& loop, Fd socket, const Secret& secret, Credentials::Side side,
                         Duration silence_timeout, Events events)
    : events_(std::move(events)),
      socket_(socket.get()),
      link_(loop, make_byte_stream(loop, {std::move(socket)}), {secret, HostId{}, side},
            {.ends_at = Link::HandshakeEnd::authenticated,
             .on_success = [this, silence_timeout] { open(silence_timeout); },
             .on_failure =
                 [this] { close({"it refused the connection", link_.handshake_error().code}); }}),
      timer_(loop) {
  timer_.after_running(handshake_timeout, [this] {
    close({"it gave no answer in " + format_duration(handshake_timeout), ErrorCode::timed_out});
  });
}

void MessageLink::open(Duration silence_timeout) {
  if (is_closing_) return;
  is_open_ = true;
  timer_.cancel();
  link_.attach(mux_, {.on_message =
                          [this](const Delivery& message) {
                            return events_.on_message(message.message.bytes.view());
                          },
                      .on_frames_taken = [] {},
                      .on_lost = [this](const Error& error) { close(error); }});
  const auto on_silence = [this, silence_timeout](std::optional<bool> is_reachable) {
    if (stopped_ == StoppedPeer::is_lost || !is_reachable.value_or(false))
      close({"it has been silent for " + format_duration(silence_timeout), ErrorCode::timed_out});
    return false;
  };
  link_.start_heartbeats(
      {silence_timeout, on_silence, static_cast<int>(silence_timeout / heartbeat_interval)});
  events_.on_open();
}

void MessageLink::close(const Error& error) {
  is_open_ = false;
  is_closing_ = true;
  timer_.soon([this, error] {
    link_.close();
    std::exchange(events_.on_close, nullptr)(error);
  });
}

}  // namespace ramify::tree::net
