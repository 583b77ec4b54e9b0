#include "pmi/wire/connection.h"

#include "pmi/wire/commands.h"
#include "pmi/wire/plain_get.h"

namespace ramify::pmi::wire {
namespace {

Result<std::size_t> serve_batch(Client& client, std::string_view input) {
  if (input.size() < STORE_BATCH_HEADER_SIZE) return 0;
  input.remove_prefix(1);
  const std::size_t size = take_integer<std::uint16_t>(input);
  if (input.size() < size) return 0;
  return client.server.put_batch(input.substr(0, size)).map([&] {
    return STORE_BATCH_HEADER_SIZE + size;
  });
}

Result<std::size_t> serve_next_message(Client& client, std::string_view input) {
  if (client.is_own_library && input.front() == STORE_BATCH_MARK) return serve_batch(client, input);
  // A message of PMI-2 begins with its length, so this is the first of the rank's next program.
  if (input.starts_with("cmd=init ")) client.version = Version::pmi1;
  return client.version == Version::pmi1 ? v1::serve_next(client, input)
                                         : v2::serve_next(client, input);
}

}  // namespace

Status Connection::receive(std::string_view bytes) {
  if (buffer_.empty() && client_.version == Version::pmi1) {
    ReplyBuffer buffer;
    if (const auto reply = answer_plain_get(client_.server, bytes, buffer); !reply.empty()) {
      ++gets_in_a_row_;
      client_.send(reply);
      return {};
    }
  }
  gets_in_a_row_ = 0;
  std::string_view input = buffer_.empty() ? bytes : std::string_view(buffer_ += bytes);
  while (!input.empty()) {
    const auto length = serve_next_message(client_, input);
    if (!length) return fail(length.error());
    if (*length == 0) break;
    input.remove_prefix(*length);
  }
  buffer_ = std::string(input);
  return {};
}

bool Connection::only_gets() const {
  constexpr std::size_t min_gets = 256;  // A thread costs as much to start as ten gets.
  return gets_in_a_row_ >= min_gets && client_.pending_replies.use_count() == 1;
}

void Connection::restart() {
  buffer_.clear();
  client_.version = Version::pmi1;
  client_.partial_spawn = {};
}

}  // namespace ramify::pmi::wire
