#pragma once

#include <bit>
#include <cstdint>

// How much a job's log keeps of a step's restarts. A step may have a million.
namespace ramify::client {

inline constexpr std::uint32_t max_attempts_in_full = 100;
inline constexpr std::size_t max_restart_cause = 1024;  // In bytes.

// Of the later attempts only those are logged whose number is a power of two.
constexpr bool is_logged_attempt(std::uint32_t attempt) {
  return attempt <= max_attempts_in_full || std::has_single_bit(attempt);
}

}  // namespace ramify::client
