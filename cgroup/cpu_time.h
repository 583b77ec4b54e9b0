#pragma once

#include <sys/resource.h>

#include <algorithm>
#include <cstdint>

namespace ramify::cgroup {

// The CPU time of one or more processes.
struct CpuTime {
  std::uint64_t user_us = 0;
  std::uint64_t system_us = 0;

  static CpuTime of(const rusage& used) {
    const auto microseconds = [](const timeval& time) {
      return static_cast<std::uint64_t>(time.tv_sec * 1'000'000 + time.tv_usec);
    };
    return {microseconds(used.ru_utime), microseconds(used.ru_stime)};
  }

  std::uint64_t total_us() const { return user_us + system_us; }
  CpuTime& operator+=(CpuTime more) {
    user_us += more.user_us;
    system_us += more.system_us;
    return *this;
  }
  // Neither part goes below zero.
  CpuTime without(CpuTime part) const {
    return {user_us - std::min(user_us, part.user_us),
            system_us - std::min(system_us, part.system_us)};
  }
};

}  // namespace ramify::cgroup
