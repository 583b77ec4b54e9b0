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

}  // namespace ramify
