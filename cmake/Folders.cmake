# Each source folder is a library, named ramify_<folder>, that owns its message schemas.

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

file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/generated")
add_custom_target(ramify_protos)

function(ramify_folder name)
  cmake_parse_arguments(arg "" "" "SCHEMAS;USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(ramify_${name} STATIC ${sources})
  target_link_libraries(ramify_${name} PUBLIC ramify_settings ${arg_USES})
  if(NOT arg_SCHEMAS)
    return()
  endif()

  foreach(schema IN LISTS arg_SCHEMAS)
    string(REGEX REPLACE "\\.proto$" ".pb" stem "${PROJECT_BINARY_DIR}/generated/${name}/${schema}")
    add_custom_command(
      OUTPUT "${stem}.cc" "${stem}.h"
      COMMAND protobuf::protoc --cpp_out=lite:generated "-I${PROJECT_SOURCE_DIR}" "${name}/${schema}"
      WORKING_DIRECTORY "${PROJECT_BINARY_DIR}"
      DEPENDS "${schema}"
      VERBATIM)
    list(APPEND generated "${stem}.cc")
  endforeach()
  add_custom_target(ramify_${name}_schema DEPENDS ${generated})
  add_dependencies(ramify_protos ramify_${name}_schema)
  add_dependencies(ramify_${name} ramify_${name}_schema)
  target_sources(ramify_${name} PRIVATE ${generated})
  set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -w SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(ramify_${name} PUBLIC protobuf::libprotobuf-lite)
endfunction()
