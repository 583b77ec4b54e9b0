#include "pmi/pmix/library.h"

#include <dlfcn.h>
#include <hwloc.h>

#include <cstdlib>
#include <filesystem>
#include <optional>

#include "base/environment.h"
#include "base/text.h"

namespace ramify::pmi::pmix {
namespace {

constexpr std::string_view libpmix_advice =
    "Install libpmix 4.2 or later there, or give the path of one in RAMIFY_LIBPMIX";

std::optional<Library> loaded_libpmix;

// An MPI library's environment module may set these for its own libpmix, whose plug-ins would crash
// ours.
bool chooses_plugins(std::string_view name) {
  constexpr std::string_view parameter = "PMIX_MCA_";
  if (name.starts_with(parameter)) {
    name.remove_prefix(parameter.size());
    const bool names_framework = name.find('_') == npos;
    return names_framework || (name.starts_with("mca_base_") && !name.ends_with("_verbose"));
  }
  return name.starts_with("PMIX_") &&
         (name.ends_with("PREFIX") || name.starts_with("PMIX_INSTALL_") ||
          name.ends_with("_PATH") || (name.ends_with("DIR") && !name.ends_with("_TMPDIR")));
}

void use_own_plugins(const std::filesystem::path& library) {
  unset_variables(chooses_plugins);

  // The installation may have been moved since it was built, as Ramify's archive always is.
  const std::filesystem::path prefix = library.parent_path().parent_path();
  std::error_code absent;
  if (exists(prefix / "lib/pmix", absent) && exists(prefix / "share/pmix", absent))
    setenv("PMIX_PREFIX", prefix.c_str(), 1);
}

std::string file_that_holds(const void* address) {
  Dl_info place{};
  dladdr(address, &place);
  std::error_code absent;
  return std::filesystem::canonical(place.dli_fname, absent);
}

}  // namespace

Status load_libpmix(const std::string& path) {
  if (loaded_libpmix) return {};
  hwloc_get_api_version();  // This loads Ramify's hwloc, before libpmix can bring another.
  dlerror();
  const SharedLibrary library(path.empty() ? "libpmix.so.2" : path.c_str());
  if (const char* why = dlerror()) return fail("cannot load libpmix: {}. {}", why, libpmix_advice);
  Library found{library};
  const auto release = found.get_version ? Release::parse(found.get_version()) : std::nullopt;
  if (!release) return fail("{} is not libpmix. {}", quote(path), libpmix_advice);

  found.path = file_that_holds(reinterpret_cast<void*>(found.get_version));
  found.release = *release;
  if (found.release < min_server_release || !found.has_all_symbols()) {
    return fail("{} is libpmix {}, which lacks functions that Ramify calls. {}", found.path,
                found.release.to_string(), libpmix_advice);
  }
  use_own_plugins(found.path);
  loaded_libpmix = std::move(found);
  return {};
}

const Library& libpmix() { return loaded_libpmix.value(); }

void unset_variables(bool (*matches)(std::string_view)) {
  for (const std::string& entry : current_environment()) {
    const std::string name(variable_name(entry));
    if (matches(name)) unsetenv(name.c_str());
  }
}

}  // namespace ramify::pmi::pmix
