find_program(SCDOC scdoc)
if(NOT SCDOC)
  message(STATUS "scdoc was not found: the man pages will not be built")
  return()
endif()

add_executable(ramify_insert_tables EXCLUDE_FROM_ALL insert_tables.cpp)
target_link_libraries(ramify_insert_tables PRIVATE ramify::launcher)

file(GLOB sources CONFIGURE_DEPENDS *.scd)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM LAST_ONLY page)
  # The compatible commands' options come from the tables that parse them.
  add_custom_command(
    OUTPUT ${page}
    COMMAND ramify_insert_tables < "${source}" > ${page}.scd
    COMMAND "${SCDOC}" < ${page}.scd > ${page}
    DEPENDS "${source}" ramify_insert_tables
    VERBATIM)
  string(REGEX MATCH "[0-9]$" section ${page})
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${page}"
    DESTINATION "${CMAKE_INSTALL_MANDIR}/man${section}")
  list(APPEND pages ${page})
endforeach()
add_custom_target(ramify_man ALL DEPENDS ${pages})
