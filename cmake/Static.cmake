# A step runs the executable once on every host, and loading shared libraries is most of what that
# costs. So the executable holds those that it can. libpmix and hwloc have plugins, and libgcrypt
# must get the system's fixes, so they stay shared. Only libgcrypt is loaded at the start. The Debian
# package turns all this off.

# Only beside the shared library, which goes with the headers.
function(find_archive variable shared)
  cmake_path(GET shared PARENT_PATH folder)
  cmake_path(GET shared STEM name)
  find_library(${variable} ${name}.a PATHS "${folder}" NO_DEFAULT_PATH)
endfunction()

find_archive(PROTOBUF_ARCHIVE "${protobuf_library}")
find_archive(SQLITE_ARCHIVE "${sqlite_LINK_LIBRARIES}")
find_archive(ZSTD_ARCHIVE "${zstd_LINK_LIBRARIES}")
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libstdc++.a
  OUTPUT_VARIABLE cxx_archive OUTPUT_STRIP_TRAILING_WHITESPACE)
# A protobuf that needs Abseil would load the shared C++ runtime through it.
if(PROTOBUF_ARCHIVE AND SQLITE_ARCHIVE AND ZSTD_ARCHIVE AND IS_ABSOLUTE "${cxx_archive}"
    AND NOT TARGET absl::base)
  set(has_archives ON)
endif()
include(CMakeDependentOption)
cmake_dependent_option(RAMIFY_STATIC "Link the C++ runtime and most libraries statically" ON
  "has_archives;CMAKE_CXX_COMPILER_ID STREQUAL GNU;NOT RAMIFY_SANITIZE" OFF)
if(NOT RAMIFY_STATIC)
  return()
endif()

# fmt comes with no archive, and using it as headers alone slows the build by a quarter. Whatever
# this object lacks is still found in the shared library.
file(CONFIGURE OUTPUT fmt.cc CONTENT [[
#include <fmt/format.h>
#if FMT_VERSION < 110000
template std::locale fmt::detail::locale_ref::get<std::locale>() const;
#endif
]])
add_library(ramify_fmt OBJECT "${PROJECT_BINARY_DIR}/fmt.cc")
target_link_libraries(ramify_fmt PRIVATE fmt::fmt-header-only)
target_compile_options(ramify_fmt PRIVATE -fkeep-inline-functions -ffunction-sections -fdata-sections)
set_target_properties(ramify_fmt PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)

set_target_properties(protobuf::libprotobuf-lite PROPERTIES IMPORTED_LOCATION "${PROTOBUF_ARCHIVE}"
  IMPORTED_LOCATION_RELEASE "${PROTOBUF_ARCHIVE}" IMPORTED_LOCATION_DEBUG "${PROTOBUF_ARCHIVE}")
set_target_properties(PkgConfig::sqlite PROPERTIES INTERFACE_LINK_LIBRARIES "${SQLITE_ARCHIVE}")
set_target_properties(PkgConfig::zstd PROPERTIES INTERFACE_LINK_LIBRARIES "${ZSTD_ARCHIVE}")
target_link_libraries(ramify PRIVATE ramify_fmt)
if(hwloc_VERSION VERSION_LESS 3)
  add_library(ramify_lazy_hwloc OBJECT "${CMAKE_CURRENT_LIST_DIR}/lazy_hwloc.cc")
  target_link_libraries(ramify_lazy_hwloc PRIVATE ramify::base PkgConfig::hwloc)
  set_target_properties(ramify_lazy_hwloc PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(ramify PRIVATE ramify_lazy_hwloc)
endif()
target_link_options(ramify PRIVATE
  -static-libstdc++ -static-libgcc LINKER:--as-needed,--gc-sections)
