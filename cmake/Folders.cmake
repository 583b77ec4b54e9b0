# Each source folder is a library and a namespace: tree/net is ramify_tree_net and ramify::tree::net.
# A folder may use only those before it in this list, and the libraries use no other library but base.
# scripts/check_includes.py reads the list, and holds the sources to it.
set(RAMIFY_FOLDERS
  base base/os
  tree/net tree
  pmi pmi/store pmi/client pmi/wire pmi/pmix pmi/pmix/workarounds pmi/pmix/server
  sched
  cgroup cgroup/affinity
  launcher/spec launcher/cache launcher/container launcher/eventlog launcher/stacks
  launcher/overlay launcher/agent/wrapper launcher/agent launcher/step
  launcher/client launcher/node launcher/controller launcher/resources launcher/farm
  launcher/cmd launcher/cmd/ramify launcher/cmd/slurm launcher/cmd/mpirun
  launcher/cmd/doctor launcher/cmd/doctor/probes launcher/cmd/timeline)

add_library(ramify_settings INTERFACE)
target_include_directories(ramify_settings INTERFACE "${PROJECT_SOURCE_DIR}")
target_include_directories(ramify_settings SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/generated")
target_compile_definitions(ramify_settings INTERFACE _GLIBCXX_ASSERTIONS)
target_compile_options(ramify_settings INTERFACE
  -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
  $<$<BOOL:${RAMIFY_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # This warning suspects any function that takes a temporary and returns a reference.
  target_compile_options(ramify_settings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Wno-dangling-reference>)
endif()

# Reading the libraries' headers is most of the work of compiling a small source. So this precompiles
# them for the folders that are added later, whose compiler options must be the same.
function(precompile_library_headers target)
  file(CONFIGURE OUTPUT library_headers.cc CONTENT "")
  add_library(${target} OBJECT "${CMAKE_CURRENT_BINARY_DIR}/library_headers.cc")
  target_link_libraries(${target} PRIVATE
    ramify_settings fmt::fmt tl::expected Threads::Threads protobuf::libprotobuf-lite)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <chrono> <deque> <filesystem> <functional> <map> <memory> <ranges> <set> <span>
    <unordered_map> <variant> <fmt/format.h> <fmt/ranges.h> <tl/expected.hpp>
    <google/protobuf/extension_set.h> <google/protobuf/generated_message_util.h> <google/protobuf/map.h>)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
  set(library_headers ${target} PARENT_SCOPE)
endfunction()

file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/generated")
add_custom_target(ramify_protos)

# Compiles a folder's message schemas into its library.
function(add_schemas target)
  foreach(schema IN LISTS ARGN)
    string(REGEX REPLACE "\\.proto$" ".pb" stem "${PROJECT_BINARY_DIR}/generated/${schema}")
    add_custom_command(
      OUTPUT "${stem}.cc" "${stem}.h"
      COMMAND protobuf::protoc --cpp_out=lite:generated "-I${PROJECT_SOURCE_DIR}" "${schema}"
      WORKING_DIRECTORY "${PROJECT_BINARY_DIR}"
      DEPENDS "${PROJECT_SOURCE_DIR}/${schema}"
      VERBATIM)
    list(APPEND generated "${stem}.cc")
  endforeach()
  add_custom_target(${target}_schemas DEPENDS ${generated})
  add_dependencies(ramify_protos ${target}_schemas)
  target_sources(${target} PRIVATE ${generated})
  set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -w SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf-lite)
endfunction()

# Makes a library of each folder under `top`. Each links the one before it, and the first links the
# remaining arguments.
function(add_folders top)
  set(folders ${RAMIFY_FOLDERS})
  list(FILTER folders INCLUDE REGEX "^${top}(/|$)")
  list(REMOVE_ITEM folders pmi/client)  # It is C, and makes shared libraries.
  set(uses ${ARGN})
  foreach(folder IN LISTS folders)
    string(REGEX REPLACE "^(launcher|base)/" "" target "${folder}")
    string(MAKE_C_IDENTIFIER "ramify_${target}" target)
    file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp")
    file(GLOB schemas CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}"
      "${PROJECT_SOURCE_DIR}/${folder}/*.proto")
    add_library(${target} STATIC ${sources})
    target_link_libraries(${target} PUBLIC ramify_settings ${uses})
    target_precompile_headers(${target} REUSE_FROM ${library_headers})
    add_dependencies(${target} ramify_protos)
    if(schemas)
      add_schemas(${target} ${schemas})
    endif()
    set(uses ${target})
  endforeach()
  add_library(ramify::${top} ALIAS ${uses})  # Links all of the folders.
endfunction()
