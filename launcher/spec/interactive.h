#pragma once

// Recognizes the commands in which a user runs one MPI program after another.

#include <string_view>

#include "base/text.h"

namespace ramify::spec {

// Whether the command is a shell that has no script, or a terminal emulator.
bool is_interactive_shell(Words command);
// Whether a program of this name or path is a debugger or a terminal emulator.
bool is_debugger_or_terminal(std::string_view program);

}  // namespace ramify::spec
