#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct gcry_cipher_handle;

// The primitives, all libgcrypt's, and the only place that names it.

namespace ramify::tree::net {

using Secret = std::array<unsigned char, 32>;

Secret random_secret();

// For secrets that travel in messages.
std::string to_bytes(const Secret& secret);
Secret to_secret(std::string_view bytes);

std::uint64_t digest(std::string_view text);
Secret derive_key(const Secret& secret, std::string_view context);

// One end of a series of messages under a key that serves nothing else. Their count is the nonce,
// so none can be dropped, repeated or moved.
//
// AES-256 in OCB mode takes one pass. With AES instructions it is ten times as fast as ChaCha20 and
// Poly1305 in libsodium, and the launcher decrypts every byte of output.
class Aead {
 public:
  static constexpr std::size_t tag_size = 16;

  explicit Aead(const Secret& key);

  // `header` is authenticated, but is not part of what is appended.
  void encrypt(std::string& out, std::string_view header, std::string_view text);
  std::optional<std::string> decrypt(std::string_view header, std::string_view ciphertext);

 private:
  struct Close {
    void operator()(gcry_cipher_handle* handle) const;
  };

  void begin_message(std::string_view header);

  std::unique_ptr<gcry_cipher_handle, Close> handle_;
  std::uint64_t messages_ = 0;
};

// A single message, for when there is no time for a handshake. Each box is unlike any other, but
// it is for the receiver to notice one that it has seen before.
std::string encrypt_message(const Secret& secret, std::string_view text);
std::optional<std::string> decrypt_message(const Secret& secret, std::string_view message);

}  // namespace ramify::tree::net
