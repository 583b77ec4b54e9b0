#pragma once

#include <sys/types.h>

#include <memory>
#include <vector>

#include "base/error.h"
#include "launcher/stacks/messages.pb.h"

struct Dwfl;

namespace ramify::stacks {

struct RawFrame {
  std::uint64_t address = 0;  // For all but the innermost frame, one less than the return address.
  // The stack pointer, and then the registers that a call preserves. Empty if they are not known.
  std::vector<std::uint64_t> registers;
};

// Walks the stacks of one process, and names their frames, with elfutils' libdw.
class Unwinder {
 public:
  // Reading the debugging information for lines takes most of a tracer's time.
  enum class Detail { functions, lines };

  static Result<Unwinder> open(pid_t pid, Detail detail);

  // Returns the frames from the innermost. The thread must be stopped by ptrace.
  Result<std::vector<RawFrame>> unwind(pid_t thread) const;
  // The thread need not be stopped for this.
  proto::StackFrame look_up(std::uint64_t address) const;

 private:
  Unwinder(std::shared_ptr<Dwfl> session, Detail detail)
      : session_(std::move(session)), detail_(detail) {}

  std::shared_ptr<Dwfl> session_;
  Detail detail_;
};

}  // namespace ramify::stacks
