#pragma once

// Distinct integer types for ranks and hosts, and the limits on a step's size.

#include <cstdint>
#include <type_traits>

namespace ramify {

enum class Rank : std::uint32_t {};
enum class HostId : std::uint32_t {};  // A host's position in its step, from 0.

inline constexpr std::uint32_t max_hosts = 1U << 20U;
inline constexpr std::uint32_t max_ranks = 1U << 24U;
inline constexpr std::uint32_t max_ranks_per_host = 65'535;  // PMIx's local ranks have 16 bits.

template <class Id>
constexpr std::underlying_type_t<Id> number(Id id) {
  return static_cast<std::underlying_type_t<Id>>(id);
}

enum class GpuIndex : std::uint32_t {};  // Among a node's GPUs.

}  // namespace ramify
