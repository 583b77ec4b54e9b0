#pragma once

// Pseudoterminals.

#include <cstdint>

#include "base/error.h"
#include "base/fd.h"

namespace ramify::os {

struct Pty {
  Fd master;
  Fd slave;
};

// The pty does not become the caller's controlling terminal.
Result<Pty> open_pty();
// A pty in the place of a pipe. Its writer sees a terminal, and its reader gets the same bytes.
Result<Pipe> open_raw_pty();
// The kernel sends SIGWINCH to the terminal's foreground process group if the size has changed.
void set_window_size(const Fd& master, std::uint32_t rows, std::uint32_t columns);

}  // namespace ramify::os
