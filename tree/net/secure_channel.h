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

// What one end of a link needs to authenticate. The child's id is part of the keys. Otherwise a
// parent might accept another agent of the same step, when two hosts have the same private address.
struct Credentials {
  enum class Side : std::uint8_t { parent, child };

  Secret secret;
  HostId child;
  Side side;
};

// The handshake and the record layer of a link, without I/O. Only a holder of the same secret can
// read or forge its frames.
//
// Each side sends a hello with a nonce. From the secret and both nonces it derives a key for each
// direction, and sends an empty frame to prove that it has them. Until the peer's proof has been
// checked, only messages of a fixed size are parsed.
class SecureChannel {
 public:
  // `nonce` must be random and used only once, or a recorded connection could be replayed.
  SecureChannel(const Credentials& credentials, const Secret& nonce);

  bool is_authenticated() const { return stage_ == Stage::frames; }

  // Appends the frame to outgoing(). The peer must be authenticated.
  void encrypt(const Frame& frame);
  std::string_view outgoing() const { return std::string_view(outgoing_).substr(sent_); }
  void mark_sent(std::size_t size);

  void feed(std::string_view bytes);
  // Returns no frame until a whole one has been fed.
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
