#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/fd.h"

namespace ramify::node {

// Creates a file in a step's directory. Nobody reads there before the step has begun, so the file
// need not appear whole, as one from replace_file() does at twice the cost.
inline Status create_step_file(const std::string& path, std::string_view contents, mode_t mode) {
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (const int error = file ? write_all(file.get(), contents) : errno)
    return fail("{}", errno_text(error));
  return {};
}

}  // namespace ramify::node
