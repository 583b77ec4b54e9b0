#include "pmi/wire/plain_get.h"

#include <span>

#include "base/text.h"

namespace ramify::pmi::wire {
namespace {

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

}  // namespace

std::string_view answer_plain_get(const Server& server, std::string_view input,
                                  ReplyBuffer& buffer) {
  if (!take_prefix(input, "cmd=get kvsname=") || !take_prefix(input, server.world().id) ||
      !take_prefix(input, " key="))
    return {};
  const std::string_view key = input.substr(0, input.find_first_of(" \n"));
  if (const std::string_view rest = input.substr(key.size()); rest != "\n" && rest != " \n")
    return {};

  constexpr std::string_view opening = "cmd=get_result rc=0 value=";
  const std::span value = std::span(buffer).subspan(opening.copy(buffer.data(), opening.size()));
  const auto size = server.copy_value(key, value);
  if (!size || std::string_view(value.data(), *size).find('\n') != npos) return {};
  value[*size] = '\n';
  return {buffer.data(), opening.size() + *size + 1};
}

}  // namespace ramify::pmi::wire
