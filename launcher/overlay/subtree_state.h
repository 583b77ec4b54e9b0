#pragma once

#include <cstdint>

namespace ramify::overlay {

// The states that a subtree reports, each once every host in it has reached that state.
enum class SubtreeState : std::uint8_t {
  linked,
  ranks_ended,
  clean,  // The processes that the ranks started have ended too.
  output_ended,
  errors_ended,
};

}  // namespace ramify::overlay
