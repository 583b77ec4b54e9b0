#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "base/fd.h"

namespace ramify::stacks {

// Tells whether a thread has returned from a call. No number of samples can show that it has not,
// since a loop may spend nearly all its time in one call. This is a hardware breakpoint that only
// counts, through perf_event_open: it changes no memory, sends no signal, and is hit at most once.
class ReturnProbe {
 public:
  // Returns nothing if the kernel or the machine refuses.
  static std::optional<ReturnProbe> set(pid_t thread, std::uint64_t return_address);

  bool has_returned() const;

 private:
  explicit ReturnProbe(Fd event) : event_(std::move(event)) {}

  Fd event_;
};

}  // namespace ramify::stacks
