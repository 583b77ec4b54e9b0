#pragma once

#include <filesystem>
#include <functional>

#include "base/error.h"

// A process's debug log: a file of timed lines, which also receives its standard error. Only agents
// open one, and only the event loop's thread may use it. Never log a secret, a program's arguments,
// or a message that may quote a variable's value.

namespace ramify::os {

// Creates the file's directory if necessary. The first failure to open or write the file is passed
// to `on_error` as an errno, and switches the log off.
void open_debug_log(const std::filesystem::path& path, std::function<void(int)> on_error);
// The descriptor of what was standard error before the log took its place.
int original_stderr();

void write_debug_line(fmt::string_view format, fmt::format_args arguments);

// Does nothing, not even the formatting, unless the log is open.
template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... arguments) {
  write_debug_line(format, fmt::make_format_args(arguments...));
}

}  // namespace ramify::os
