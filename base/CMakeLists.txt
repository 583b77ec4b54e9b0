add_folders(base fmt::fmt tl::expected Threads::Threads)
target_include_directories(ramify_base SYSTEM PRIVATE "${ASIO_INCLUDE_DIR}")
target_compile_definitions(ramify_base PRIVATE RAMIFY_VERSION="${PROJECT_VERSION}")
