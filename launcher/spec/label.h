#pragma once

#include <fmt/format.h>

#include <string>

#include "base/ids.h"

namespace ramify::spec {

// The prefix of each line of a rank's output: its number, between two texts.
struct Label {
  std::string before;
  std::string after = ": ";
  std::uint32_t width = 0;  // Of the number, which spaces pad.

  std::string of(Rank rank) const {
    return fmt::format("{}{:>{}}{}", before, number(rank), width, after);
  }
  bool operator==(const Label&) const = default;
};

}  // namespace ramify::spec
