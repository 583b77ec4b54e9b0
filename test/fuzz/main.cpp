// All the targets in one program. To run one on a saved input:
//
//   RAMIFY_FUZZ_TARGET=frames build/fuzz/bin/ramify_fuzz FILE

#include <cstdlib>

#include "test/fuzz/targets.h"

namespace ramify::fuzz {
namespace {

Target chosen_target() {
  const char* name = std::getenv("RAMIFY_FUZZ_TARGET");
  require(name && targets.contains(name), "RAMIFY_FUZZ_TARGET must name a target");
  return targets.at(name);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const Target target = chosen_target();
  return static_cast<int>(target({reinterpret_cast<const char*>(data), size}));
}

}  // namespace ramify::fuzz
