#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "sched/inventory.h"

// Reads a cluster's configuration, which has the syntax of slurm.conf.
namespace ramify::sched {

using FileReader = std::function<Result<std::string>(const std::filesystem::path&)>;

// One KEY=VALUE.
struct Setting {
  std::string key;  // As it was written.
  std::string value;
  std::string place;  // "FILE:LINE".
};

struct ConfigLine {
  std::vector<Setting> settings;
  std::string error;  // A syntax error after those settings, with its location.
};

// Handles comments, continuations and quotes, and expands each Include in place.
Result<std::vector<ConfigLine>> read_config_lines(const std::filesystem::path& path,
                                                  const FileReader& read);

// The contents of a cluster's configuration file.
struct Config {
  Inventory inventory;
  // These two hold the first use of each key.
  std::vector<Setting> ignored;  // Keys of Slurm's that change no allocation.
  std::vector<Setting> unknown;
  std::vector<std::string> warnings;  // They name each setting that matters and is not obeyed.
};

// Also reads a gres.conf beside the file. An error has a line for each mistake, with its location.
Result<Config> read_config(const std::filesystem::path& path, const FileReader& read);

// The line of such a file that describes a node, without its name.
std::string describe_hardware(const Node& node);

// "4", "a100:4", "gpu", "gpu:4", "gpu:a100" or "gpu:a100:4".
Result<Gpus> parse_gpus(std::string_view text);

// A generic resource other than GPUs.
struct Gres {
  std::string name;  // With its type, if it has one.
  std::uint64_t amount;
};

bool is_gpu_gres(std::string_view gres);
// "dcu", "dcu:4", "nic:mlx5:2" or "scratch:100G".
Result<Gres> parse_gres(std::string_view text);

}  // namespace ramify::sched
