#include "launcher/spec/request_fields.h"

#include <google/protobuf/wire_format_lite.h>

#include <algorithm>

namespace ramify::spec {

// The lite runtime has no reflection, but the encoding holds exactly the fields that are set.
bool sets_only(const proto::ResourceRequest& request, std::initializer_list<int> fields) {
  using google::protobuf::internal::WireFormatLite;
  const std::string bytes = request.SerializeAsString();
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                               static_cast<int>(bytes.size()));
  while (const std::uint32_t tag = input.ReadTag()) {
    if (std::ranges::count(fields, WireFormatLite::GetTagFieldNumber(tag)) == 0) return false;
    WireFormatLite::SkipField(&input, tag);
  }
  return true;
}

}  // namespace ramify::spec
