#include "launcher/spec/plan.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/environment.h"
#include "base/random.h"
#include "base/text.h"
#include "cgroup/process_set.h"
#include "launcher/spec/brought_ramify.h"
#include "launcher/spec/host_names.h"
#include "launcher/spec/interactive.h"
#include "launcher/spec/node_variables.h"
#include "launcher/spec/transport_options.h"
#include "pmi/pmix/release.h"

namespace ramify::spec {
namespace {

// With these variables, a rank would find the launcher of an enclosing job instead of ours.
bool leads_to_enclosing_job(std::string_view name) {
  constexpr std::array names{"PMI_PORT", "PMI_ID", "PMI_SPAWNED", "OMPI_PARENT_PORT",
                             "RAMIFY_PMI_FD"};
  return std::ranges::find(names, name) != names.end() || name.starts_with("PMIX_SERVER_URI") ||
         name.starts_with("PMIX_DSTORE_");
}

void add_environment(LaunchPlan& plan, Environment environment) {
  const auto supplied = words(find_variable(environment, defaults_variable).value_or(""), ",");
  for (const std::string& entry : environment) {
    const std::string_view name = variable_name(entry);
    if (!leads_to_enclosing_job(name) && std::ranges::count(supplied, name) == 0) {
      plan.add_environment(entry);
    }
  }
}

void add_programs(LaunchPlan& plan, const Tasks& tasks, const InvocationContext& context) {
  for (const Program& wanted : tasks.programs) {
    LaunchPlan::Program& program = *plan.add_programs();
    program.mutable_command()->Add(wanted.command.begin(), wanted.command.end());
    *program.mutable_options() = wanted.options;
    program.set_directory(context.directory);
    if (wanted.directory) {
      program.set_directory(std::filesystem::path(context.directory) / *wanted.directory);
      program.add_variables("PWD=" + program.directory());
    }
    // A node replaces the lists of GPUs in the shared environment, but not a program's own.
    for (const std::string& entry : tasks.variables) {
      if (is_gpu_list(entry)) program.add_variables(entry);
    }
    program.mutable_variables()->Add(wanted.variables.begin(), wanted.variables.end());
  }
}

bool runs_programs_in_turn(const Program& program) {
  return is_interactive_shell(program.command) ||
         (!program.command.empty() && is_debugger_or_terminal(program.command.front()));
}

// The spec's options as they are, with defaults from the caller's variables.
void add_options(LaunchPlan& plan, const JobSpec& spec, const InvocationContext& context) {
  proto::RankOptions& options = *plan.mutable_options() = spec.tasks.options;
  // Some clients shut down PMI_FD as they finalize, which would leave the next program none.
  if (std::ranges::any_of(spec.tasks.programs, runs_programs_in_turn))
    options.set_uses_pmi_port(true);
  if (!options.has_debug_log())
    options.set_debug_log(value_in(context.environment, "RAMIFY_DEBUG_LOG"));
  if (!options.debug_log().empty())
    options.set_debug_log(std::filesystem::path(context.directory) / options.debug_log());
}

// A batch script's variables describe its own node, so a rank must not inherit them.
void replace_node_variables(LaunchPlan& plan) {
  const bool is_replaced = std::ranges::count(plan.options().variables(), RankVariable::HOST_GPUS,
                                              &RankVariable::fact) > 0;
  if (!is_replaced) {
    const bool is_in_cluster = plan.has_credential() && !plan.credential().via_slurm_proxy();
    if (!is_in_cluster || !find_variable(plan.environment(), "SLURMD_NODENAME")) return;
    add_slurm_node_variables(*plan.mutable_options(), false);
  }
  // The variable stays unset on a node where the step has no GPU.
  auto& entries = *plan.mutable_environment();
  const auto is_count = [](std::string_view entry) {
    return entry.starts_with("SLURM_GPUS_ON_NODE=");
  };
  entries.erase(std::remove_if(entries.begin(), entries.end(), is_count), entries.end());
}

void add_tree(LaunchPlan& plan, const JobSpec& spec, const Allocation& allocation,
              std::uint32_t hosts, const InvocationContext& context) {
  const Policy& policy = spec.policy;
  // The launch has already reported any error in these.
  const auto [transport, pmix_data, fabric] =
      transport_options_of(spec, context.environment).value_or(TransportOptions());
  plan.mutable_options()->set_pmix_data(number(pmix_data));
  LaunchPlan::Tree& tree = *plan.mutable_tree();
  tree.set_virtual_hosts(allocation.is_virtual);
  tree.set_pipe_only(transport == Transport::pipe);
  tree.set_heals(heals(spec));
  tree.set_standby_secret(allocation.standby_secret);
  tree.set_over_fabric(transport == Transport::ofi);
  tree.mutable_fabric_settings()->Add(fabric.begin(), fabric.end());
  tree.set_executable(context.executable);
  tree.set_start_timeout_ms(policy.start_timeout.count());
  tree.set_link_timeout_ms(policy.link_timeout.value_or(allocation.link_timeout).count());
  tree.set_report_links(spec.io.verbose || spec.io.events_path);
  set_remote_shell(tree, allocation.remote_shell, context.environment);
  tree.set_fanout(starts_tasks(tree) ? std::max(policy.fanout, hosts) : policy.fanout);
}

// Hosts that are all alike, as those of a plain host list are, share one entry.
void add_hosts(LaunchPlan& plan, const Allocation& allocation, const pmi::World& world) {
  HostSet local;
  auto node = allocation.nodes.begin();
  for (std::uint32_t host = 0; host < world.host_names.size(); ++host) {
    node = std::ranges::find(node, allocation.nodes.end(), world.host_names[host], &Node::name);
    if (node->is_this_machine) local.insert(world.in_step(HostId{host}));
    LaunchPlan::Host& entry = *plan.add_hosts();
    if (node->address != node->name) entry.set_address(node->address);
    if (node->endpoint) *entry.mutable_endpoint() = *node->endpoint;
    if (node->standby) *entry.mutable_standby() = *node->standby;
    *entry.mutable_resources() = node->resources;
    entry.set_cpus(node->cpus);
    entry.set_gpus(node->gpus);
    entry.set_ssh_port(node->ssh_port);
    entry.mutable_variables()->Add(node->variables.begin(), node->variables.end());
    if (node->binding) *entry.mutable_binding() = *node->binding;
  }
  store_ranges(local, *plan.mutable_tree()->mutable_launcher_hosts());
  plan.set_first_listed_host(world.hosts_in_step().first);
  const auto is_like_first = [first = plan.hosts(0).SerializeAsString()](const auto& host) {
    return host.SerializeAsString() == first;
  };
  if (!std::ranges::all_of(plan.hosts(), is_like_first)) return;
  *plan.mutable_every_host() = plan.hosts(0);
  plan.clear_hosts();
}

// A host that states no slots counts as one.
std::uint32_t stated_slots(const Allocation& allocation) {
  std::uint64_t slots = 0;
  for (const Node& node : allocation.nodes_for_spawns()) slots += node.slots.value_or(1);
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(slots, max_ranks));
}

// This machine, if there is no other, has a slot for each CPU unless it states a count.
std::uint32_t universe_slots(const Allocation& allocation, const InvocationContext& context) {
  const std::vector<Node>& nodes = allocation.nodes_for_spawns();
  if (nodes.size() == 1 && names_this_machine(nodes.front().name, context.host_name))
    return nodes.front().slots.value_or(current_cpus().size());
  return stated_slots(allocation);
}

std::uint32_t universe_size(const proto::UniverseSize& wanted, const Allocation& allocation,
                            std::uint32_t ranks, const InvocationContext& context) {
  switch (wanted.rule()) {
    case proto::UniverseSize::SLOTS: return std::max(universe_slots(allocation, context), 1U);
    case proto::UniverseSize::STATED_SLOTS: return std::max(stated_slots(allocation), 1U);
    case proto::UniverseSize::RANKS: return ranks;
    case proto::UniverseSize::FIXED: return wanted.count();
    default: return std::max(universe_slots(allocation, context), ranks);
  }
}

}  // namespace

