#pragma once

// Loads a library with dlopen, for those too slow to load in every process. It is never unloaded.

#include <dlfcn.h>

namespace ramify {

class SharedLibrary {
 public:
  explicit SharedLibrary(const char* name) : handle_(dlopen(name, RTLD_LAZY)) {}

  template <class Function>
  Function* find(const char* name) {
    void* address = handle_ ? dlsym(handle_, name) : nullptr;
    if (!address) has_all_symbols_ = false;
    return reinterpret_cast<Function*>(address);
  }

  // Whether every find() so far has succeeded.
  bool has_all_symbols() const { return has_all_symbols_; }

 private:
  void* handle_;
  bool has_all_symbols_ = true;
};

}  // namespace ramify
