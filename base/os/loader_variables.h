#pragma once

#include <string>
#include <vector>

// LD_LIBRARY_PATH, LD_PRELOAD and LD_AUDIT are meant for the ranks. In Ramify's own processes they
// would bring in another MPI's libraries, or a profiler. So these processes start with the
// variables under other names, which the dynamic loader passes over, and then rename them back.

namespace ramify::os {

// An environment for starting Ramify's own executable. It refers to the given one.
class HiddenLoaderVariables {
 public:
  explicit HiddenLoaderVariables(const char* const* environment);
  HiddenLoaderVariables(const HiddenLoaderVariables&) = delete;
  HiddenLoaderVariables& operator=(const HiddenLoaderVariables&) = delete;

  const char* const* entries() const { return entries_.data(); }

 private:
  std::vector<std::string> renamed_;
  std::vector<const char*> entries_;
};

// Executes this program again if it was started with any of them set. Either way the environment
// ends up as the caller gave it. It runs from .preinit_array, before any library's constructor.
void start_without_callers_libraries(int argc, char** argv, char** environment);

}  // namespace ramify::os
