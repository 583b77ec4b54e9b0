#include "base/shell_words.h"

#include <utility>

#include "base/text.h"

namespace ramify {

Result<std::vector<std::string>> shell_words(std::string_view line) {
  std::vector<std::string> all;
  char open_quote = 0;
  bool is_between = true;
  for (std::size_t i = 0; i < line.size() && (open_quote != 0 || line[i] != '#'); ++i) {
    if (open_quote == 0 && whitespace.find(line[i]) != npos) {
      is_between = true;
      continue;
    }
    if (std::exchange(is_between, false)) all.emplace_back();
    if (line[i] == open_quote || (open_quote == 0 && (line[i] == '"' || line[i] == '\''))) {
      open_quote = open_quote == 0 ? line[i] : '\0';
    } else {
      if (line[i] == '\\' && open_quote != '\'' && i + 1 < line.size()) ++i;
      all.back() += line[i];
    }
  }
  if (open_quote != 0) return fail("a {} is never closed", open_quote);
  return all;
}

}  // namespace ramify
