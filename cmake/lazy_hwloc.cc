// Stands in for hwloc 2 in the executable, and loads the library at the first call. Most processes
// make none. A function that is missing here only makes the linker keep the library.

#include <hwloc.h>
#include <unistd.h>

#include "base/shared_library.h"
#include "base/step_result.h"

namespace {

// As the dynamic loader would, this ends the process if the library will not do.
template <class Function>
Function* find(const char* name) {
  if (auto* function = ramify::SharedLibrary("libhwloc.so.15").find<Function>(name))
    return function;
  _exit(ramify::print_error({fmt::format("cannot load hwloc: {}. Install it there", dlerror())}));
}

}  // namespace

#define FORWARD(result, name, parameters, arguments)           \
  result name parameters {                                     \
    static auto* const function = find<decltype(name)>(#name); \
    return function arguments;                                 \
  }

// clang-format off
FORWARD(unsigned, hwloc_get_api_version, (), ())
FORWARD(hwloc_bitmap_t, hwloc_bitmap_alloc, (), ())
FORWARD(void, hwloc_bitmap_free, (hwloc_bitmap_t b), (b))
FORWARD(int, hwloc_bitmap_list_sscanf, (hwloc_bitmap_t b, const char* text), (b, text))
FORWARD(int, hwloc_bitmap_next, (hwloc_const_bitmap_t b, int previous), (b, previous))
FORWARD(hwloc_obj_t, hwloc_get_obj_by_depth, (hwloc_topology_t t, int depth, unsigned index), (t, depth, index))
FORWARD(int, hwloc_get_type_depth, (hwloc_topology_t t, hwloc_obj_type_t type), (t, type))
FORWARD(void, hwloc_topology_destroy, (hwloc_topology_t t), (t))
FORWARD(int, hwloc_topology_init, (hwloc_topology_t* t), (t))
FORWARD(int, hwloc_topology_is_thissystem, (hwloc_topology_t t), (t))
FORWARD(int, hwloc_topology_load, (hwloc_topology_t t), (t))
FORWARD(int, hwloc_topology_set_components, (hwloc_topology_t t, unsigned long flags, const char* name), (t, flags, name))
FORWARD(int, hwloc_topology_set_flags, (hwloc_topology_t t, unsigned long flags), (t, flags))
FORWARD(int, hwloc_topology_set_io_types_filter, (hwloc_topology_t t, hwloc_type_filter_e filter), (t, filter))
FORWARD(int, hwloc_topology_set_synthetic, (hwloc_topology_t t, const char* text), (t, text))
FORWARD(int, hwloc_topology_set_xml, (hwloc_topology_t t, const char* path), (t, path))
