# The systemd units, and the Debian package that './dev package' builds.

# systemd looks in lib/, whatever the directory of the libraries is called.
install(FILES "${PROJECT_SOURCE_DIR}/scripts/systemd/ramify@.service" DESTINATION lib/systemd/system)
install(FILES "${PROJECT_SOURCE_DIR}/scripts/systemd/ramify.service" DESTINATION lib/systemd/user)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Ramify maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "process manager and launcher for MPI jobs")
set(CPACK_PACKAGE_DESCRIPTION
  "Ramify starts MPI programs through a tree of agents, and stands in for srun\nand mpirun without replacing them.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# dpkg-shlibdeps cannot see the libraries that Ramify loads at run time.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libpmix2 (>= 4.2) | libpmix2t64 (>= 4.2)")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "openssh-client, libdw1 | libdw1t64, libfabric1")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS python3) # For the conformance suite.
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
