#pragma once

// The parameters of other launchers: Open MPI's MCA parameters, and the variables of Hydra and
// Intel MPI. Each has a verdict, and one that works stands for options of mpirun. Nothing here does
// I/O.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/cmd/mpirun/option_table.h"

namespace ramify::cmd::mpirun {

// The width of a tree in which the launcher starts every host itself.
inline constexpr std::string_view flat_tree_width = "4096";

struct ImpliedOption {
  MpirunOption option;
  std::string value;
};
using Meaning = Result<std::vector<ImpliedOption>>;

// A parameter's value, and all else that its meaning may depend on.
struct ParameterValue {
  std::string_view text;
  Words environment;
  std::string_view list_delimiter = ";";  // For mca_base_env_list.
};

struct Parameter {
  std::string_view names;  // A '*' at either end of one stands for any text.
  Support support;
  std::string_view text;  // What it does, why it is harmless, or why it is refused.

  // Most that work give one option, in whose value "{}" stands for the parameter's. Without a
  // "{}", the parameter is a boolean. The others have a function.
  std::optional<MpirunOption> option;
  std::string_view option_value;
  Meaning (*read)(const ParameterValue&) = nullptr;
  std::string_view defaults;  // Values that ask for nothing, as "0" and "false" do.
};

// Of rival parameters that come from one source, the earlier in this table counts.
std::span<const Parameter> parameter_table();

// Returns null for a parameter that is not a launcher's. As in Open MPI 5, the prefixes orte_ and
// prte_ mean the same, and so do plm_rsh_ and plm_ssh_.
const Parameter* find_parameter(std::string_view name);

// The options that the value stands for, or why it cannot be obeyed.
Meaning meaning_of(const Parameter& parameter, const ParameterValue& value);

// The functions of the parameters that do not simply give one option.
namespace meaning {
Meaning agent(const ParameterValue& value);
Meaning allocation_required(const ParameterValue& value);
Meaning allocator(const ParameterValue& value);
Meaning branch_count(const ParameterValue& value);
Meaning daemon(const ParameterValue& value);
Meaning disable_qrsh(const ParameterValue& value);
Meaning environment_list(const ParameterValue& value);
Meaning failure_ends_step(const ParameterValue& value);
Meaning hydra_environment(const ParameterValue& value);
Meaning hydra_shell_arguments(const ParameterValue& value);
Meaning intel_domain(const ParameterValue& value);
Meaning intel_excluded_processors(const ParameterValue& value);
Meaning intel_processor_list(const ParameterValue& value);
Meaning launch_component(const ParameterValue& value);
Meaning mapper(const ParameterValue& value);
Meaning mapping_policy(const ParameterValue& value);
Meaning memory_policy(const ParameterValue& value);
Meaning network_interface(const ParameterValue& value);
Meaning stream_buffering(const ParameterValue& value);
}  // namespace meaning

}  // namespace ramify::cmd::mpirun
