#include "tree/net/secure_channel.h"

#include <utility>

namespace ramify::tree::net {
namespace {

using Side = Credentials::Side;

constexpr std::string_view magic = "ramify";
constexpr std::uint16_t link_version = 1;
constexpr std::size_t hello_size = magic.size() + sizeof(link_version) + sizeof(Secret);

// A frame's header, three bytes of length and one of type, is authenticated but not encrypted.
constexpr std::size_t header_size = 4;

Aead make_aead(const Credentials& credentials, Side sender, std::string_view sender_nonce,
               std::string_view receiver_nonce) {
  std::string context = "link";
  append_integer(context, number(sender));
  append_integer(context, number(credentials.child));
  return Aead(derive_key(credentials.secret, context.append(sender_nonce).append(receiver_nonce)));
}

}  // namespace

SecureChannel::SecureChannel(const Credentials& credentials, const Secret& nonce)
    : credentials_(credentials), nonce_(to_bytes(nonce)), outgoing_(magic) {
  append_integer(outgoing_, link_version);
  outgoing_ += nonce_;
}

void SecureChannel::encrypt(const Frame& frame) {
  const std::string_view payload = frame.payload.view();
  std::string header;
  append_integer(header, static_cast<std::uint32_t>(payload.size() << 8U | frame.type));
  outgoing_ += header;
  sending_->encrypt(outgoing_, header, payload);
}

void SecureChannel::mark_sent(std::size_t size) {
  sent_ += size;
  if (sent_ == outgoing_.size()) {
    outgoing_.clear();
    sent_ = 0;
  }
}

void SecureChannel::feed(std::string_view bytes) {
  incoming_.erase(0, std::exchange(consumed_, 0));
  incoming_ += bytes;
}

Result<std::optional<Frame>> SecureChannel::next_frame() {
  Status status;
  if (stage_ == Stage::hello) status = read_hello();
  if (status && stage_ == Stage::proof) status = read_proof();
  if (!status) return fail(status.error());
  return is_authenticated() ? decrypt() : std::nullopt;
}

Status SecureChannel::read_hello() {
  if (unread().size() < hello_size) return {};
  std::string_view hello = unread().substr(0, hello_size);
  consumed_ += hello_size;
  if (!hello.starts_with(magic)) return fail("the other end is not Ramify");
  hello.remove_prefix(magic.size());
  if (take_integer<std::uint16_t>(hello) != link_version) {
    return fail("the other end is another version of Ramify");
  }

  const Side peer = credentials_.side == Side::parent ? Side::child : Side::parent;
  receiving_ = make_aead(credentials_, peer, hello, nonce_);
  sending_ = make_aead(credentials_, credentials_.side, nonce_, hello);
  encrypt({});
  stage_ = Stage::proof;
  return {};
}

Status SecureChannel::read_proof() {
  if (unread().size() < header_size + Aead::tag_size) return {};
  std::string_view header = unread();
  if (take_integer<std::uint32_t>(header) != 0 || !decrypt()) {
    return fail("the other end does not know the step's secret");
  }
  stage_ = Stage::frames;
  return {};
}

Result<std::optional<Frame>> SecureChannel::decrypt() {
  std::string_view rest = unread();
  if (rest.size() < header_size) return std::nullopt;
  const std::string_view header = rest.substr(0, header_size);
  const auto size_and_type = take_integer<std::uint32_t>(rest);
  const std::size_t size = size_and_type >> 8U;
  if (size > max_payload_size) return fail("a frame was damaged on the way");
  if (rest.size() < size + Aead::tag_size) return std::nullopt;

  auto payload = receiving_->decrypt(header, rest.substr(0, size + Aead::tag_size));
  if (!payload) return fail("a frame was damaged on the way");
  consumed_ += header_size + size + Aead::tag_size;
  return Frame{static_cast<std::uint8_t>(size_and_type), Bytes(std::move(*payload))};
}

}  // namespace ramify::tree::net