std::string random_world_id() { return std::to_string(std::stoul(random_hex(4), nullptr, 16) / 2); }

pmi::World make_world(const Allocation& allocation, const Placement& placement,
                      const InvocationContext& context, const proto::UniverseSize& universe) {
  return {.id = random_world_id(),
          .layout = placement.layout,
          .program_ends = placement.program_ends(),
          .universe_size = universe_size(universe, allocation, placement.layout.size(), context),
          .name_space = "ramify-" + random_hex(16),
          .host_names = placement.hosts};
}

LaunchPlan make_plan(const JobSpec& spec, const Allocation& allocation, const pmi::World& world,
                     const InvocationContext& context) {
  LaunchPlan plan;
  plan.set_job_id(world.id);
  *plan.mutable_world() = world.encode();
  if (allocation.credential) *plan.mutable_credential() = *allocation.credential;
  plan.set_input_host(number(world.layout.host_of(Rank{spec.tasks.options.input_rank()})));
  plan.set_libpmix(value_in(context.environment, pmi::pmix::libpmix_variable));
  plan.set_reports_first_exit(spec.policy.exit.after_first_exit.has_value());
  plan.set_report_containers(spec.io.verbose);
  plan.set_report_stages(spec.io.events_path.has_value());
  *plan.mutable_attributes() = encode(context.attributes);

  add_options(plan, spec, context);
  add_programs(plan, spec.tasks, context);
  add_environment(plan, environment_of(spec, allocation, context));
  replace_node_variables(plan);
  add_tree(plan, spec, allocation, world.layout.host_count(), context);
  add_hosts(plan, allocation, world);
  return plan;
}

