#include "tree/crypto.h"

#include <fmt/format.h>
#include <gcrypt.h>
#include <sys/random.h>

#include <algorithm>
#include <charconv>
#include <span>
#include <stdexcept>

#include "base/bytes.h"
#include "base/error.h"

namespace ramify::tree {
namespace {

constexpr std::size_t salt_size = 24;
constexpr std::string_view box_context = "box";

void start_library() {
  [[maybe_unused]] static const char* const version = gcry_check_version(nullptr);
}

void require(gcry_error_t error) {
  if (error) throw std::runtime_error(fmt::format("libgcrypt failed: {}", gcry_strerror(error)));
}

gcry_buffer_t buffer_of(const void* data, std::size_t size) {
  return {.len = size, .data = const_cast<void*>(data)};
}

Seal seal_for_box(const Secret& secret, std::string_view salt) {
  return Seal(derive_key(secret, std::string(box_context).append(salt)));
}

}  // namespace

std::string random_bytes(std::size_t size) {
  std::string bytes(size, 0);
  checked(getrandom(bytes.data(), size, 0), "cannot get random bytes");
  return bytes;
}

Secret random_secret() { return to_secret(random_bytes(sizeof(Secret))); }
std::string random_hex(std::size_t bytes) { return to_hex(random_bytes(bytes)); }

std::string to_hex(std::string_view bytes) {
  const std::span octets(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  return fmt::format("{:02x}", fmt::join(octets, ""));
}

std::string from_hex(std::string_view text) {
  std::string bytes;
  for (; text.size() >= 2; text.remove_prefix(2)) {
    unsigned char byte = 0;
    if (std::from_chars(text.begin(), text.begin() + 2, byte, 16).ptr != text.begin() + 2) break;
    bytes += static_cast<char>(byte);
  }
  return text.empty() ? bytes : "";
}

std::string to_bytes(const Secret& secret) { return {secret.begin(), secret.end()}; }

Secret to_secret(std::string_view bytes) {
  Secret secret{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), secret.size()), secret.begin());
  return secret;
}

std::uint64_t digest(std::string_view text) {
  start_library();
  std::array<char, 32> hash{};
  gcry_md_hash_buffer(GCRY_MD_SHA256, hash.data(), text.data(), text.size());
  std::string_view bytes(hash.data(), hash.size());
  return take_integer<std::uint64_t>(bytes);
}

Secret derive_key(const Secret& secret, std::string_view context) {
  start_library();
  const std::array parts{buffer_of(secret.data(), secret.size()),
                         buffer_of(context.data(), context.size())};
  Secret key;
  require(gcry_md_hash_buffers(GCRY_MD_SHA256, GCRY_MD_FLAG_HMAC, key.data(), parts.data(),
                               parts.size()));
  return key;
}

void Seal::Close::operator()(gcry_cipher_handle* handle) const { gcry_cipher_close(handle); }

Seal::Seal(const Secret& key) {
  start_library();
  gcry_cipher_hd_t handle = nullptr;
  require(gcry_cipher_open(&handle, GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_OCB, 0));
  handle_.reset(handle);
  require(gcry_cipher_setkey(handle, key.data(), key.size()));
}

void Seal::begin_message(std::string_view header) {
  std::string nonce;
  append_integer(nonce, messages_++);
  require(gcry_cipher_setiv(handle_.get(), nonce.data(), nonce.size()));
  require(gcry_cipher_authenticate(handle_.get(), header.data(), header.size()));
  require(gcry_cipher_final(handle_.get()));
}

void Seal::append_sealed(std::string& out, std::string_view header, std::string_view text) {
  begin_message(header);
  const std::size_t start = out.size();
  out.resize(start + text.size() + tag_size);
  require(gcry_cipher_encrypt(handle_.get(), &out[start], text.size(), text.data(), text.size()));
  require(gcry_cipher_gettag(handle_.get(), &out[start + text.size()], tag_size));
}

std::optional<std::string> Seal::open(std::string_view header, std::string_view sealed) {
  if (sealed.size() < tag_size) return std::nullopt;
  begin_message(header);
  std::string text(sealed.size() - tag_size, 0);
  require(gcry_cipher_decrypt(handle_.get(), text.data(), text.size(), sealed.data(), text.size()));
  if (gcry_cipher_checktag(handle_.get(), &sealed[text.size()], tag_size)) return std::nullopt;
  return text;
}

std::string seal_box(const Secret& secret, std::string_view text) {
  std::string box = random_bytes(salt_size);
  seal_for_box(secret, box).append_sealed(box, {}, text);
  return box;
}

std::optional<std::string> open_box(const Secret& secret, std::string_view box) {
  if (box.size() < salt_size) return std::nullopt;
  return seal_for_box(secret, box.substr(0, salt_size)).open({}, box.substr(salt_size));
}

}  // namespace ramify::tree
