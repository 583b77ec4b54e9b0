#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/ids.h"
#include "pmi/pmix/release.h"

// The part of libpmix's client-server wire protocol that the relay reads and writes, for clients
// from 3.2 to 6. The protocol is not documented, but it is stable, because libpmix's releases must
// talk to each other.

namespace ramify::pmi::pmix::workarounds {

// Clients of PMIx 3 send integers at full width, and later ones as varints.
enum class IntegerFormat { fixed, variable };

enum class MessageTag : std::uint32_t {};  // A reply has the tag of its request.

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

// A client's first message, which identifies it.
struct Handshake {
  std::string name_space;
  Rank rank;
  Release release;
  std::optional<IntegerFormat> integers;  // Unset if the client's encoding is unknown.

  // Unset for a PMIx tool, or if the bytes are not a handshake.
  static std::optional<Handshake> parse(std::string_view body);
};

// Reads values from the front of a message. Past the end, or after anything unexpected, it returns
// zeros and good() is false.
class Reader {
 public:
  Reader(IntegerFormat integers, std::string_view bytes) : integers_(integers), rest_(bytes) {}

  // Expects the length that precedes each packed array. A single value is an array of one.
  Reader& array(std::uint64_t length);
  Reader& one() { return array(1); }

  std::uint8_t byte();
  std::uint16_t type() { return static_cast<std::uint16_t>(unsigned_integer(2)); }
  std::uint32_t uint32() { return static_cast<std::uint32_t>(unsigned_integer(4)); }
  std::int32_t int32();
  std::int32_t integer();  // C's int.
  std::uint64_t size();
  std::string_view string();  // Empty for a null pointer.
  std::string_view byte_object() { return take(size()); }

  // Skips to the value of the pmix_info_t with this key, and returns that value's type. It searches
  // for the key's bytes, so it need not know the types of the other entries.
  std::optional<std::uint16_t> find_info(std::string_view key);

  bool good() const { return good_; }
  std::string_view rest() const { return rest_; }

 private:
  std::uint64_t unsigned_integer(std::size_t width);
  std::string_view take(std::size_t size);

  IntegerFormat integers_;
  std::string_view rest_;
  bool good_ = true;
};

// Builds a message. It is the inverse of Reader.
class Writer {
 public:
  explicit Writer(IntegerFormat integers) : integers_(integers) {}

  Writer& array(std::size_t length) { return int32(static_cast<std::int32_t>(length)); }
  Writer& one() { return array(1); }

  Writer& raw(std::string_view bytes);
  Writer& byte(std::uint8_t value) { return raw(std::string(1, static_cast<char>(value))); }
  Writer& type(std::uint16_t value) { return unsigned_integer(value, 2); }
  Writer& uint32(std::uint32_t value) { return unsigned_integer(value, 4); }
  Writer& int32(std::int32_t value);
  Writer& size(std::uint64_t value);
  Writer& string(std::string_view text);
  Writer& process(std::string_view name_space, std::uint32_t rank);
  // Writes the part of a pmix_info_t that precedes its value.
  Writer& info(std::string_view key, std::uint16_t value_type);

  const std::string& bytes() const { return bytes_; }

 private:
  Writer& unsigned_integer(std::uint64_t value, std::size_t width);

  IntegerFormat integers_;
  std::string bytes_;
};

}  // namespace ramify::pmi::pmix::workarounds
