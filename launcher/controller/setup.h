#pragma once

#include <string>
#include <vector>

#include "launcher/client/state_directory.h"
#include "launcher/controller/messages.pb.h"
#include "sched/inventory.h"

// Reads and checks what a controller is to serve, before anything is started or stopped.
namespace ramify::controller {

struct Setup {
  proto::ControllerSetup record;
  sched::Inventory inventory;
};

struct CheckedSetup {
  Setup setup;
  std::vector<std::string> notices;  // The file's warnings, and what becomes of jobs.
  bool has_running_jobs = false;
};

// Serves `cluster` with the Ramify that is running.
proto::ControllerSetup own_setup(proto::ClusterConfig cluster);
// Makes the cluster serve another file. An empty name changes nothing.
void change_file(proto::ClusterConfig& cluster, const std::string& file);

// Reads the files, and compares them with the stored queue, which a controller may have open. It
// writes nothing. `force` lets nodes be removed or shrunk although jobs run on them.
Result<CheckedSetup> check_setup(const client::StateDirectory& directory,
                                 proto::ControllerSetup record, bool force);
// Reads the files as check_setup() saw them, whatever has happened to them since.
Result<Setup> restore_setup(proto::ControllerSetup record);

}  // namespace ramify::controller
