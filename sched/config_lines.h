#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/error.h"

// The syntax of slurm.conf: comments, continuations, quotes and Include.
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

// Returns the lines that are not blank or comments, with each Include expanded in place.
Result<std::vector<ConfigLine>> read_config_lines(const std::filesystem::path& path,
                                                  const FileReader& read);

}  // namespace ramify::sched
