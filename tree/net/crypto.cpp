#include "tree/net/crypto.h"

#include <fmt/format.h>
#include <gcrypt.h>

#include <algorithm>
#include <stdexcept>

#include "base/bytes.h"
#include "base/error.h"
#include "base/random.h"
#include "base/text.h"

namespace ramify::tree::net {
namespace {

constexpr std::size_t salt_size = 24;
constexpr std::string_view message_context = "box";

void init_library() {
  [[maybe_unused]] static const char* const version = gcry_check_version(nullptr);
}

void require(gcry_error_t error) {
  if (error) throw std::runtime_error(fmt::format("libgcrypt failed: {}", gcry_strerror(error)));
}

gcry_buffer_t buffer_of(const void* data, std::size_t size) {
  return {.len = size, .data = const_cast<void*>(data)};
}

Aead aead_for_message(const Secret& secret, std::string_view salt) {
  return Aead(derive_key(secret, std::string(message_context).append(salt)));
}

}  // namespace

Secret random_secret() { return to_secret(random_bytes(sizeof(Secret))); }
std::string to_bytes(const Secret& secret) { return {secret.begin(), secret.end()}; }

Secret to_secret(std::string_view bytes) {
  Secret secret{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), secret.size()), secret.begin());
  return secret;
}

std::uint64_t digest(std::string_view text) {
  init_library();
  std::array<char, 32> hash{};
  gcry_md_hash_buffer(GCRY_MD_SHA256, hash.data(), text.data(), text.size());
  std::string_view bytes(hash.data(), hash.size());
  return take_integer<std::uint64_t>(bytes);
}

Sha256::Sha256() : handle_(nullptr, gcry_md_close) {
  init_library();
  gcry_md_hd_t handle = nullptr;
  require(gcry_md_open(&handle, GCRY_MD_SHA256, 0));
  handle_.reset(handle);
}

void Sha256::add(std::string_view bytes) {
  gcry_md_write(handle_.get(), bytes.data(), bytes.size());
}

std::string Sha256::finish() {
  return to_hex({reinterpret_cast<const char*>(gcry_md_read(handle_.get(), GCRY_MD_SHA256)),
                 gcry_md_get_algo_dlen(GCRY_MD_SHA256)});
}

Secret derive_key(const Secret& secret, std::string_view context) {
  init_library();
  const std::array parts{buffer_of(secret.data(), secret.size()),
                         buffer_of(context.data(), context.size())};
  Secret key;
  require(gcry_md_hash_buffers(GCRY_MD_SHA256, GCRY_MD_FLAG_HMAC, key.data(), parts.data(),
                               parts.size()));
  return key;
}

void Aead::Close::operator()(gcry_cipher_handle* handle) const { gcry_cipher_close(handle); }

Aead::Aead(const Secret& key) {
  init_library();
  gcry_cipher_hd_t handle = nullptr;
  require(gcry_cipher_open(&handle, GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_OCB, 0));
  handle_.reset(handle);
  require(gcry_cipher_setkey(handle, key.data(), key.size()));
}

void Aead::begin_message(std::string_view header) {
  std::string nonce;
  append_integer(nonce, messages_++);
  require(gcry_cipher_setiv(handle_.get(), nonce.data(), nonce.size()));
  require(gcry_cipher_authenticate(handle_.get(), header.data(), header.size()));
  require(gcry_cipher_final(handle_.get()));
}

void Aead::encrypt(std::string& out, std::string_view header, std::string_view text) {
  begin_message(header);
  const std::size_t start = out.size();
  out.resize(start + text.size() + tag_size);
  require(gcry_cipher_encrypt(handle_.get(), &out[start], text.size(), text.data(), text.size()));
  require(gcry_cipher_gettag(handle_.get(), &out[start + text.size()], tag_size));
}

std::optional<std::string> Aead::decrypt(std::string_view header, std::string_view ciphertext) {
  if (ciphertext.size() < tag_size) return std::nullopt;
  begin_message(header);
  std::string text(ciphertext.size() - tag_size, 0);
  require(
      gcry_cipher_decrypt(handle_.get(), text.data(), text.size(), ciphertext.data(), text.size()));
  if (gcry_cipher_checktag(handle_.get(), &ciphertext[text.size()], tag_size)) return std::nullopt;
  return text;
}

std::string encrypt_message(const Secret& secret, std::string_view text) {
  std::string message = random_bytes(salt_size);
  aead_for_message(secret, message).encrypt(message, {}, text);
  return message;
}

std::optional<std::string> decrypt_message(const Secret& secret, std::string_view message) {
  if (message.size() < salt_size) return std::nullopt;
  return aead_for_message(secret, message.substr(0, salt_size))
      .decrypt({}, message.substr(salt_size));
}

}  // namespace ramify::tree::net
