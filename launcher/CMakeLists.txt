# These folders spend their time in system calls, and -O2 would only add a third to the build's.
add_compile_options($<$<CONFIG:RelWithDebInfo>:-O1>)
precompile_library_headers(ramify_launcher_headers)
add_folders(launcher ramify::tree ramify::pmi ramify::sched ramify::cgroup nlohmann_json::nlohmann_json)
target_link_libraries(ramify_controller PRIVATE PkgConfig::sqlite)
target_link_libraries(ramify_cmd PRIVATE CLI11::CLI11)
# libdw is loaded only to read a stack, so the build takes nothing but its header.
target_include_directories(ramify_stacks SYSTEM PRIVATE "${LIBDW_INCLUDE_DIR}")
set_source_files_properties(step/mpir.cpp PROPERTIES
  COMPILE_OPTIONS -g2 SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)

# The doctor holds its hello's source, so that a lone copy of the executable can build it.
set(hello "${PROJECT_SOURCE_DIR}/mpi-tests/hello.c")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${hello}")
file(READ "${hello}" hello_source)
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/generated/launcher/cmd/doctor/hello_source.inc"
  CONTENT [["#define CHECK_EVERY_PAIR\n" R"source(@hello_source@)source"]] @ONLY)

add_executable(ramify main.cpp)
target_link_options(ramify PRIVATE "LINKER:--export-dynamic-symbol=MPIR_*")
target_link_libraries(ramify PRIVATE ramify::launcher)
add_dependencies(ramify pmi pmi2)
# The linker's small writes leave its output in the page cache as single pages, which take a
# millisecond longer to map than the large folios of an installed file. A copy starts as that does.
add_custom_command(TARGET ramify POST_BUILD
  COMMAND cp "$<TARGET_FILE:ramify>" "$<TARGET_FILE:ramify>.new"
  COMMAND mv "$<TARGET_FILE:ramify>.new" "$<TARGET_FILE:ramify>" VERBATIM)
install(TARGETS ramify)

# The compatible commands are links, and relative, so that an installed prefix can be moved.
set(compat_folder "${CMAKE_INSTALL_LIBEXECDIR}/ramify/compat")
file(RELATIVE_PATH compat_from_bin "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBEXECDIR}/ramify/compat")
file(RELATIVE_PATH bin_from_compat "${CMAKE_INSTALL_FULL_LIBEXECDIR}/ramify/compat" "${CMAKE_INSTALL_FULL_BINDIR}")
target_compile_definitions(ramify_spec PRIVATE RAMIFY_COMPAT_FROM_BIN="${compat_from_bin}")
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/compat" "${CMAKE_CURRENT_BINARY_DIR}/links")
foreach(name IN LISTS RAMIFY_COMPATIBLE_COMMANDS)
  file(CREATE_LINK ../bin/ramify "${PROJECT_BINARY_DIR}/compat/${name}" SYMBOLIC)
  file(CREATE_LINK "${bin_from_compat}/ramify" "${CMAKE_CURRENT_BINARY_DIR}/links/${name}" SYMBOLIC)
endforeach()
install(DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/links/" DESTINATION "${compat_folder}")
install(FILES "${PROJECT_SOURCE_DIR}/scripts/completion.bash" RENAME ramify
  DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
