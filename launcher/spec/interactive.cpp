#include "launcher/spec/interactive.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>

namespace ramify::spec {
namespace {

constexpr auto shell_names =
    std::to_array<std::string_view>({"sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh", "fish"});
constexpr auto terminal_names =
    std::to_array<std::string_view>({"xterm", "uxterm", "rxvt", "urxvt", "konsole"});
constexpr auto debugger_names =
    std::to_array<std::string_view>({"gdb", "gdbserver", "cgdb", "cuda-gdb", "rocgdb", "lldb"});

// A name may have a suffix, as in "gdb-oneapi" and "lldb-19".
bool is_named_in(std::span<const std::string_view> names, std::string_view program) {
  const std::string_view file = program.substr(program.rfind('/') + 1);
  return std::ranges::any_of(names, [file](std::string_view name) {
    return file.starts_with(name) && (file.size() == name.size() || file[name.size()] == '-');
  });
}

}  // namespace

bool is_interactive_shell(Words command) {
  if (command.empty()) return false;
  if (is_named_in(terminal_names, command.front())) return true;
  if (!is_named_in(shell_names, command.front())) return false;
  // A word that is neither an option nor a startup file is a script, or the text for -c.
  for (std::size_t i = 1; i < command.size(); ++i) {
    if (!command[i].starts_with('-')) return false;
    if (command[i] == "--rcfile" || command[i] == "--init-file") ++i;
  }
  return true;
}

bool is_debugger_or_terminal(std::string_view program) {
  return is_named_in(debugger_names, program) || is_named_in(terminal_names, program);
}

}  // namespace ramify::spec
