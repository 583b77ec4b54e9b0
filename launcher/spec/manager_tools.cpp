#include "launcher/spec/manager_tools.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/environment.h"
#include "base/file.h"
#include "base/shell_words.h"
#include "base/size.h"
#include "base/text.h"
#include "launcher/spec/enclosing_job.h"
#include "launcher/spec/host_names.h"
#include "launcher/spec/remote_shell.h"

namespace ramify::spec {
namespace {

constexpr std::string_view ssh_arguments_variable = "RAMIFY_SSH_ARGS";

// As in PBS's own commands, a variable overrides the line in pbs.conf.
std::string pbs_setting(Environment environment, std::string_view name) {
  if (std::string value = value_in(environment, name); !value.empty()) return value;
  const auto lines =
      read_lines(find_variable(environment, "PBS_CONF_FILE").value_or("/etc/pbs.conf"), mebibyte);
  return lines ? std::string(trim(value_in(*lines, name))) : "";
}

// Where a manager installs its tool, which many sites leave off PATH.
std::vector<std::string> install_directories(ShellKind kind, Environment environment) {
  if (kind == ShellKind::blaunch) return {value_in(environment, "LSF_BINDIR")};
  if (kind == ShellKind::qrsh) {
    const std::string root = value_in(environment, "SGE_ROOT");
    if (root.empty()) return {value_in(environment, "SGE_BINARY_PATH")};
    return {value_in(environment, "SGE_BINARY_PATH"),
            fmt::format("{}/bin/{}", root, value_in(environment, "ARC")),
            fmt::format("{}/bin/{}", root, value_in(environment, "SGE_ARCH"))};
  }
  const std::string prefix = pbs_setting(environment, "PBS_EXEC");
  return {prefix.empty() ? "" : prefix + "/bin"};
}

std::optional<std::string> find_tool(const std::string& name, Environment environment) {
  const std::string directories =
      fmt::format("{}:{}", search_path_of(environment),
                  join(install_directories(kind_of_shell(name), environment), ":"));
  // An empty entry would stand for the working directory.
  const auto path = find_in_path(name, join(words(directories, ":"), ":"));
  return path ? std::optional<std::string>(absolute(*path)) : std::nullopt;
}

// Without -inherit, qrsh would submit a new job.
std::vector<std::string> within_job(std::vector<std::string> command) {
  if (kind_of_shell(command[0]) == ShellKind::qrsh && std::ranges::count(command, "-inherit") == 0)
    command.insert(command.begin() + 1, "-inherit");
  return command;
}

std::vector<std::string> shell_of_user(Environment environment) {
  const std::string text = value_in(environment, "RAMIFY_SSH");
  if (text.find('/') != npos && access(text.c_str(), X_OK) == 0) return {text};
  const auto typed = words(text);
  if (typed.empty()) return {};
  std::vector<std::string> command(typed.begin(), typed.end());
  if (typed[0].find('/') == npos && starts_tasks(kind_of_shell(command[0])))
    command[0] = find_tool(command[0], environment).value_or(command[0]);
  return within_job(std::move(command));
}

Result<std::vector<std::string>> shell_of_manager(const ManagerTools& tools,
                                                  Environment environment) {
  if (value_in(environment, tools.job_variable).empty())
    return fail("{} is not set", tools.job_variable);
  for (const std::string_view name : words(tools.programs)) {
    if (const auto path = find_tool(std::string(name), environment)) return within_job({*path});
  }
  return fail("cannot find {}", join(words(tools.programs), " or "));
}

bool leaves_this_machine(std::span<const std::string> hosts, const InvocationContext& context) {
  const std::vector<bool> is_here = find_this_machine(hosts, context.host_name);
  return std::count(is_here.begin(), is_here.end(), false) > 0;
}

// A manager's tool knows only the job's nodes, and only by the names in its own list.
Result<std::vector<std::string>> as_nodes_of_job(std::span<const std::string> addresses,
                                                 const EnclosingJob& job,
                                                 const InvocationContext& context) {
  const std::vector<std::string> nodes = names_of(job.hosts);
  const HostIndex index(nodes);
  const std::vector<bool> is_here = find_this_machine(addresses, context.host_name);
  std::vector<std::string> renamed(addresses.begin(), addresses.end());
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    if (is_here[i]) continue;
    const auto node = index.find(addresses[i]);
    if (!node) return fail("{} is not a node of this job", addresses[i]);
    renamed[i] = nodes[*node];
  }
  return renamed;
}

ShellChoice choose_program(std::span<const std::string> addresses,
                           const InvocationContext& context) {
  const Environment environment = context.environment;
  const std::vector<std::string> users = shell_of_user(environment);
  ShellChoice choice{.addresses = {addresses.begin(), addresses.end()}};
  if (!users.empty()) choice.shell.command = users;
  if (!users.empty() && !starts_tasks(kind_of_shell(users[0]))) return choice;
  if (is_in_real_slurm(environment)) return choice;
  const auto job = find_enclosing_job(environment).value_or(std::nullopt);
  if (!job) return choice;

  const auto nodes = as_nodes_of_job(addresses, *job, context);
  if (!users.empty()) return {choice.shell, nodes.value_or(choice.addresses)};
  const auto command = shell_of_manager(job->tools, environment);
  if (nodes && command) return {{.command = *command, .falls_back_to_ssh = true}, *nodes};
  if (!leaves_this_machine(addresses, context)) return choice;
  choice.warning = fmt::format(
      "{}, so ssh starts the ranks, outside the job's limits and accounting. Set RAMIFY_SSH=ssh if "
      "that is intended",
      (nodes ? command.error() : nodes.error()).message);
  return choice;
}

// If a quote is never closed, ssh gets it as it is, and its error then shows the whole command.
std::vector<std::string> ssh_arguments_in(Environment environment) {
  const std::string text = value_in(environment, ssh_arguments_variable);
  const auto plain = words(text);
  return shell_words(text).value_or(std::vector<std::string>(plain.begin(), plain.end()));
}

}  // namespace

