#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "base/cpu_set.h"

namespace ramify::os {

// The attributes that a child process inherits: signal dispositions, umask, rlimits and affinity.
// Ramify changes some for its own needs and ssh carries none, so the caller's go to every rank.
struct ProcessAttributes {
  std::uint64_t ignored_signals = 0;  // Bit n - 1 stands for signal n.
  std::uint64_t blocked_signals = 0;
  std::optional<mode_t> umask;
  std::vector<rlimit> limits;  // By resource number.
  CpuSet cpus;                 // Empty unless the caller chose fewer than it may use.

  // Stands for "leave this limit as it is", since no real soft limit exceeds the hard one.
  static constexpr rlimit unchanged_limit{1, 0};

  // Call this before the process changes any of them.
  static ProcessAttributes capture();
  bool ignores(int signal) const;
};

// These run in a child between vfork and exec. Limits are capped at this host's hard limits.
void apply_signals(const ProcessAttributes& attributes) noexcept;
void apply_limits(const ProcessAttributes& attributes) noexcept;

// Raises this process's soft limit on descriptors to the hard one, and returns that.
rlim_t raise_descriptor_limit();

}  // namespace ramify::os
