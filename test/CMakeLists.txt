find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS */*_test.cpp)
add_executable(ramify_tests ${sources})
target_link_libraries(ramify_tests PRIVATE ramify::launcher GTest::gmock_main rapidcheck)
target_compile_definitions(ramify_tests PRIVATE RAMIFY_TEST_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_options(ramify_tests PRIVATE -O0)  # It takes longer to optimise them than to run them.

include(GoogleTest)
# A fixed seed, so that a property fails on every run or on none. Some of these tests use the
# machine's cgroups and claim its CPUs, so only the simulators run beside them.
gtest_discover_tests(ramify_tests
  PROPERTIES ENVIRONMENT RC_PARAMS=seed=1 TIMEOUT 120 RESOURCE_LOCK machine)

add_executable(ramify_sched_bench EXCLUDE_FROM_ALL sched/benchmark.cpp)
target_link_libraries(ramify_sched_bench PRIVATE ramify_sched)

add_executable(ramify_phantoms phantoms/main.cpp)
target_link_libraries(ramify_phantoms PRIVATE ramify::launcher)

add_subdirectory(sim)
