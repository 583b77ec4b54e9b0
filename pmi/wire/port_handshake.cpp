#include "pmi/wire/port_handshake.h"

#include <algorithm>

#include "base/text.h"
#include "pmi/wire/commands.h"

namespace ramify::pmi::wire {

Result<std::string_view> PortHandshake::receive(std::string_view bytes) {
  received_ += bytes;
  if (received_.size() > max_request_size)
    return fail("it sent over {} bytes without giving its PMI_ID", max_request_size);

  std::string_view reply;
  if (answered_ == 0) {
    const std::size_t end = received_.find('\n');
    if (end == npos) return reply;
    const std::string_view line = unanswered().substr(0, end);
    if (std::ranges::count(words(line), "pmi_version=2") == 0)
      return read_id(line, "pmiid=").map([&] { return reply; });
    answered_ = end + 1;
    reply = v2::init_reply;
  }
  const auto body = v2::next_body(unanswered());
  if (!body) return fail(body.error());
  return *body ? read_id(**body, "pmirank=").map([&] { return reply; }) : reply;
}

Status PortHandshake::read_id(std::string_view request, std::string_view field) {
  for (const std::string_view word : words(request, " ;")) {
    if (word.starts_with(field)) id_ = parse_number<std::uint32_t>(word.substr(field.size()));
  }
  if (!id_) return fail("its request {} does not give its PMI_ID", quote(request));
  return {};
}

}  // namespace ramify::pmi::wire
