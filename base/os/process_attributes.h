#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "base/cpu_set.h"

namespace ramify::os {

// What a child inherits without being told. Ramify changes some of it for its own needs, and ssh
// carries none of it, so the caller's is recorded and given to every rank.
struct ProcessAttributes {
  std::uint64_t ignored_signals = 0;  // Bit n - 1 stands for signal n.
  std::uint64_t blocked_signals = 0;
  std::optional<mode_t> umask;
  std::vector<rlimit> limits;  // By resource number.
  CpuSet cpus;                 // Empty unless the caller chose fewer than it may use.

  // No process can have a soft limit above its hard one.
  static constexpr rlimit unchanged_limit{1, 0};

  // Must come before this process changes any of them.
  static ProcessAttributes capture();
  bool ignores(int signal) const;
};

// Runs in a child between vfork and exec. Limits are cut to the hard limits of this host.
void apply_signals(const ProcessAttributes& attributes) noexcept;
void apply_limits(const ProcessAttributes& attributes) noexcept;

// Raises this process's soft limit on descriptors to the hard one, and returns that.
rlim_t raise_descriptor_limit();

}  // namespace ramify::os
