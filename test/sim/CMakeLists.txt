# The unit tests of the overlay run on the simulated network too.
add_library(ramify_sim_network STATIC member.cpp scenario.cpp)
target_link_libraries(ramify_sim_network PUBLIC ramify::launcher)
target_link_libraries(ramify_tests PRIVATE ramify_sim_network)

add_library(ramify_simulator OBJECT host.cpp main.cpp restarts.cpp root.cpp run.cpp)
target_link_libraries(ramify_simulator PUBLIC ramify_sim_network)

file(GLOB sources CONFIGURE_DEPENDS queue/*.cpp)
add_library(ramify_queue_simulator OBJECT ${sources})
target_link_libraries(ramify_queue_simulator PUBLIC ramify_sim_network PkgConfig::sqlite)
# A seed spends most of its time in the product and in SQLite, so -O2 would only slow the build.
target_compile_options(ramify_queue_simulator PRIVATE $<$<CONFIG:RelWithDebInfo>:-O1>)

add_executable(ramify_sim)
target_link_libraries(ramify_sim PRIVATE ramify_simulator ramify_queue_simulator)
add_test(NAME Simulator.FaultSeeds COMMAND ramify_sim faults 0 300)
add_test(NAME Simulator.HealingSeeds COMMAND ramify_sim healing 0 300)
add_test(NAME Simulator.QueueSeeds COMMAND ramify_sim queue 0 500)

# Makes the expression `right` of the product `wrong`, whenever RAMIFY_PLANTED_BUG is `name`. The
# simulator's `command` must then print `violation`. The planted copy of a file replaces its
# functions only for callers in other folders, since a folder's sources are compiled together.
function(plant_bug name command file right wrong violation)
  string(MAKE_C_IDENTIFIER "${file}" source)
  if(NOT DEFINED ${source})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${file}")
    file(READ "${PROJECT_SOURCE_DIR}/${file}" ${source})
    set(planted_sources "${planted_sources}@${source}@" PARENT_SCOPE)
  endif()
  string(FIND "${${source}}" "${right}" position)
  if(position EQUAL -1)
    message(FATAL_ERROR "Cannot plant the bug ${name}: ${file} no longer contains '${right}'. "
      "Update its plant_bug() in test/sim/CMakeLists.txt.")
  endif()
  string(REPLACE "${right}" "(planted_bug == \"${name}\" ? (${wrong}) : (${right}))" text "${${source}}")
  set(${source} "${text}" PARENT_SCOPE)

  add_test(NAME Simulator.Catches.${name} COMMAND ramify_sim_planted ${command} 0 300)
  set_tests_properties(Simulator.Catches.${name} PROPERTIES
    ENVIRONMENT RAMIFY_PLANTED_BUG=${name} PASS_REGULAR_EXPRESSION "${violation}")
endfunction()

plant_bug(early_release faults tree/allgather.cpp
  "fence.total_floods != fence.floods_seen" "!fence.total_floods"
  "has another dictionary")
plant_bug(early_credit faults tree/net/mux.cpp
  "state.window->charge(std::move(message))" "CreditedMessage{state.window->charge(std::move(message)).bytes}"
  "a queue grows")
plant_bug(nothing_repeated healing tree/routing_table.cpp
  "Stamp::of(message.bytes).value().number != 0" "false"
  "lost or repeated|did not survive")
plant_bug(repetition_accepted healing tree/routing_table.cpp
  "sequencer_.is_new(delivery.stream, root_address, stamp->number)" "true"
  "lost or repeated|another dictionary|death twice|did not survive")
plant_bug(failed_save_ignored queue launcher/controller/controller.cpp
  "database_.save(manager_.unsaved())" "static_cast<void>(database_.save(manager_.unsaved())), Status()"
  "seed [0-9]+: at")
plant_bug(forgotten_before_the_save queue launcher/node/daemon_state_machine.cpp
  "id != system_job" "id != system_job && !job.status.clean()"
  "seed [0-9]+: at")
plant_bug(cut_off_job_runs_on queue launcher/node/daemon_state_machine.cpp
  "job.max_silence == Duration::zero()" "true"
  "runs again beside")

# One more simulator holds all of the bugs, so that they cost one compilation and one link.
set(planted_prologue [[
#include <cstdlib>
#include <string_view>
static const std::string_view planted_bug = std::getenv("RAMIFY_PLANTED_BUG") ?: "";
]])
file(CONFIGURE OUTPUT planted.cc CONTENT "${planted_prologue}${planted_sources}" @ONLY)
add_executable(ramify_sim_planted "${CMAKE_CURRENT_BINARY_DIR}/planted.cc")
set_target_properties(ramify_sim_planted PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(ramify_sim_planted PRIVATE -O0)
target_link_libraries(ramify_sim_planted PRIVATE ramify_simulator ramify_queue_simulator)
# The linker keeps the first of each function, which is the planted one.
target_link_options(ramify_sim_planted PRIVATE LINKER:--allow-multiple-definition)
add_custom_target(ramify_sims DEPENDS ramify_sim ramify_sim_planted)
