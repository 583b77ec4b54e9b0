add_folders(sched ramify::base)
