// Looks parameters up, and reads their values.

#include "launcher/cmd/mpirun/parameters.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "base/environment.h"

namespace ramify::cmd::mpirun {
namespace {

using ImpliedOptions = std::vector<ImpliedOption>;

bool is_among(std::string_view word, std::string_view list) {
  return std::ranges::count(words(list), lowercase(word)) > 0;
}

bool turns_off(std::string_view value) {
  return value.empty() || is_among(value, "0 false f no n off disable disabled");
}

Result<bool> parse_switch(std::string_view value) {
  if (turns_off(value)) return false;
  if (parse_number<int>(value) || is_among(value, "true t yes y on enable enabled")) return true;
  return fail("{} is neither on nor off. Write 1 or 0", quote(value));
}

// To these options "0", "f" or "false" is a value like any other, and does not mean off.
bool takes_any_value(std::optional<MpirunOption> option) {
  constexpr auto options =
      std::to_array<MpirunOption>({"host", "hostfile", "default-hostfile", "rankfile", "cpu-set",
                                   "launcher-exec", "exec-agent", "grace"});
  return option && std::ranges::count(options, *option) > 0;
}

Meaning option_if(bool condition, MpirunOption option, std::string_view value = "") {
  return condition ? ImpliedOptions{{option, std::string(value)}} : ImpliedOptions();
}

std::string in_prte_spelling(std::string_view name) {
  if (name.starts_with("orte_")) return fmt::format("prte_{}", name.substr(5));
  if (name.starts_with("plm_rsh_")) return fmt::format("plm_ssh_{}", name.substr(8));
  return std::string(name);
}

bool matches_name(std::string_view pattern, std::string_view name) {
  if (pattern.starts_with('*')) return name.ends_with(pattern.substr(1));
  if (pattern.ends_with('*')) return name.starts_with(pattern.substr(0, pattern.size() - 1));
  return pattern == name;
}

// The names of Open MPI's components for the manager in whose job the caller runs, if any.
std::string_view components_of_manager(Words environment) {
  using Manager = std::pair<std::string_view, std::string_view>;
  for (const auto& [variable, components] :
       {Manager("SLURM_JOB_ID", "slurm"), Manager("RAMIFY_JOB", "slurm"),
        Manager("PBS_JOBID", "tm pbs"), Manager("LSB_JOBID", "lsf"),
        Manager("PE_HOSTFILE", "gridengine")}) {
    if (find_variable(environment, variable)) return components;
  }
  return "";
}

// A selection is a list of the components that may be used, or after a '^' of those that may not.
bool excludes_components(std::string_view selection, std::string_view components) {
  if (selection.empty() || components.empty()) return false;
  const bool is_listed = std::ranges::any_of(
      words(selection, "^, "), [&](std::string_view each) { return is_among(each, components); });
  return is_listed == selection.starts_with('^');
}

}  // namespace

const Parameter* find_parameter(std::string_view name) {
  const std::string wanted = in_prte_spelling(name);
  for (const Parameter& parameter : parameter_table()) {
    for (const std::string_view each : words(parameter.names)) {
      if (matches_name(in_prte_spelling(each), wanted)) return &parameter;
    }
  }
  return nullptr;
}

Meaning meaning_of(const Parameter& parameter, const ParameterValue& value) {
  if (parameter.read) return parameter.read(value);
  const bool is_off =
      takes_any_value(parameter.option) ? value.text.empty() : turns_off(value.text);
  if (is_off || is_among(value.text, parameter.defaults)) return {};
  if (parameter.support == Support::refused) return fail("{}", parameter.text);
  if (!parameter.option) return {};
  if (parameter.option_value.find("{}") != npos) {
    return ImpliedOptions{
        {*parameter.option, fmt::format(fmt::runtime(parameter.option_value), value.text)}};
  }
  return parse_switch(value.text).and_then([&](bool is_on) {
    return option_if(is_on, *parameter.option, parameter.option_value);
  });
}

// Open MPI's default must not displace the tool of a resource manager. "false" is a program here.
Meaning meaning::agent(const ParameterValue& value) {
  const bool is_default = join(words(value.text, " :"), ":") == "ssh:rsh";
  return option_if(!value.text.empty() && !is_default, "launcher-exec", value.text);
}

Meaning meaning::allocation_required(const ParameterValue& value) {
  return parse_switch(value.text).and_then([&](bool is_required) -> Meaning {
    if (is_required && components_of_manager(value.environment).empty())
      return fail("it allows launches only within a job. Start one with salloc or sbatch");
    return {};
  });
}

Meaning meaning::allocator(const ParameterValue& value) {
  if (value.text == "simulator")
    return fail("hosts are simulated in another way. Name them, and add '-launcher fork'");
  return option_if(excludes_components(value.text, components_of_manager(value.environment)),
                   "host", "localhost:*");
}

Meaning meaning::branch_count(const ParameterValue& value) {
  return option_if(!value.text.empty() && value.text != "-1", "tree-width",
                   value.text == "0" ? flat_tree_width : value.text);
}

// Another command usually enters a container, and the ranks would silently run outside it.
Meaning meaning::daemon(const ParameterValue& value) {
  const auto command = words(value.text);
  if (command.empty() ||
      is_among(std::filesystem::path(command.front()).filename().native(), "orted prted"))
    return {};
  return fail(
      "Open MPI's daemon is not started, and so neither is a command around it. To run one around "
      "each rank, use --exec-agent");
}

Meaning meaning::disable_qrsh(const ParameterValue& value) {
  return parse_switch(value.text).and_then([&](bool is_disabled) {
    return option_if(is_disabled && components_of_manager(value.environment) == "gridengine",
                     "launcher", "ssh");
  });
}

Meaning meaning::environment_list(const ParameterValue& value) {
  if (value.list_delimiter.size() != 1) {
    return fail("mca_base_env_list_delimiter must be one character, but is {}",
                quote(value.list_delimiter));
  }
  ImpliedOptions options;
  for (const std::string_view entry : words(value.text, value.list_delimiter)) {
    if (!trim(entry).empty()) options.push_back({"set-env", std::string(trim(entry))});
  }
  return options;
}

Meaning meaning::failure_ends_step(const ParameterValue& value) {
  return parse_switch(value.text).and_then([&](bool ends_step) {
    return option_if(!value.text.empty() && !ends_step, "allow-nonzero-status");
  });
}

Meaning meaning::hydra_environment(const ParameterValue& value) {
  return option_if(!value.text.empty() && lowercase(value.text) != "all", "genvnone");
}

// Since 23.11, Slurm puts this option of srun's into the variable in every job.
Meaning meaning::hydra_shell_arguments(const ParameterValue& value) {
  std::vector<std::string_view> arguments = words(value.text);
  std::erase(arguments, "--external-launcher");
  return option_if(!arguments.empty(), "bootstrap-exec-args", join(arguments, " "));
}

// Under Grid Engine it is the component for ssh that runs qrsh.
Meaning meaning::launch_component(const ParameterValue& value) {
  const std::string_view components = components_of_manager(value.environment);
  return option_if(components != "gridengine" && excludes_components(value.text, components),
                   "launcher", "ssh");
}

// Open MPI's other mappers each serve an option or a policy, which says all that Ramify needs.
Meaning meaning::mapper(const ParameterValue& value) {
  return option_if(value.text == "seq", "map-by", "seq");
}

// Oversubscription is kept apart, since it holds even where the line has a --map-by of its own.
Meaning meaning::mapping_policy(const ParameterValue& value) {
  if (turns_off(value.text)) return {};
  ImpliedOptions options;
  std::vector<std::string_view> policy;
  for (const std::string_view part : split(value.text, ':')) {
    if (lowercase(part) == "oversubscribe") {
      options.push_back({"oversubscribe", ""});
    } else if (lowercase(part) == "nooversubscribe") {
      options.push_back({"nooversubscribe", ""});
    } else {
      policy.push_back(part);
    }
  }
  if (std::string rest = join(policy, ":"); !rest.empty())
    options.push_back({"map-by", std::move(rest)});
  return options;
}

Meaning meaning::memory_policy(const ParameterValue& value) {
  if (!value.text.empty() && !is_among(value.text, "none local_only"))
    return fail("{} is neither none nor local_only", quote(value.text));
  return option_if(lowercase(value.text) == "local_only", "mem-bind", "local");
}

// A site may name one network for the launcher, and another for libfabric.
Meaning meaning::network_interface(const ParameterValue& value) {
  return option_if(!value.text.empty() && !find_variable(value.environment, "FI_TCP_IFACE"),
                   "iface", value.text);
}

// Here 0 does not turn the parameter off: it asks for no buffering.
Meaning meaning::stream_buffering(const ParameterValue& value) {
  return option_if(!value.text.empty() && !is_among(value.text, "default -1"), "stream-buffering",
                   value.text);
}

}  // namespace ramify::cmd::mpirun
