#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/ids.h"
#include "pmi/pmix/release.h"

// The little that Ramify reads and writes of the messages between libpmix's clients and its server.
// The format is libpmix's own, and stays fixed so that its releases can talk to each other.

namespace ramify::pmi::pmix::workarounds {

// Clients of PMIx 3 send integers at full width, and later ones at seven bits a byte.
enum class IntegerFormat { fixed, variable };

enum class MessageTag : std::uint32_t {};  // A reply has its request's.

enum class Command : std::uint8_t {
  fence = 3,
  get = 4,
  connect = 10,
  disconnect = 11,
  group_construct = 24,
  group_destruct = 28,
  refresh_cache = 33,
  resolve_peers = 37,
  resolve_nodes = 38,
};

// What a client says of itself in its first message.
struct Handshake {
  std::string name_space;
  Rank rank;
  Release release;
  std::optional<IntegerFormat> integers;  // Nothing if its format is not known here.

  // Nothing for a tool, or for what is no handshake at all.
  static std::optional<Handshake> parse(std::string_view body);
};

// Reads values off the front of a message. Past its end, or after anything unexpected, it gives
// zeros and is no longer good.
class Reader {
 public:
  Reader(IntegerFormat integers, std::string_view bytes) : integers_(integers), rest_(bytes) {}

  // Each array that was packed begins with its length, as does each single value.
  Reader& array(std::uint64_t length);
  Reader& one() { return array(1); }

  std::uint8_t byte();
  std::uint16_t type() { return static_cast<std::uint16_t>(natural(2)); }
  std::uint32_t uint32() { return static_cast<std::uint32_t>(natural(4)); }
  std::int32_t int32();
  std::int32_t integer();  // C's int.
  std::uint64_t size();
  std::string_view string();  // Empty for a null pointer.
  std::string_view byte_object() { return take(size()); }

  // Moves on to the value of the pmix_info_t with this key, and returns that value's type. It
  // searches, and so need not know the types of the others.
  std::optional<std::uint16_t> find_info(std::string_view key);

  bool good() const { return good_; }
  std::string_view rest() const { return rest_; }

 private:
  std::uint64_t natural(std::size_t width);
  std::string_view take(std::size_t size);

  IntegerFormat integers_;
  std::string_view rest_;
  bool good_ = true;
};

class Writer {
 public:
  explicit Writer(IntegerFormat integers) : integers_(integers) {}

  Writer& array(std::size_t length) { return int32(static_cast<std::int32_t>(length)); }
  Writer& one() { return array(1); }

  Writer& raw(std::string_view bytes);
  Writer& byte(std::uint8_t value) { return raw(std::string(1, static_cast<char>(value))); }
  Writer& type(std::uint16_t value) { return natural(value, 2); }
  Writer& uint32(std::uint32_t value) { return natural(value, 4); }
  Writer& int32(std::int32_t value);
  Writer& size(std::uint64_t value);
  Writer& string(std::string_view text);
  Writer& process(std::string_view name_space, std::uint32_t rank);
  // A pmix_info_t up to its value.
  Writer& info(std::string_view key, std::uint16_t value_type);

  const std::string& bytes() const { return bytes_; }

 private:
  Writer& natural(std::uint64_t value, std::size_t width);

  IntegerFormat integers_;
  std::string bytes_;
};

}  // namespace ramify::pmi::pmix::workarounds
