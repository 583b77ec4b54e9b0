#include "launcher/agent/pmi_libraries.h"

#include <unistd.h>

#include <algorithm>

#include "base/os/executable.h"
#include "base/text.h"

namespace ramify::agent {

Result<bool> wants_pmi_libraries(std::optional<std::string_view> setting) {
  const std::string word = lowercase(setting.value_or(""));
  if (word.empty() || word == "yes" || word == "on" || word == "true" || word == "1") return true;
  if (word == "no" || word == "off" || word == "false" || word == "0") return false;
  return fail("RAMIFY_LIBPMI is {}. Set it to yes or no", quote(*setting));
}

// The loader splits a path at ':' and ';', and expands '$'.
const std::string& pmi_library_directory() {
  static const std::string directory = [] {
    const std::string path = os::own_executable().parent_path().parent_path() / "lib/ramify";
    const bool is_usable = path.find_first_of(":;$") == npos && access(path.c_str(), X_OK) == 0;
    return is_usable ? path : "";
  }();
  return directory;
}

std::string library_path_for_rank(std::string_view callers, std::string_view directory,
                                  bool is_wanted) {
  auto entries = callers.empty() ? std::vector<std::string_view>() : split(callers, ':');
  if (is_wanted && std::ranges::count(entries, directory) == 0) entries.push_back(directory);
  if (!is_wanted && !entries.empty() && entries.back() == directory) entries.pop_back();
  return join(entries, ":");
}

}  // namespace ramify::agent