// A restart must know that the ranks below a lost host have ended, so it needs to reach them too.
bool heals(const JobSpec& spec) {
  return spec.tasks.options.survives() || spec.policy.restart.restarts > 0;
}

std::string job_id_of(const LaunchPlan& plan) {
  const std::uint32_t queued = plan.credential().job();
  return queued != 0 ? std::to_string(queued) : plan.job_id();
}

bool needs_controllers(const JobSpec& spec, const Allocation& allocation) {
  const proto::RankOptions& options = spec.tasks.options;
  if (allocation.credential || options.cgroup_backend() == number(cgroup::Backend::none))
    return false;
  const proto::Binding& binding = options.binding();
  return binding.unit() > proto::Binding::NONE || binding.cpus_per_rank() > 0 ||
         !binding.lists().empty() || allocation.nodes.front().binding ||
         allocation.nodes.front().resources.memory() > 0;
}

const LaunchPlan::Host& host_in(const LaunchPlan& plan, HostId host) {
  if (plan.hosts().empty()) return plan.every_host();
  return plan.hosts().at(static_cast<int>(number(host) - plan.first_listed_host()));
}

std::vector<std::string> environment_of(const JobSpec& spec, const Allocation& allocation,
                                        const InvocationContext& context) {
  std::vector<std::string> environment = spec.tasks.environment.value_or(context.environment);
  for (const std::vector<std::string>* changes : {&spec.tasks.variables, &allocation.variables}) {
    for (const std::string& entry : *changes) set_variables(environment, {&entry, 1});
  }
  return environment;
}

void add_rank_variables(
    proto::RankOptions& options,
    std::initializer_list<std::pair<const char*, RankVariable::Fact>> variables) {
  for (const auto& [name, fact] : variables) {
    RankVariable& variable = *options.add_variables();
    variable.set_name(name);
    variable.set_fact(fact);
  }
}

void add_slurm_node_variables(proto::RankOptions& options, bool is_through_slurm) {
  add_rank_variables(options, {{"SLURM_CPUS_ON_NODE", RankVariable::HOST_CPUS},
                               {"SLURM_NODEID", RankVariable::HOST_NUMBER},
                               {"SLURMD_NODENAME", RankVariable::HOST_NAME}});
  if (is_through_slurm) return;
  add_rank_variables(options, {{"SLURM_GPUS_ON_NODE", RankVariable::HOST_GPUS},
                               {"SLURM_TOPOLOGY_ADDR", RankVariable::HOST_NAME}});
}

LaunchPlan::ProcessAttributes encode(const os::ProcessAttributes& attributes) {
  LaunchPlan::ProcessAttributes message;
  message.set_ignored_signals(attributes.ignored_signals);
  message.set_blocked_signals(attributes.blocked_signals);
  message.set_umask(attributes.umask.value_or(0));
  for (const rlimit& limit : attributes.limits) {
    LaunchPlan::ProcessAttributes::Limit& entry = *message.add_limits();
    entry.set_soft(limit.rlim_cur);
    entry.set_hard(limit.rlim_max);
  }
  store_ranges(attributes.cpus, *message.mutable_cpus());
  return message;
}

os::ProcessAttributes decode(const LaunchPlan::ProcessAttributes& message) {
  os::ProcessAttributes attributes{.ignored_signals = message.ignored_signals(),
                                   .blocked_signals = message.blocked_signals(),
                                   .umask = message.umask(),
                                   .cpus = load_ranges<Cpu>(message.cpus())};
  for (const auto& limit : message.limits())
    attributes.limits.push_back({limit.soft(), limit.hard()});
  return attributes;
}

void set_remote_shell(LaunchPlan::Tree& tree, const RemoteShell& shell, Environment environment) {
  tree.mutable_remote_shell()->Add(shell.command.begin(), shell.command.end());
  tree.set_falls_back_to_ssh(shell.falls_back_to_ssh);
  tree.mutable_fallback_arguments()->Add(shell.fallback_arguments.begin(),
                                         shell.fallback_arguments.end());
  tree.set_search_path(std::string(search_path_of(environment)));
  // A word that is not understood forbids it too, and the failure then names the variable.
  constexpr auto permits = std::to_array<std::string_view>({"", "yes", "on", "true", "1"});
  if (std::ranges::count(permits, lowercase(value_in(environment, bring_variable))) == 0) return;
  tree.mutable_bringing()->set_cache(value_in(environment, "RAMIFY_CACHE"));
  tree.mutable_bringing()->set_cache_limit(value_in(environment, "RAMIFY_CACHE_LIMIT"));
}

bool starts_tasks(const LaunchPlan::Tree& tree) {
  return !tree.remote_shell().empty() && starts_tasks(kind_of_shell(tree.remote_shell(0)));
}

}  // namespace ramify::spec
