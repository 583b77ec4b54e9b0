#include "pmi/wire/connection.h"

#include "pmi/wire/commands.h"

namespace ramify::pmi::wire {

Status Connection::receive(std::string_view bytes) {
  buffer_ += bytes;
  std::string_view input = buffer_;
  while (!input.empty()) {
    // A message of PMI-2 begins with its length, so this is the first of the rank's next program.
    if (input.starts_with("cmd=init ")) client_.version = Version::pmi1;
    const auto length = client_.version == Version::pmi1 ? v1::serve_next(client_, input)
                                                         : v2::serve_next(client_, input);
    if (!length) return fail(length.error());
    if (*length == 0) break;
    input.remove_prefix(*length);
  }
  buffer_.erase(0, buffer_.size() - input.size());
  return {};
}

void Connection::restart() {
  buffer_.clear();
  client_.version = Version::pmi1;
  client_.partial_spawn = {};
}

}  // namespace ramify::pmi::wire
