#include "launcher/spec/request_fields.h"

#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <string>
#include <tuple>

namespace ramify::spec {
namespace {

// Returns the encoding of the fields that are set and not among `fields`. The lite runtime has no
// reflection, but an encoding holds exactly the fields that are set.
std::string encode_other_fields(const google::protobuf::MessageLite& message, const auto& fields) {
  using google::protobuf::internal::WireFormatLite;
  const std::string bytes = message.SerializeAsString();
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                               static_cast<int>(bytes.size()));
  std::string others;
  for (int start = 0; const std::uint32_t tag = input.ReadTag(); start = input.CurrentPosition()) {
    WireFormatLite::SkipField(&input, tag);
    if (std::ranges::count(fields, WireFormatLite::GetTagFieldNumber(tag)) == 0)
      others.append(bytes, start, input.CurrentPosition() - start);
  }
  return others;
}

}  // namespace

bool sets_only(const google::protobuf::MessageLite& message, std::initializer_list<int> fields) {
  return encode_other_fields(message, fields).empty();
}

void replace_fields(google::protobuf::MessageLite& message,
                    const google::protobuf::MessageLite& from,
                    const google::protobuf::RepeatedField<int>& fields) {
  if (!fields.empty())
    std::ignore =
        message.ParseFromString(encode_other_fields(message, fields) + from.SerializeAsString());
}

}  // namespace ramify::spec
