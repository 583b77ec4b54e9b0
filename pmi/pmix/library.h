#pragma once

#include <pmix.h>
#include <pmix_server.h>

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/shared_library.h"
#include "pmi/pmix/release.h"

namespace ramify::pmi::pmix {

// The functions of libpmix that Ramify calls. All are public and unchanged from 4.2 to 6, so the
// library need not be the release whose headers were compiled. It is loaded with dlopen when first
// needed, since most of Ramify's processes never call it.
struct Library : SharedLibrary {
  std::string path;
  Release release;

#define RAMIFY_IMPORT(name, symbol) decltype(symbol)* name = find<decltype(symbol)>(#symbol)
  RAMIFY_IMPORT(get_version, PMIx_Get_version);
  RAMIFY_IMPORT(error_string, PMIx_Error_string);
  RAMIFY_IMPORT(info_load, PMIx_Info_load);
  RAMIFY_IMPORT(value_load, PMIx_Value_load);
  RAMIFY_IMPORT(value_destruct, PMIx_Value_destruct);
  RAMIFY_IMPORT(data_pack, PMIx_Data_pack);
  RAMIFY_IMPORT(data_unpack, PMIx_Data_unpack);
  RAMIFY_IMPORT(register_event_handler, PMIx_Register_event_handler);
  RAMIFY_IMPORT(notify_event, PMIx_Notify_event);
  RAMIFY_IMPORT(compute_distances, PMIx_Compute_distances);

  RAMIFY_IMPORT(server_init, PMIx_server_init);
  RAMIFY_IMPORT(register_nspace, PMIx_server_register_nspace);
  RAMIFY_IMPORT(deregister_nspace, PMIx_server_deregister_nspace);
  RAMIFY_IMPORT(register_client, PMIx_server_register_client);
  RAMIFY_IMPORT(deregister_client, PMIx_server_deregister_client);
  RAMIFY_IMPORT(setup_fork, PMIx_server_setup_fork);
  RAMIFY_IMPORT(deregister_resources, PMIx_server_deregister_resources);
  RAMIFY_IMPORT(dmodex_request, PMIx_server_dmodex_request);
  RAMIFY_IMPORT(generate_locality_string, PMIx_server_generate_locality_string);

  // The client's functions, for the probe of `ramify doctor`.
  RAMIFY_IMPORT(init, PMIx_Init);
  RAMIFY_IMPORT(finalize, PMIx_Finalize);
  RAMIFY_IMPORT(put, PMIx_Put);
  RAMIFY_IMPORT(commit, PMIx_Commit);
  RAMIFY_IMPORT(fence, PMIx_Fence);
  RAMIFY_IMPORT(get, PMIx_Get);
#undef RAMIFY_IMPORT
};

// Loads the library at `path`, or if that is empty the one that Ramify was installed with. It
// unsets the PMIX_* variables that point to another installation. Later calls do nothing once one
// has succeeded.
Status load_libpmix(const std::string& path);
// The library must have been loaded.
const Library& libpmix();

// Unsets each of this process's variables whose name matches.
void unset_variables(bool (*matches)(std::string_view name));

}  // namespace ramify::pmi::pmix
