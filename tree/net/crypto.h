#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct gcry_cipher_handle;
struct gcry_md_handle;  // NOLINT(readability-identifier-naming): libgcrypt names it.

// Cryptographic primitives: hashing, key derivation and authenticated encryption. All come from
// libgcrypt, which no other file calls.

namespace ramify::tree::net {

using Secret = std::array<unsigned char, 32>;

Secret random_secret();

// These convert a secret to and from the field of a message.
std::string to_bytes(const Secret& secret);
Secret to_secret(std::string_view bytes);

// The first 64 bits of the text's SHA-256.
std::uint64_t digest(std::string_view text);
// The whole SHA-256 of a stream.
class Sha256 {
 public:
  Sha256();

  void add(std::string_view bytes);
  std::string finish();  // In hexadecimal.

 private:
  std::unique_ptr<gcry_md_handle, void (*)(gcry_md_handle*)> handle_;
};

// HMAC-SHA256 of `context` under `secret`.
Secret derive_key(const Secret& secret, std::string_view context);

// Authenticated encryption, or decryption, of a sequence of messages under a key that is used for
// nothing else. The nonce is a message's number, so none can be dropped, repeated or reordered.
//
// The cipher is AES-256 in OCB mode. With AES instructions it is ten times as fast as libsodium's
// ChaCha20-Poly1305, which matters because the launcher decrypts every byte of the ranks' output.
class Aead {
 public:
  static constexpr std::size_t tag_size = 16;

  explicit Aead(const Secret& key);

  // Appends the ciphertext and its tag to `out`. `header` is authenticated but not appended.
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

// Encrypts one message without a handshake, under a key derived from a random salt. The receiver
// must detect replays itself.
std::string encrypt_message(const Secret& secret, std::string_view text);
std::optional<std::string> decrypt_message(const Secret& secret, std::string_view message);

}  // namespace ramify::tree::net
