add_folders(tree ramify::base PkgConfig::gcrypt ${CMAKE_DL_LIBS})
# libfabric is loaded only when asked for, so the build takes nothing but its headers.
target_include_directories(ramify_tree_net SYSTEM PRIVATE "${LIBFABRIC_INCLUDE_DIR}")
