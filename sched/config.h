#pragma once

#include <string>
#include <vector>

#include "sched/config_lines.h"
#include "sched/inventory.h"

namespace ramify::sched {

// The contents of a cluster's configuration file.
struct Config {
  Inventory inventory;
  std::vector<Setting> ignored;  // The first use of each key that Ramify does not use.
  std::vector<std::string> warnings;
};

// Reads a file in slurm.conf's syntax. An error has a line for each mistake, with its location.
Result<Config> read_config(const std::filesystem::path& path, const FileReader& read);

// The line of such a file that describes a node, without its name.
std::string describe_hardware(const Node& node);

}  // namespace ramify::sched