Status add_ssh_arguments(std::vector<std::string>& environment, std::string_view text) {
  const auto added = shell_words(text);
  if (!added) return fail(added.error());
  if (added->empty()) return {};
  std::vector<std::string> all = ssh_arguments_in(environment);
  // Of two values for one setting, ssh takes the first.
  all.insert(all.begin(), added->begin(), added->end());
  std::ranges::transform(all, all.begin(), shell_quote);
  set_variables(environment,
                std::array{fmt::format("{}={}", ssh_arguments_variable, fmt::join(all, " "))});
  return {};
}

ShellChoice choose_remote_shell(std::span<const std::string> addresses,
                                const InvocationContext& context) {
  ShellChoice choice = choose_program(addresses, context);
  RemoteShell& shell = choice.shell;
  const std::vector<std::string> arguments = ssh_arguments_in(context.environment);
  if (shell.falls_back_to_ssh) shell.fallback_arguments = arguments;
  if (!starts_tasks(kind_of_shell(shell.command.front())))
    shell.command.insert(shell.command.end(), arguments.begin(), arguments.end());
  return choice;
}

void resolve_remote_shell(Allocation& allocation, const Placement& placement,
                          const InvocationContext& context) {
  // Spawned ranks and spares use the same shell, so it must reach their nodes as well.
  std::vector<Node*> nodes;
  std::vector<std::string> addresses;
  for (std::vector<Node>* list : {&allocation.nodes, &allocation.spawn_nodes, &allocation.spares}) {
    for (Node& node : *list) {
      nodes.push_back(&node);
      addresses.push_back(node.address.empty() ? node.name : node.address);
    }
  }
  ShellChoice choice = choose_remote_shell(addresses, context);
  const std::vector<bool> is_here = find_this_machine(choice.addresses, context.host_name);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    nodes[i]->address = choice.addresses[i];
    nodes[i]->is_this_machine = is_here[i];
  }
  allocation.remote_shell = std::move(choice.shell);
  if (!choice.warning.empty() && leaves_this_machine(placement.hosts, context))
    print_error({choice.warning});
}

std::string pbs_node_file(Environment environment) {
  const std::string home = pbs_setting(environment, "PBS_HOME");
  const std::string job = value_in(environment, "PBS_JOBID");
  const std::string original = fmt::format("{}/aux/{}", home, job);
  const bool exists = !home.empty() && !job.empty() && access(original.c_str(), R_OK) == 0;
  return exists ? original : value_in(environment, "PBS_NODEFILE");
}

}  // namespace ramify::spec
