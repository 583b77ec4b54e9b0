# Without RAMIFY_FUZZ these are only linted.
add_library(ramify_fuzz_targets OBJECT EXCLUDE_FROM_ALL
  chunks.cpp frames.cpp hosts.cpp main.cpp pmi.cpp sched.cpp)
add_dependencies(ramify_fuzz_targets ramify_protos)
target_link_libraries(ramify_fuzz_targets PUBLIC ramify_settings fmt::fmt tl::expected)
if(NOT RAMIFY_FUZZ)
  return()
endif()

# The parsers and what they call, compiled anew with instrumentation.
set(parsers
  base/duration.cpp base/fd.cpp base/host_list.cpp base/layout.cpp base/size.cpp base/text.cpp
  base/version.cpp
  launcher/spec/hostfile.cpp
  pmi/store/chunk.cpp pmi/launcher_rpc.cpp pmi/store/key_index.cpp pmi/name_service.cpp pmi/wire/pmi1.cpp pmi/wire/pmi2.cpp
  pmi/wire/server.cpp pmi/wire/connection.cpp pmi/wire/commands.cpp
  pmi/store/store.cpp pmi/world.cpp
  sched/checker.cpp sched/components.cpp sched/config.cpp sched/gres.cpp
  sched/config_lines.cpp sched/constraint.cpp sched/resolved_request.cpp sched/inventory.cpp sched/node_requirement.cpp
  sched/solver.cpp sched/time.cpp
  tree/net/secure_channel.cpp tree/net/crypto.cpp tree/allgather.cpp tree/net/bootstrap.cpp tree/net/mux.cpp
  tree/routing_table.cpp)
list(TRANSFORM parsers PREPEND "${PROJECT_SOURCE_DIR}/")
set(schemas pmi/messages.pb.cc sched/messages.pb.cc tree/messages.pb.cc tree/net/messages.pb.cc)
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
