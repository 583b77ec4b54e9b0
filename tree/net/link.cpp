#include "tree/net/link.h"

#include <utility>

namespace ramify::tree::net {
namespace {

// Frames are taken from the Mux a little at a time, so that a control message can still overtake.
constexpr std::size_t write_batch = std::size_t{128} * 1024;

ErrorCode code_of(int error) {
  if (error == ECONNREFUSED) return ErrorCode::refused;
  if (error == ETIMEDOUT) return ErrorCode::timed_out;
  return error == EHOSTUNREACH || error == ENETUNREACH ? ErrorCode::unreachable : ErrorCode::other;
}

}  // namespace

Link::Link(EventLoop& loop, std::unique_ptr<ByteStream> stream, const Credentials& credentials,
           Handshake handshake, std::string_view already_read)
    : stream_(std::move(stream)),
      next_read_(loop),
      next_write_(loop),
      channel_(credentials, random_secret()),
      handshake_(std::move(handshake)),
      next_beat_(loop) {
  channel_.feed(already_read);
  schedule_write();
  next_read_.soon([this] { continue_handshake(); });
}

void Link::attach(Mux& mux, Handlers handlers) {
  mux_ = &mux;
  handlers_ = std::move(handlers);
  mux.on_sendable([this] { schedule_write(); });
  schedule_write();
  next_read_.soon([this] { deliver_frames(); });
}

void Link::start_heartbeats(Heartbeat heartbeat) {
  heartbeat_ = std::move(heartbeat);
  if (mux_ && heartbeat_.timeout > Duration::zero()) send_heartbeat();
}

void Link::send_heartbeat() {
  if (++silent_beats_ > heartbeat_.beats && heartbeat_.is_lost(stream_->peer_is_reachable())) {
    heartbeat_.farewell ? close_with(*heartbeat_.farewell) : close();
    handlers_.on_lost(
        {fmt::format("it has been silent for {} (--link-timeout). Check that host and its network",
                     format_duration(heartbeat_.timeout))});
    return;
  }
  mux_->send_heartbeat();
  next_beat_.after(std::max(heartbeat_.timeout / heartbeat_.beats, Duration(1)),
                   [this] { send_heartbeat(); });
}

void Link::close() {
  stream_.reset();
  next_write_.cancel();
  detach();
}

void Link::close_with(Farewell farewell) {
  if (!mux_) return;
  detach();
  is_closing_ = true;
  channel_.encrypt(make_frame(farewell));
  write();
  await_end();
}

void Link::detach() {
  next_read_.cancel();
  next_beat_.cancel();
  if (mux_) std::exchange(mux_, nullptr)->on_sendable(nullptr);
}

// Closing a socket with input unread would discard what it has yet to send.
void Link::await_end() {
  stream_->read().ended ? close() : stream_->when_readable([this] { await_end(); });
}

void Link::read() {
  if (is_closing_) return await_end();
  const ReadResult result = stream_->read();
  if (result.ended) {
    on_error({result.error ? errno_text(result.error) : "the link closed",
              code_of(write_error_ ? write_error_ : result.error)});
    return;
  }
  if (!result.data.empty()) silent_beats_ = 0;
  channel_.feed(result.data);
  if (mux_) {
    deliver_frames();
  } else {
    continue_handshake();
  }
}

void Link::continue_handshake() {
  auto frame = channel_.next_frame();
  if (!frame) {
    on_error(frame.error());
    return;
  }
  first_frame_ = std::move(*frame);
  schedule_write();
  if (handshake_.ends_at == HandshakeEnd::authenticated ? channel_.is_authenticated()
                                                        : first_frame_.has_value()) {
    Callback(handshake_.on_success)();
  } else {
    stream_->when_readable([this] { read(); });
  }
}

void Link::deliver_frames() {
  while (mux_) {
    auto frame = first_frame_ ? std::exchange(first_frame_, std::nullopt) : channel_.next_frame();
    if (frame && !*frame) {
      stream_->when_readable([this] { read(); });
      return;
    }
    const Status status =
        frame.and_then([this](const auto& whole) { return mux_->receive(*whole); })
            .and_then([this](std::optional<Delivery> message) {
              return message ? handlers_.on_message(std::move(*message)) : Status();
            });
    if (!status) on_error(status.error());
  }
}

void Link::write() {
  if (mux_ && channel_.outgoing().empty()) {
    while (channel_.outgoing().size() < write_batch) {
      const auto frame = mux_->next_frame();
      if (!frame) break;
      channel_.encrypt(*frame);
    }
    handlers_.on_frames_taken();
  }
  if (!stream_ || channel_.outgoing().empty()) return;

  // A write error is ignored here. read() reports it after delivering what the peer had sent.
  const auto written = stream_->write(channel_.outgoing());
  if (!written && write_error_ == 0) write_error_ = errno;
  channel_.mark_sent(written.value_or(channel_.outgoing().size()));
  if (!channel_.outgoing().empty()) {
    stream_->when_writable([this] { write(); });
  } else {
    schedule_write();  // The Mux may hold more.
  }
}

void Link::schedule_write() {
  if (!next_write_.pending()) next_write_.soon([this] { write(); });
}

void Link::on_error(const Error& error) {
  const bool attached = mux_ != nullptr;
  close();
  if (attached) {
    handlers_.on_lost(error);
  } else {
    handshake_error_ = error;
    Callback(handshake_.on_failure)();
  }
}

}  // namespace ramify::tree::net
