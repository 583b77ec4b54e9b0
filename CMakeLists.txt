cmake_minimum_required(VERSION 3.22)
project(ramify VERSION 0.2.0 LANGUAGES C CXX)

option(RAMIFY_TESTS "Build the unit tests" OFF)
option(RAMIFY_FUZZ "Build the fuzzers, which needs Clang" OFF)
option(RAMIFY_WERROR "Treat compiler warnings as errors" OFF)
# The compiler and clang-tidy spend their time in library headers, so they read many sources at once.
option(CMAKE_UNITY_BUILD "Compile a folder's sources together" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 35 CACHE STRING "The most sources that are compiled together")
set(RAMIFY_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
set(RAMIFY_SANITIZER_REPORTS "" CACHE PATH "A folder for their reports, in place of standard error")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
# Line tables are enough for backtraces, and halve the time of a build.
set(CMAKE_CXX_FLAGS_RELWITHDEBINFO "-O2 -g1")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
find_program(CCACHE ccache)
if(CCACHE)
  # Without this setting ccache would keep nothing that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros "${CCACHE}")
endif()

include(GNUInstallDirs)
include(cmake/Folders.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(tl-expected REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
# Only protobuf's own configuration links Abseil, which it needs since release 22. Debian has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(PkgConfig REQUIRED)
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)
find_path(LIBDW_INCLUDE_DIR elfutils/libdwfl.h REQUIRED)
find_path(LIBFABRIC_INCLUDE_DIR rdma/fabric.h REQUIRED)
get_target_property(protobuf_library protobuf::libprotobuf-lite LOCATION)
pkg_check_modules(gcrypt REQUIRED IMPORTED_TARGET libgcrypt)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)
pkg_check_modules(pmix REQUIRED IMPORTED_TARGET pmix>=4.2)

if(RAMIFY_FUZZ)
  set(RAMIFY_SANITIZE address,undefined,fuzzer-no-link)
endif()
if(RAMIFY_SANITIZE)
  add_compile_options(
    -O1 -fsanitize=${RAMIFY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${RAMIFY_SANITIZE})
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # Instrumentation misleads this warning, and Asio has fences that TSan cannot follow.
    add_compile_options(-Wno-maybe-uninitialized -Wno-tsan)
    # As a shared library beside ASan's, UBSan's runtime ignores log_path.
    add_link_options(-static-libasan -static-libubsan)
  endif()
endif()

set(RAMIFY_COMPATIBLE_COMMANDS
  srun sbatch salloc scancel squeue sinfo sacct sstat sbcast scontrol sacctmgr sshare seff
  mpirun mpiexec mpiexec.hydra mpirun.openmpi mpiexec.openmpi mpirun.mpich mpiexec.mpich
  oshrun shmemrun orterun prterun)

precompile_library_headers(ramify_library_headers)
add_subdirectory(base)
add_subdirectory(tree)
add_subdirectory(pmi)
add_subdirectory(sched)
add_subdirectory(cgroup)
add_subdirectory(launcher)
add_subdirectory(mpi-tests)
add_subdirectory(man)
include(cmake/Rpath.cmake)
include(cmake/Static.cmake)
include(cmake/Package.cmake)

# Agents have no standard error to speak of, and no variable reaches them through ssh. So the place
# for reports is compiled in.
if(RAMIFY_SANITIZE AND RAMIFY_SANITIZER_REPORTS)
  file(CONFIGURE OUTPUT sanitizer_options.c CONTENT [[
#define COMMON "log_path='${RAMIFY_SANITIZER_REPORTS}/report' disable_coredump=0 "
const char* __asan_default_options(void) { return COMMON; }
const char* __lsan_default_options(void) { return "print_suppressions=0"; }
const char* __lsan_default_suppressions(void) { return "leak:libpmix.so"; }

const char* __tsan_default_options(void) { return COMMON; }
const char* __ubsan_default_options(void) { return COMMON "print_stacktrace=1"; }
]])
  target_sources(ramify PRIVATE "${PROJECT_BINARY_DIR}/sanitizer_options.c")
endif()

if(RAMIFY_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
if(RAMIFY_TESTS OR RAMIFY_FUZZ)
  add_subdirectory(test/fuzz)
endif()
