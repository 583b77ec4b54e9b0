#include "pmi/pmix/library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <optional>
#include <vector>

#include "base/shared_library.h"
#include "base/text.h"

namespace ramify::pmi::pmix {
namespace {

constexpr std::string_view libpmix_advice =
    "Install libpmix 4.2 or later there, or give the path of one in RAMIFY_LIBPMIX";

std::optional<Library> loaded_libpmix;

// An MPI's module may set these for its own libpmix, whose plug-ins would crash ours.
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
  std::vector<std::string> foreign;
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view name = std::string_view(*entry).substr(0, std::strcspn(*entry, "="));
    if (chooses_plugins(name)) foreign.emplace_back(name);
  }
  for (const std::string& name : foreign) unsetenv(name.c_str());

  // A prefix may have been moved since it was built, as Ramify's archive always is.
  const std::filesystem::path prefix = library.parent_path().parent_path();
  std::error_code absent;
  if (exists(prefix / "lib/pmix", absent) && exists(prefix / "share/pmix", absent))
    setenv("PMIX_PREFIX", prefix.c_str(), 1);
}

void find_functions(SharedLibrary& library, Library& found) {
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = library.find<Function>(name);
  };
  find(found.error_string, "PMIx_Error_string");
  find(found.info_load, "PMIx_Info_load");
  find(found.value_load, "PMIx_Value_load");
  find(found.value_destruct, "PMIx_Value_destruct");
  find(found.data_pack, "PMIx_Data_pack");
  find(found.data_unpack, "PMIx_Data_unpack");
  find(found.register_event_handler, "PMIx_Register_event_handler");
  find(found.compute_distances, "PMIx_Compute_distances");
  find(found.server_init, "PMIx_server_init");
  find(found.register_nspace, "PMIx_server_register_nspace");
  find(found.deregister_nspace, "PMIx_server_deregister_nspace");
  find(found.register_client, "PMIx_server_register_client");
  find(found.deregister_resources, "PMIx_server_deregister_resources");
  find(found.dmodex_request, "PMIx_server_dmodex_request");
  find(found.generate_locality_string, "PMIx_server_generate_locality_string");
  find(found.init, "PMIx_Init");
  find(found.finalize, "PMIx_Finalize");
  find(found.put, "PMIx_Put");
  find(found.commit, "PMIx_Commit");
  find(found.fence, "PMIx_Fence");
  find(found.get, "PMIx_Get");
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
  dlerror();
  SharedLibrary library(path.empty() ? "libpmix.so.2" : path.c_str());
  if (const char* why = dlerror()) return fail("cannot load libpmix: {}. {}", why, libpmix_advice);
  auto* const version = library.find<decltype(PMIx_Get_version)>("PMIx_Get_version");
  const auto release = version ? Release::parse(version()) : std::nullopt;
  if (!release) return fail("{} is not libpmix. {}", quote(path), libpmix_advice);

  Library found{.path = file_that_holds(reinterpret_cast<void*>(version)), .release = *release};
  find_functions(library, found);
  if (found.release < min_server_release || !library.has_all_symbols()) {
    return fail("{} is libpmix {}, which lacks functions that Ramify calls. {}", found.path,
                found.release.to_string(), libpmix_advice);
  }
  use_own_plugins(found.path);
  loaded_libpmix = std::move(found);
  return {};
}

const Library& libpmix() { return loaded_libpmix.value(); }

}  // namespace ramify::pmi::pmix
