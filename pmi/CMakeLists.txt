add_folders(pmi ramify::base PkgConfig::zstd PkgConfig::hwloc ${CMAKE_DL_LIBS})
# libpmix is loaded only when a rank calls it, so the build takes nothing but its headers.
target_include_directories(ramify_pmi_pmix SYSTEM PUBLIC ${pmix_INCLUDE_DIRS})

# The agent and the client libraries share the code that reads a dictionary.
add_library(ramify_pmi_table STATIC store/table.c)
target_link_libraries(ramify_pmi_table PRIVATE ramify_settings)
set_target_properties(ramify_pmi_table PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden UNITY_BUILD OFF)
target_link_libraries(ramify_pmi_store PUBLIC ramify_pmi_table)
add_subdirectory(client)
