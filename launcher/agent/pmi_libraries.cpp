#include "launcher/agent/pmi_libraries.h"

#include <unistd.h>

#include <algorithm>

#include "base/environment.h"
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

std::vector<std::string> pmi_library_variables(std::span<const char* const> environment,
                                               std::string_view directory, bool is_wanted) {
  if (directory.empty()) return {};
  std::vector<std::string> changes;
  // The directory goes last, so the caller's path finds all that it did. What an enclosing step has
  // added is not the caller's own, and is taken out first.
  constexpr std::string_view added_variable = "RAMIFY_LIBPMI_DIRECTORY";
  const std::string_view added_before = find_variable(environment, added_variable).value_or("");
  const std::string_view callers = find_variable(environment, "LD_LIBRARY_PATH").value_or("");
  auto path = callers.empty() ? std::vector<std::string_view>() : split(callers, ':');
  const auto last = std::find(path.rbegin(), path.rend(), added_before);
  if (!added_before.empty() && last != path.rend()) path.erase(std::next(last).base());
  const bool adds = is_wanted && std::ranges::count(path, directory) == 0;
  if (adds) path.push_back(directory);
  if (const std::string_view added = adds ? directory : ""; added != added_before)
    changes.push_back(fmt::format("{}={}", added_variable, added));
  if (const std::string joined = join(path, ":"); joined != callers)
    changes.push_back("LD_LIBRARY_PATH=" + joined);

  // Sites' modules name Slurm's libpmi by its path, and that one can talk only to Slurm.
  const std::filesystem::path intels = find_variable(environment, "I_MPI_PMI_LIBRARY").value_or("");
  if (is_wanted && intels.is_absolute() && intels.filename().native().starts_with("libpmi.so"))
    changes.push_back(fmt::format("I_MPI_PMI_LIBRARY={}/libpmi.so.0", directory));
  return changes;
}

}  // namespace ramify::agent
