#pragma once

// Settings are what steers mpirun besides its options: parameters, variables and files of defaults.
// They become inherited options of the line, so no later code asks how a setting arrived.
// Nothing here does I/O.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/cmd/mpirun/command_line.h"

namespace ramify::cmd::mpirun {

struct Assignment {
  std::string name;  // Without a prefix such as OMPI_MCA_.
  std::string value;
  std::string origin;  // For messages, such as "OMPI_MCA_plm" or "FILE:3: plm".
};

// One file, one family of variables, or the parameters on the line.
struct SettingSource {
  enum class Kind {
    ordinary,
    tuning,      // The MPI library does not read this file, so ranks get it as variables.
    overriding,  // It overrides even the line's options.
    foreign,     // The variables of another launcher than the line's. Few of them count.
  };

  Kind kind = Kind::ordinary;
  std::vector<Assignment> assignments;  // A later one overrides an earlier one.
  MpirunOptions options = MpirunOptions(mpirun_table);
};

// The parameters of --mca and --prtemca.
std::vector<Assignment> assignments_in(const MpirunOptions& options);

// Reads a file of lines such as "NAME = VALUE", "--mca NAME VALUE" and "-x NAME=VALUE". Errors and
// warnings go to the source's options.
SettingSource parse_parameter_file(std::string_view path, std::span<const std::string> lines);
// Reads a file of Hydra's options. A line that names a program holds no defaults, and is skipped.
SettingSource parse_option_file(std::string_view path, std::span<const std::string> lines);

// In these two, an earlier source overrides a later one. The first gives "" if none has a value.
std::string value_of_parameter(std::span<const SettingSource> sources, std::string_view name);
void apply_settings(MpirunLine& line, std::span<const SettingSource> sources, Words environment);

// Open MPI replaces a leading "~/" in any value.
std::string expand_home(std::string_view text, Words environment);

}  // namespace ramify::cmd::mpirun
