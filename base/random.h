#pragma once

// Random bytes from the kernel, fit for secrets.

#include <sys/random.h>

#include <cstddef>
#include <string>

#include "base/error.h"
#include "base/text.h"

namespace ramify {

inline std::string random_bytes(std::size_t size) {
  std::string bytes(size, 0);
  checked(getrandom(bytes.data(), size, 0), "cannot get random bytes");
  return bytes;
}

inline std::string random_hex(std::size_t bytes) { return to_hex(random_bytes(bytes)); }

}  // namespace ramify
