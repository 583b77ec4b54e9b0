#pragma once

#include <cstdint>

namespace ramify::overlay {

// What a subtree reports once it is true of every host in it.
enum class SubtreeState : std::uint8_t {
  linked,
  ranks_ended,
  clean,  // Nothing that the ranks started is left, either.
  output_ended,
  errors_ended,
};

}  // namespace ramify::overlay
