#include "test/fuzz/mutation.h"

#include <google/protobuf/wire_format_lite.h>

#include <array>
#include <vector>

namespace ramify::fuzz {
namespace {

using google::protobuf::internal::WireFormatLite;

constexpr std::uint64_t bit(unsigned index) { return std::uint64_t{1} << index; }

constexpr auto edge_numbers =
    std::to_array<std::uint64_t>({0,           1,       1,           2,       2,
                                  3,           4,       5,           13,      21,
                                  99,          1000,    bit(16) - 1, bit(16), bit(30),
                                  bit(31) - 1, bit(31), bit(32) - 1, bit(32), bit(44),
                                  bit(48),     bit(62), bit(63) - 1, bit(63), UINT64_MAX - 1,
                                  UINT64_MAX});
constexpr auto edge_texts = std::to_array<std::string_view>({"",
                                                             "0",
                                                             "1",
                                                             "2",
                                                             "1_1",
                                                             "1+1",
                                                             "1.0",
                                                             "4294967295",
                                                             "n1",
                                                             "n2",
                                                             "n[1-3]",
                                                             "fast",
                                                             "[fast*2]",
                                                             "all",
                                                             "shared",
                                                             "all,shared",
                                                             "maintenance",
                                                             "0-3",
                                                             "1-9:4%2",
                                                             "4294967295:2",
                                                             "afterok:1",
                                                             "aftercorr:2?after:3",
                                                             "singleton",
                                                             "{}%j",
                                                             "\x1b[2J"});

struct EncodedField {
  std::size_t start = 0;
  std::size_t end = 0;
  std::uint32_t number = 0;
  std::string_view contents;  // Empty unless it is a text or a message.
};

// Returns none if the bytes are no message.
std::vector<EncodedField> fields_of(std::string_view encoding) {
  google::protobuf::io::CodedInputStream stream(
      reinterpret_cast<const std::uint8_t*>(encoding.data()), static_cast<int>(encoding.size()));
  std::vector<EncodedField> fields;
  for (std::size_t start = 0; start < encoding.size();) {
    const std::uint32_t tag = stream.ReadTag();
    std::uint32_t size = 0;
    const bool has_size =
        WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
    const bool is_read = has_size
                             ? stream.ReadVarint32(&size) && stream.Skip(static_cast<int>(size))
                             : WireFormatLite::SkipField(&stream, tag);
    if (tag == 0 || !is_read) return {};
    const std::size_t end = stream.CurrentPosition();
    fields.push_back({start, end, tag >> 3U, encoding.substr(end - size, size)});
    start = end;
  }
  return fields;
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value > 127; value >>= 7U) bytes += static_cast<char>(value | 128U);
  return bytes + static_cast<char>(value);
}

std::string with_size(std::uint32_t number, std::string_view contents) {
  return varint(number << 3U | 2U).append(varint(contents.size())).append(contents);
}

std::string take_field(std::uint32_t number, std::string_view& input) {
  switch (take_byte(input) % 8) {
    case 1:
    case 2: return with_size(number, take_one_of(input, edge_texts));
    case 3: return with_size(number, mutate_encoding("", input));
    case 4: return with_size(number, take_piece(input).substr(0, 16));
    default: return varint(number << 3U).append(varint(take_one_of(input, edge_numbers)));
  }
}

}  // namespace

std::string mutate_encoding(std::string_view encoding, std::string_view& input) {
  const std::vector<EncodedField> fields = fields_of(encoding);
  const int choice = take_byte(input) % 8;
  if (fields.empty() || choice < 2) {
    const std::uint32_t highest = take_one_of(input, std::array{8U, 16U, 46U, 90U});
    const std::uint32_t number = 1 + take_byte(input) % highest;
    return std::string(encoding).append(take_field(number, input));
  }
  const EncodedField field = take_one_of(input, fields);
  std::string changed(encoding.substr(0, field.start));
  if (choice > 2) {
    changed += fields_of(field.contents).empty()
                   ? take_field(field.number, input)
                   : with_size(field.number, mutate_encoding(field.contents, input));
  }
  return changed.append(encoding.substr(field.end));
}

}  // namespace ramify::fuzz
