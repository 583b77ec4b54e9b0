#include "base/os/loader_variables.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

namespace ramify::os {
namespace {

constexpr std::string_view hiding_prefix = "RAMIFY_HIDDEN_";

bool is_loader_variable(std::string_view entry) {
  constexpr std::array<std::string_view, 3> prefixes{
      "LD_LIBRARY_PATH=", "LD_PRELOAD=", "LD_AUDIT="};
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) {
    return entry.starts_with(prefix) && entry != prefix;
  });
}

bool is_hidden(std::string_view entry) {
  return entry.starts_with(hiding_prefix) && is_loader_variable(entry.substr(hiding_prefix.size()));
}

template <class Entry>
std::span<Entry> entries_of(Entry* environment) {
  std::size_t count = 0;
  while (environment[count]) ++count;
  return {environment, count};
}

// A preloaded library may replace malloc, and has not been initialized.
void hide_without_malloc(char*& entry) {
  const std::string_view text = entry;
  void* const memory = mmap(nullptr, hiding_prefix.size() + text.size() + 1, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return;
  entry = static_cast<char*>(memory);
  std::ranges::copy(text, std::ranges::copy(hiding_prefix, entry).out);
}

// A preloaded library may replace stat too.
bool is_own_executable(const char* path) {
  struct stat given{};
  struct stat own{};
  return syscall(SYS_newfstatat, AT_FDCWD, path, &given, 0) == 0 &&
         syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/exe", &own, 0) == 0 &&
         given.st_dev == own.st_dev && given.st_ino == own.st_ino;
}

}  // namespace

HiddenLoaderVariables::HiddenLoaderVariables(const char* const* environment) {
  const auto given = entries_of(environment);
  renamed_.reserve(std::ranges::count_if(given, is_loader_variable));  // So that none moves.
  for (const char* entry : given) {
    entries_.push_back(is_loader_variable(entry)
                           ? renamed_.emplace_back(std::string(hiding_prefix) + entry).c_str()
                           : entry);
  }
  entries_.push_back(nullptr);
}

void start_without_callers_libraries(int, char** argv, char** environment) {
  const std::span entries = entries_of(environment);
  // Only once, since a tool such as valgrind sets LD_PRELOAD anew at every exec.
  if (std::ranges::any_of(entries, is_loader_variable) &&
      std::ranges::none_of(entries, is_hidden)) {
    for (char*& entry : entries) {
      if (is_loader_variable(entry)) hide_without_malloc(entry);
    }
    // The path that the caller used keeps the process's name, but may be that of a script whose
    // interpreter this is.
    const auto* const path =
        reinterpret_cast<const char*>(getauxval(AT_EXECFN));  // NOLINT(performance-no-int-to-ptr)
    const bool is_script = !is_own_executable(path) && is_own_executable(argv[0]);
    syscall(SYS_execve, is_script ? argv[0] : path, argv, environment);
  }
  for (char*& entry : entries) {
    if (is_hidden(entry)) entry += hiding_prefix.size();
  }
}

}  // namespace ramify::os
