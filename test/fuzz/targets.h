#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string_view>

#include "base/bytes.h"

namespace ramify::fuzz {

// Whether an input may be added to the corpus. The values are libFuzzer's.
enum class CorpusAction { keep = 0, discard = -1 };

CorpusAction frames(std::string_view input);
CorpusAction chunks(std::string_view input);
CorpusAction pmi1(std::string_view input);
CorpusAction pmi2(std::string_view input);
CorpusAction host_lists(std::string_view input);
CorpusAction hostfiles(std::string_view input);
CorpusAction constraints(std::string_view input);
CorpusAction configs(std::string_view input);
CorpusAction requests(std::string_view input);
CorpusAction commands(std::string_view input);

using Target = CorpusAction (*)(std::string_view);
inline const std::map<std::string_view, Target> targets{{"frames", frames},
                                                        {"chunks", chunks},
                                                        {"pmi1", pmi1},
                                                        {"pmi2", pmi2},
                                                        {"host_lists", host_lists},
                                                        {"hostfiles", hostfiles},
                                                        {"constraints", constraints},
                                                        {"configs", configs},
                                                        {"requests", requests},
                                                        {"commands", commands}};

inline void require(bool holds, const char* claim) {
  if (!holds) throw std::logic_error(claim);
}

// These remove bytes from the front of the input, and return less if it is too short.
inline std::uint8_t take_byte(std::string_view& input) {
  return input.empty() ? 0 : take_integer<std::uint8_t>(input);
}

// A piece is a byte of length and so many bytes.
inline std::string_view take_piece(std::string_view& input) {
  const std::size_t size = take_byte(input);
  const std::string_view piece = input.substr(0, size);
  input.remove_prefix(piece.size());
  return piece;
}

}  // namespace ramify::fuzz
