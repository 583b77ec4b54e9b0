// Parses the words of mpirun's command line, in the spellings of all its peers.

#include <cctype>
#include <optional>
#include <string_view>

#include "launcher/cmd/mpirun/option_table.h"

namespace ramify::cmd::mpirun {
namespace {

// An option as it was typed, and the value that is part of the same word.
struct SplitWord {
  std::string_view option;
  std::optional<std::string_view> value;
};

bool consists_of(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == npos;
}

// Hydra takes -np4. Open MPI takes --np=4, and as getopt does, -N2, -Hn1 and -xNAME=1.
SplitWord split_word(std::string_view word) {
  for (const std::string_view option : {"-np", "-n", "-N", "-c"}) {
    if (word.starts_with(option) && consists_of(word.substr(option.size()), digits))
      return {option, word.substr(option.size())};
  }
  const auto third = static_cast<unsigned char>(word.size() > 2 ? word[2] : '=');
  if ((word.starts_with("-H") && third != '=') || (word.starts_with("-x") && std::isupper(third)))
    return {word.substr(0, 2), word.substr(2)};
  const std::size_t equals = word.find('=');
  if (equals == npos) return {word};
  return {word.substr(0, equals), word.substr(equals + 1)};
}

// To Open MPI, -s and -d are other options than to Intel's and Cray's launchers, and take no value.
// So the word that follows tells which is meant.
std::string_view name_in_table(std::string_view name, std::string_view next) {
  if (name == "s" && next != "all" && next != "none" && !consists_of(next, "0123456789,-"))
    return "preload-binary";
  if (name == "d" && !consists_of(next, digits)) return "debug-devel";
  return name;
}

}  // namespace

Words MpirunOptions::add_mpirun_words(Words arguments, std::string_view location) {
  while (!error() && !arguments.empty() && arguments.front().starts_with('-')) {
    auto [typed, value] = split_word(arguments.front());
    arguments = arguments.subspan(1);
    if (typed == "--") break;
    const std::string_view next = arguments.empty() ? std::string_view() : arguments.front();
    const std::string source = fmt::format("{}{}", location, typed);
    // Open MPI 5 takes the beginning of a name that has two dashes.
    const bool has_two_dashes = typed.starts_with("--");
    const Option* option =
        find(name_in_table(typed.substr(has_two_dashes ? 2 : 1), value.value_or(next)), source,
             has_two_dashes);
    if (!option) break;
    if (option->value == "[=LIBRARY]" && !value && next.find(".so") != npos) {
      value = next;
      arguments = arguments.subspan(1);
    }
    take(*option, source, value, arguments);
  }
  return arguments;
}

}  // namespace ramify::cmd::mpirun
