#include "tree/net/bootstrap.h"

#include <algorithm>

#include "base/fd.h"
#include "base/text.h"
#include "base/version.h"
#include "tree/net/messages.pb.h"

namespace ramify::tree::net {
namespace {

using namespace std::string_view_literals;

// Each message is a marker, two bytes of length and the body. The marker's NULs cannot occur in a
// login script's text.
constexpr std::string_view marker = "\0ramify\0"sv;
constexpr std::size_t prefix_size = marker.size() + sizeof(std::uint16_t);
constexpr std::size_t max_login_text = 1024;
constexpr std::size_t max_addresses = 32;

template <class Message>
std::string encode_message(Message& message) {
  message.set_version(std::string(version()));
  std::string bytes(marker);
  append_integer(bytes, static_cast<std::uint16_t>(message.ByteSizeLong()));
  return bytes + message.SerializeAsString();
}

std::size_t body_size(std::string_view prefix) {
  prefix.remove_prefix(marker.size());
  return take_integer<std::uint16_t>(prefix);
}

Status check_version(std::string_view child, std::string_view parent) {
  if (child == parent) return {};
  return fail("it has Ramify {}, but its parent has {}. Install the same version on every host",
              quote(child), quote(parent));
}

std::optional<std::string> read_exactly(int fd, std::size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    const ReadResult result = read_some(fd, size - bytes.size());
    if (result.ended) return std::nullopt;
    bytes += result.data;
  }
  return bytes;
}

}  // namespace

std::string encode(const BootstrapRequest& request) {
  proto::BootstrapRequest message;
  message.set_secret(request.secret.data(), request.secret.size());
  message.set_first_host(request.subtree.first);
  message.set_end_host(request.subtree.end);
  message.set_scope(number(request.scope));
  message.set_heals(request.heals);
  message.set_depth(request.depth);
  message.set_only_adopts(request.only_adopts);
  message.set_over_fabric(request.fabric.has_value());
  if (request.fabric)
    message.mutable_fabric_settings()->Add(request.fabric->begin(), request.fabric->end());
  return encode_message(message);
}

std::string encode(const BootstrapReply& reply) {
  proto::BootstrapReply message;
  message.set_port(reply.port);
  message.set_error(reply.error);
  for (const std::string& address : reply.addresses) {
    if (message.addresses().size() < int{max_addresses}) message.add_addresses(address);
  }
  return encode_message(message);
}

Result<BootstrapRequest> read_bootstrap_request(int fd) {
  const auto prefix = read_exactly(fd, prefix_size);
  const auto body =
      prefix && prefix->starts_with(marker) ? read_exactly(fd, body_size(*prefix)) : std::nullopt;
  return decode_bootstrap_request(body ? *prefix + *body : "");
}

Result<BootstrapRequest> decode_bootstrap_request(std::string_view bytes) {
  proto::BootstrapRequest message;
  BootstrapRequest request{};
  if (bytes.size() < prefix_size || !deserialize(bytes.substr(prefix_size), message) ||
      message.secret().size() != request.secret.size()) {
    return fail("the agent got no request on standard input. Does a login script read from it?");
  }
  if (const auto same = check_version(version(), message.version()); !same)
    return fail(same.error());
  request.secret = to_secret(message.secret());
  request.subtree = {message.first_host(), message.end_host()};
  request.scope = ListenScope{message.scope()};
  request.heals = message.heals();
  request.depth = message.depth();
  request.only_adopts = message.only_adopts();
  if (message.over_fabric())
    request.fabric.emplace(message.fabric_settings().begin(), message.fabric_settings().end());
  return request;
}

Result<std::optional<BootstrapReply>> ReplyScanner::feed(std::string_view bytes) {
  buffer_ += bytes;
  const std::size_t start = buffer_.find(marker);
  if (start == std::string::npos) {
    buffer_.erase(0, buffer_.size() - std::min(buffer_.size(), max_login_text));
    return std::nullopt;
  }
  buffer_.erase(0, start);
  if (buffer_.size() < prefix_size) return std::nullopt;
  const std::size_t size = body_size(buffer_);
  if (buffer_.size() < prefix_size + size) return std::nullopt;

  proto::BootstrapReply message;
  if (!deserialize(rest().substr(prefix_size, size), message)) {
    return fail("its reply was garbled. The remote shell must pass bytes unchanged");
  }
  buffer_.erase(0, prefix_size + size);
  if (const auto same = check_version(message.version(), version()); !same)
    return fail(same.error());
  if (!message.error().empty()) return fail("{}", message.error());
  return BootstrapReply{static_cast<std::uint16_t>(message.port()),
                        {message.addresses().begin(), message.addresses().end()}};
}

std::vector<std::string> addresses_to_dial(const BootstrapReply& child,
                                           const std::vector<std::string>& own) {
  if (child.port == 0) return {};
  std::vector<std::string> addresses = child.addresses;
  std::erase_if(addresses, [&](const auto& address) { return std::ranges::count(own, address); });
  if (addresses.empty()) addresses.emplace_back("127.0.0.1");
  return addresses;
}

}  // namespace ramify::tree::net
