#pragma once

#include <pmix.h>
#include <pmix_server.h>

#include <string>

#include "base/error.h"
#include "pmi/pmix/release.h"

namespace ramify::pmi::pmix {

// The functions of libpmix that Ramify calls. All are public, and the same from 4.2 to 6, so the
// library that runs need not be the one whose headers were compiled. It is loaded when first
// needed, since most of Ramify's processes never call it.
struct Library {
  std::string path;
  Release release;

  decltype(&PMIx_Error_string) error_string;
  decltype(&PMIx_Info_load) info_load;
  decltype(&PMIx_Value_load) value_load;
  decltype(&PMIx_Value_destruct) value_destruct;
  decltype(&PMIx_Data_pack) data_pack;
  decltype(&PMIx_Data_unpack) data_unpack;
  decltype(&PMIx_Register_event_handler) register_event_handler;
  decltype(&PMIx_Compute_distances) compute_distances;

  decltype(&PMIx_server_init) server_init;
  decltype(&PMIx_server_register_nspace) register_nspace;
  decltype(&PMIx_server_deregister_nspace) deregister_nspace;
  decltype(&PMIx_server_register_client) register_client;
  decltype(&PMIx_server_deregister_resources) deregister_resources;
  decltype(&PMIx_server_dmodex_request) dmodex_request;
  decltype(&PMIx_server_generate_locality_string) generate_locality_string;

  // For the doctor, whose probe is a client.
  decltype(&PMIx_Init) init;
  decltype(&PMIx_Finalize) finalize;
  decltype(&PMIx_Put) put;
  decltype(&PMIx_Commit) commit;
  decltype(&PMIx_Fence) fence;
  decltype(&PMIx_Get) get;
};

// Loads the library at `path`, or if that is empty the one that Ramify was installed with. The
// process's PMIX_* variables that name another installation's folders are removed. Only the first
// call that succeeds loads anything.
Status load_libpmix(const std::string& path);
// Requires that it is loaded.
const Library& libpmix();

}  // namespace ramify::pmi::pmix
