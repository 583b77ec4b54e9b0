add_library(ramify_fuzz_targets OBJECT EXCLUDE_FROM_ALL
  chunks.cpp commands.cpp frames.cpp hosts.cpp main.cpp mutation.cpp pmi.cpp requests.cpp sched.cpp
  valid_requests.cpp)
add_dependencies(ramify_fuzz_targets ramify_protos)
target_link_libraries(ramify_fuzz_targets PUBLIC ramify_controller)
target_compile_options(ramify_fuzz_targets PRIVATE -O0)  # As for the unit tests.

if(RAMIFY_TESTS)
  target_link_libraries(ramify_tests PRIVATE ramify_fuzz_targets)
endif()
if(RAMIFY_FUZZ)
  add_executable(ramify_fuzz)
  target_link_libraries(ramify_fuzz PRIVATE ramify_fuzz_targets)
  target_link_options(ramify_fuzz PRIVATE -fsanitize=fuzzer)
endif()
