#include "launcher/spec/file_pattern.h"

#include <fmt/format.h>

#include "base/text.h"

namespace ramify::spec {

std::string expand_pattern(std::string_view pattern, const PatternFields& fields) {
  constexpr std::uint32_t max_width = 10;
  std::string text;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const std::size_t letter = pattern[i] == '%' ? pattern.find_first_not_of(digits, i + 1) : npos;
    if (letter == npos || (!fields.contains(pattern[letter]) && pattern[letter] != '%')) {
      text += pattern[i];
      continue;
    }
    const std::string value = fields.contains(pattern[letter]) ? fields.at(pattern[letter]) : "%";
    const auto width = parse_number<std::uint32_t>(pattern.substr(i + 1, letter - i - 1));
    const bool is_number = value.find_first_not_of(digits) == npos;
    text += fmt::format("{:0>{}}", value, is_number ? std::min(width.value_or(0), max_width) : 0);
    i = letter;
  }
  return text;
}

std::string expand_some_fields(std::string_view pattern, PatternFields fields) {
  for (auto& [letter, value] : fields) value = escape_pattern(value);
  fields['%'] = "%%";
  return expand_pattern(pattern, fields);
}

std::string escape_pattern(std::string_view text) {
  std::string pattern;
  for (const char c : text) pattern.append(c == '%' ? 2 : 1, c);
  return pattern;
}

bool differs_by_rank(std::string_view pattern) {
  return expand_pattern(pattern, {{'t', "?"}, {'n', "?"}, {'N', "?"}}) !=
         expand_pattern(pattern, {});
}

}  // namespace ramify::spec
