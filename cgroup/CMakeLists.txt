add_folders(cgroup ramify::base PkgConfig::hwloc)
