#pragma once

// System calls that are newer than RHEL 8's headers. Their numbers are the same on x86, Arm, POWER
// and RISC-V. A kernel that lacks one returns ENOSYS, so every caller needs a fallback.

#include <sys/syscall.h>

#include <cstdint>

#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

namespace ramify {

// The kernel's struct clone_args, as of Linux 5.7.
struct alignas(8) CloneArgs {
  static constexpr std::uint64_t into_cgroup = std::uint64_t{1} << 33;  // CLONE_INTO_CGROUP

  std::uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls, set_tid,
      set_tid_size, cgroup;
};

}  // namespace ramify
