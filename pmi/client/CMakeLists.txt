# libpmi and libpmi2 are loaded into users' programs, so they need nothing but the C library.
set(CMAKE_UNITY_BUILD OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-fno-sanitize=all -fno-semantic-interposition)
add_link_options(-fno-sanitize=all "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
link_libraries(ramify_settings Threads::Threads)

add_library(ramify_pmi_client OBJECT
  ../store/table.c connection.c local_kvs.c message.c server_socket.c shared_dictionary.c world.c)
add_library(pmi SHARED pmi.c pmi_clique.c pmi_kvs.c pmi_options.c)
add_library(pmi2 SHARED pmi2.c pmi2_attributes.c)
foreach(library pmi pmi2)
  target_link_libraries(${library} PRIVATE ramify_pmi_client)
  set_target_properties(${library} PROPERTIES
    SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/ramify")
endforeach()

# In folders of their own they replace Slurm's only for ranks. Agents look in ../lib/ramify.
install(TARGETS pmi pmi2 DESTINATION lib/ramify)
install(FILES pmi.h pmi2.h DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/ramify")
