#pragma once

// Reading a command line that a user has written into a file, a variable or an option's value.

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace ramify {

// Splits a line into words, with quotes and backslashes as in a shell. An unquoted '#' ends it.
Result<std::vector<std::string>> shell_words(std::string_view line);

}  // namespace ramify
