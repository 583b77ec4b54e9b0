# The unit tests of the overlay run on the simulated network too.
add_library(ramify_sim_network STATIC member.cpp scenario.cpp)
target_link_libraries(ramify_sim_network PUBLIC ramify::launcher)
target_link_libraries(ramify_tests PRIVATE ramify_sim_network)

add_library(ramify_simulator OBJECT host.cpp main.cpp root.cpp run.cpp)
target_link_libraries(ramify_simulator PUBLIC ramify_sim_network)

add_executable(ramify_sim)
target_link_libraries(ramify_sim PRIVATE ramify_simulator)
add_test(NAME Simulator.FaultSeeds COMMAND ramify_sim faults 0 300)
add_custom_target(ramify_sims DEPENDS ramify_sim)

# Builds a simulator in which one line of the product is wrong. It must print `violation`.
function(plant_bug name file right wrong violation)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${file}")
  file(READ "${PROJECT_SOURCE_DIR}/${file}" source)
  string(FIND "${source}" "${right}" position)
  if(position EQUAL -1)
    message(FATAL_ERROR "Cannot plant the bug ${name}: ${file} no longer contains '${right}'. "
      "Update its plant_bug() in test/sim/CMakeLists.txt.")
  endif()
  string(REPLACE "${right}" "${wrong}" source "${source}")
  file(CONFIGURE OUTPUT ${name}.planted.cc CONTENT "@source@" @ONLY)

  add_executable(ramify_sim_${name} "${CMAKE_CURRENT_BINARY_DIR}/${name}.planted.cc")
  set_target_properties(ramify_sim_${name} PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(ramify_sim_${name} PRIVATE ramify_simulator)
  # The linker keeps the first of each function, which is the planted one.
  target_link_options(ramify_sim_${name} PRIVATE LINKER:--allow-multiple-definition)
  add_dependencies(ramify_sims ramify_sim_${name})
  add_test(NAME Simulator.Catches.${name} COMMAND ramify_sim_${name} faults 0 300)
  set_tests_properties(Simulator.Catches.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${violation}")
endfunction()

plant_bug(early_release tree/allgather.cpp
  "fence.total_floods != fence.floods_seen" "!fence.total_floods"
  "has another dictionary")
plant_bug(early_credit tree/net/mux.cpp
  "return state.window->charge(std::move(message))" "return {state.window->charge(std::move(message)).bytes}"
  "a queue grows")
