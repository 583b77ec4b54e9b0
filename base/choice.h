#pragma once

// Parses a word that must be one of a fixed set, in any letter case.

#include <map>

#include "base/text.h"

namespace ramify {

template <class Choice>
Result<Choice> parse_choice(std::string_view word, const std::map<std::string, Choice>& choices) {
  if (const auto chosen = choices.find(lowercase(word)); chosen != choices.end())
    return chosen->second;
  std::string names;
  for (const auto& [name, value] : choices) names += (names.empty() ? "" : ", ") + name;
  return fail("{} is not one of: {}", quote(word), names);
}

// For an option whose value may be left out, and then means yes.
inline Result<bool> parse_yes_or_no(std::string_view text) {
  const std::string word = lowercase(text);
  if (word.empty() || word == "yes" || word == "y") return true;
  if (word == "no" || word == "n") return false;
  return fail("{} is neither yes nor no", quote(text));
}

}  // namespace ramify
