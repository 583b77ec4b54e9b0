#include "pmi/pmix/workarounds/protocol.h"

#include <pmix_common.h>

namespace ramify::pmi::pmix::workarounds {
namespace {

constexpr unsigned bits_per_byte = 7;
constexpr unsigned last_shift = 56;  // The ninth byte holds all eight of its bits.
constexpr std::uint64_t more_follows = 0x80;

constexpr std::uint8_t plain_client = 0;
constexpr std::uint8_t buffers_without_types = 1;

std::optional<IntegerFormat> integers_of(std::string_view format) {
  if (format == "v3") return IntegerFormat::fixed;
  if (format == "v4" || format == "v41") return IntegerFormat::variable;
  return std::nullopt;
}

}  // namespace

// Unlike later messages, the handshake holds C strings and integers of full width.
std::optional<Handshake> Handshake::parse(std::string_view body) {
  Reader reader(IntegerFormat::fixed, body);
  const auto text = [&] {
    std::string found;
    while (const std::uint8_t character = reader.byte()) found += static_cast<char>(character);
    return found;
  };
  text();  // Skip the security module's name, and then its credential.
  for (std::uint32_t left = reader.uint32(); left > 0 && reader.good(); --left) reader.byte();
  if (reader.byte() != plain_client) return std::nullopt;
  std::string name_space = text();
  const Rank rank{reader.uint32()};
  const auto release = Release::parse(text());
  const auto integers = integers_of(text());
  const bool is_untyped = reader.byte() == buffers_without_types;
  if (!release) return std::nullopt;
  const bool is_known = is_untyped && *release < first_unknown_release;
  return Handshake{std::move(name_space), rank, *release, is_known ? integers : std::nullopt};
}

std::string_view Reader::take(std::size_t size) {
  good_ = good_ && size <= rest_.size();
  if (!good_) return {};
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

Reader& Reader::array(std::uint64_t length) {
  if (static_cast<std::uint64_t>(int32()) != length) good_ = false;
  return *this;
}

std::uint8_t Reader::byte() {
  const std::string_view taken = take(1);
  return taken.empty() ? 0 : static_cast<std::uint8_t>(taken.front());
}

std::uint64_t Reader::unsigned_integer(std::size_t width) {
  std::uint64_t value = 0;
  if (integers_ == IntegerFormat::fixed) {
    while (width-- > 0) value = value << 8U | byte();
    return value;
  }
  for (unsigned shift = 0; shift < last_shift; shift += bits_per_byte) {
    const std::uint64_t part = byte();
    value |= (part & ~more_follows) << shift;
    if (part < more_follows) return value;
  }
  return value | std::uint64_t{byte()} << last_shift;
}

// In a varint the sign is the lowest bit.
std::int32_t Reader::int32() {
  const std::uint64_t bits = unsigned_integer(4);
  if (integers_ == IntegerFormat::fixed) return static_cast<std::int32_t>(bits);
  return static_cast<std::int32_t>(bits % 2 == 0 ? bits / 2 : ~(bits / 2));
}

// At full width, an int or a size_t is preceded by the fixed-size type that represents it.
std::int32_t Reader::integer() {
  if (integers_ == IntegerFormat::fixed && type() != PMIX_INT32) good_ = false;
  return int32();
}

std::uint64_t Reader::size() {
  if (integers_ == IntegerFormat::fixed && type() != PMIX_UINT64) good_ = false;
  return unsigned_integer(8);
}

std::string_view Reader::string() {
  const std::string_view terminated = take(static_cast<std::uint32_t>(int32()));
  return terminated.substr(0, terminated.find('\0'));
}

std::optional<std::uint16_t> Reader::find_info(std::string_view key) {
  const std::string packed = Writer(integers_).string(key).bytes();
  const std::size_t at = rest_.find(packed);
  if (at == std::string_view::npos) return std::nullopt;
  take(at + packed.size());
  uint32();  // Skip the flags.
  return type();
}

Writer& Writer::raw(std::string_view bytes) {
  bytes_ += bytes;
  return *this;
}

Writer& Writer::unsigned_integer(std::uint64_t value, std::size_t width) {
  if (integers_ == IntegerFormat::fixed) {
    while (width-- > 0) bytes_ += static_cast<char>(value >> (8 * width));
    return *this;
  }
  for (unsigned shift = 0; shift < last_shift && value >= more_follows; shift += bits_per_byte) {
    bytes_ += static_cast<char>(value | more_follows);
    value >>= bits_per_byte;
  }
  bytes_ += static_cast<char>(value);
  return *this;
}

Writer& Writer::int32(std::int32_t value) {
  if (integers_ == IntegerFormat::fixed)
    return unsigned_integer(static_cast<std::uint32_t>(value), 4);
  const auto magnitude = static_cast<std::uint64_t>(value < 0 ? ~value : value);
  return unsigned_integer(2 * magnitude + (value < 0 ? 1 : 0), 4);
}

Writer& Writer::size(std::uint64_t value) {
  if (integers_ == IntegerFormat::fixed) type(PMIX_UINT64);
  return unsigned_integer(value, 8);
}

Writer& Writer::string(std::string_view text) { return array(text.size() + 1).raw(text).byte(0); }

Writer& Writer::process(std::string_view name_space, std::uint32_t rank) {
  return string(name_space).uint32(rank);
}

Writer& Writer::info(std::string_view key, std::uint16_t value_type) {
  return string(key).uint32(0).type(value_type);
}

}  // namespace ramify::pmi::pmix::workarounds
