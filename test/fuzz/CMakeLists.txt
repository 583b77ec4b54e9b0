# Without RAMIFY_FUZZ these are only linted.
add_library(ramify_fuzz_targets OBJECT EXCLUDE_FROM_ALL
  chunks.cpp frames.cpp hosts.cpp main.cpp pmi.cpp sched.cpp)
add_dependencies(ramify_fuzz_targets ramify_protos)
target_link_libraries(ramify_fuzz_targets PUBLIC ramify_settings fmt::fmt tl::expected)
if(NOT RAMIFY_FUZZ)
  return()
endif()

# The parsers and what they call, compiled anew with instrumentation.
set(patterns
  base/duration.cpp base/fd.cpp base/file.cpp base/host_list.cpp base/layout.cpp base/size.cpp
  base/text.cpp base/version.cpp
  tree/allgather.cpp tree/routing_table.cpp tree/net/bootstrap.cpp tree/net/crypto.cpp
  tree/net/mux.cpp tree/net/secure_channel.cpp
  pmi/*.cpp pmi/store/*.cpp pmi/wire/*.cpp
  sched/*.cpp
  launcher/spec/hostfile.cpp)
list(TRANSFORM patterns PREPEND "${PROJECT_SOURCE_DIR}/")
file(GLOB parsers CONFIGURE_DEPENDS ${patterns})
set(schemas tree/net tree pmi sched cgroup/affinity launcher/spec)
list(TRANSFORM schemas APPEND /messages.pb.cc)
list(TRANSFORM schemas PREPEND "${PROJECT_BINARY_DIR}/generated/")
set_source_files_properties(${schemas} PROPERTIES GENERATED ON COMPILE_OPTIONS -w)

add_executable(ramify_fuzz ${parsers} ${schemas})
add_dependencies(ramify_fuzz ramify_protos)
target_compile_definitions(ramify_fuzz PRIVATE RAMIFY_VERSION="${PROJECT_VERSION}")
target_link_libraries(ramify_fuzz PRIVATE
  ramify_fuzz_targets protobuf::libprotobuf-lite PkgConfig::gcrypt PkgConfig::zstd)

set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(ramify_fuzz_targets PUBLIC -O1 ${sanitizers})
target_link_options(ramify_fuzz PRIVATE ${sanitizers})
