#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "base/error.h"
#include "launcher/stacks/messages.pb.h"

struct Dwfl;

namespace ramify::stacks {

// Reads another process's stacks with elfutils' libdw. That is loaded only now, so a launch neither
// pays for it nor needs it.
class Unwinder {
 public:
  static Result<Unwinder> open(pid_t pid);

  // The address of each frame, from the innermost. The caller must hold the thread by ptrace.
  Result<std::vector<std::uint64_t>> walk(pid_t thread) const;
  // Finds an address's function and source line. The thread need not be stopped for this.
  proto::StackFrame look_up(std::uint64_t address) const;

 private:
  Unwinder() = default;

  std::shared_ptr<Dwfl> session_;
};

}  // namespace ramify::stacks
