#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/ids.h"
#include "tree/net/crypto.h"
#include "tree/net/frame.h"

namespace ramify::tree::net {

// What one end of a link must know. Naming the child keeps a parent from accepting another agent of
// the same step, which it may reach when hosts share a private address.
struct Credentials {
  enum class Side : std::uint8_t { parent, child };

  Secret secret;
  HostId child;
  Side side;
};

// Turns frames into bytes that only the holder of the same secret can read or forge, and back.
//
// Each side sends a hello with a fresh nonce. From the secret and both nonces it derives a key for
// each direction, and sends an empty frame as proof. Until the peer's proof has been checked, only
// fixed amounts are read from it.
class SecureChannel {
 public:
  explicit SecureChannel(const Credentials& credentials);

  bool is_authenticated() const { return stage_ == Stage::frames; }

  // Requires a proven peer.
  void encrypt(const Frame& frame);
  std::string_view outgoing() const { return std::string_view(outgoing_).substr(sent_); }
  void mark_sent(std::size_t size);

  void feed(std::string_view bytes);
  // Nothing means that more must be fed.
  Result<std::optional<Frame>> next_frame();

 private:
  enum class Stage { hello, proof, frames };

  std::string_view unread() const { return std::string_view(incoming_).substr(consumed_); }
  Status read_hello();
  Status read_proof();
  Result<std::optional<Frame>> decrypt();

  Credentials credentials_;
  std::string nonce_;
  std::optional<Aead> sending_;
  std::optional<Aead> receiving_;
  Stage stage_ = Stage::hello;
  std::string incoming_;
  std::size_t consumed_ = 0;
  std::string outgoing_;
  std::size_t sent_ = 0;
};

}  // namespace ramify::tree::net
