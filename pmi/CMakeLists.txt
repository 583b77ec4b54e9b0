add_folders(pmi ramify::base PkgConfig::zstd PkgConfig::hwloc ${CMAKE_DL_LIBS})
# libpmix is loaded only when a rank calls it, so the build takes nothing but its headers.
target_include_directories(ramify_pmi_pmix SYSTEM PUBLIC ${pmix_INCLUDE_DIRS})
