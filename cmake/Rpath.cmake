# The caller's LD_LIBRARY_PATH is meant for the ranks. The loader ranks it above DT_RUNPATH and the
# system's folders, but below DT_RPATH. So the executable's DT_RPATH lists the folder of every library
# that it links or loads later, the system's folders included.

function(library_folders result)
  find_library(LIBDW_LIBRARY dw HINTS "${LIBDW_INCLUDE_DIR}/../lib")
  find_library(LIBFABRIC_LIBRARY fabric HINTS "${LIBFABRIC_INCLUDE_DIR}/../lib")
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libstdc++.so
    OUTPUT_VARIABLE cxx_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  get_target_property(fmt_library fmt::fmt LOCATION)

  foreach(library IN LISTS pmix_LINK_LIBRARIES hwloc_LINK_LIBRARIES gcrypt_LINK_LIBRARIES
      zstd_LINK_LIBRARIES sqlite_LINK_LIBRARIES fmt_library protobuf_library cxx_runtime
      LIBDW_LIBRARY LIBFABRIC_LIBRARY)
    if(IS_ABSOLUTE "${library}")
      file(REAL_PATH "${library}" library)
      cmake_path(GET library PARENT_PATH folder)
      list(APPEND folders "${folder}")
    endif()
  endforeach()

  # The system's folders come last, since they may hold another release of any library.
  if(CMAKE_LIBRARY_ARCHITECTURE AND IS_DIRECTORY "/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
    set(system "/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}" "/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
  else()
    set(system /usr/lib64 /lib64)
  endif()
  if(/usr/lib IN_LIST folders)
    list(APPEND system /usr/lib)
  endif()
  list(REMOVE_ITEM folders ${system})
  list(REMOVE_DUPLICATES folders)
  set(${result} ${folders} ${system} PARENT_SCOPE)
endfunction()

library_folders(rpath)
# Without the second, CMake pads the path with an empty entry, which stands for the working directory.
set_target_properties(ramify PROPERTIES INSTALL_RPATH "${rpath}" BUILD_WITH_INSTALL_RPATH ON)
# As a library, this flag follows the --enable-new-dtags that pkg-config files bring.
target_link_libraries(ramify PRIVATE -Wl,--disable-new-dtags)
