#include "launcher/spec/plan.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <unordered_map>

#include "base/environment.h"
#include "base/host_list.h"
#include "base/random.h"
#include "base/text.h"
#include "launcher/spec/node_variables.h"
#include "launcher/spec/transport_options.h"
#include "pmi/pmix/release.h"

namespace ramify::spec {
namespace {

// With these, a rank would find the launcher of an enclosing job instead of ours.
bool leads_to_enclosing_job(std::string_view name) {
  constexpr std::array names{"PMI_PORT", "PMI_ID", "PMI_SPAWNED", "OMPI_PARENT_PORT"};
  return std::ranges::find(names, name) != names.end() || name.starts_with("PMIX_SERVER_URI") ||
         name.starts_with("PMIX_DSTORE_");
}

void add_environment(proto::LaunchPlan& plan, const std::vector<std::string>& environment) {
  const auto supplied = words(find_variable(environment, defaults_variable).value_or(""), ",");
  for (const std::string& entry : environment) {
    const std::string_view name = variable_name(entry);
    if (!leads_to_enclosing_job(name) && std::ranges::count(supplied, name) == 0) {
      plan.add_environment(entry);
    }
  }
}

// Those that an option has set, rather than passed on. As a program's own, they outrank a node's.
std::vector<std::string> typed_gpu_lists(const StepSpec& request, const InvocationContext& caller) {
  std::vector<std::string> typed;
  if (!request.nodes_have_own_gpu_lists || !request.environment) return typed;
  std::ranges::copy_if(
      *request.environment, std::back_inserter(typed), [&](const std::string& entry) {
        return is_gpu_list(entry) && std::ranges::count(caller.environment, entry) == 0;
      });
  return typed;
}

void add_program(proto::LaunchPlan& plan, const ProgramRequest& request,
                 const InvocationContext& caller) {
  proto::LaunchPlan::Program& program = *plan.add_programs();

  program.mutable_command()->Add(request.command.begin(), request.command.end());
  if (request.cpus_per_rank > 0)
    program.mutable_binding()->set_cpus_per_rank(request.cpus_per_rank);
  if (request.gpus_per_rank > 0)
    program.mutable_binding()->set_gpus_per_rank(request.gpus_per_rank);
  program.set_directory(caller.directory);
  if (request.directory) {
    program.set_directory(std::filesystem::path(caller.directory) / *request.directory);
    program.add_variables("PWD=" + program.directory());
  }
  program.mutable_variables()->Add(request.variables.begin(), request.variables.end());
}

void add_rank_variables(proto::LaunchPlan& plan, const StepSpec& request, const pmi::World& world) {
  for (const auto& [name, fact] : request.rank_variables) {
    proto::LaunchPlan::RankVariable& variable = *plan.add_rank_variables();
    variable.set_name(name);
    variable.set_fact(number(fact));
  }
  if (std::ranges::count(request.rank_variables, RankVariable::Fact::host_cpus,
                         &RankVariable::fact) == 0)
    return;
  auto host = request.hosts.begin();
  for (const std::string& name : world.host_names) {
    host = std::ranges::find(host, request.hosts.end(), name, &Node::name);
    plan.add_host_cpus(host->cpus);
  }
}

void add_tree(proto::LaunchPlan& plan, const StepSpec& request, const pmi::World& world,
              const InvocationContext& caller) {
  proto::LaunchPlan::Tree& tree = *plan.mutable_tree();
  tree.set_virtual_hosts(request.hosts_are_virtual);
  tree.set_pipe_only(request.transport == StepSpec::Transport::pipe);
  tree.set_over_fabric(request.transport == StepSpec::Transport::ofi);
  if (tree.over_fabric()) {
    for (const std::string& entry : fabric_settings_of(caller)) tree.add_fabric_settings(entry);
  }
  tree.set_executable(caller.executable);
  tree.set_start_timeout_ms(request.start_timeout.count());
  tree.set_link_timeout_ms(request.link_timeout.count());
  tree.set_report_links(request.verbose || request.events_path);

  set_remote_shell(tree, request.remote_shell, caller.environment);
  const auto hosts = static_cast<std::uint32_t>(world.host_names.size());
  tree.set_fanout(starts_tasks(tree) ? std::max(request.fanout, hosts) : request.fanout);

  std::unordered_map<std::string_view, std::string_view> addresses;
  for (const Node& host : request.hosts) {
    if (!host.address.empty() && host.address != host.name) addresses[host.name] = host.address;
  }
  std::vector<std::string> in_order;
  in_order.reserve(hosts);
  for (const std::string& name : world.host_names)
    in_order.emplace_back(addresses.contains(name) ? addresses[name] : name);
  if (!addresses.empty()) tree.mutable_addresses()->Add(in_order.begin(), in_order.end());
  const std::vector<bool> is_here = find_this_machine(in_order, caller.host_name);
  HostSet own;
  for (std::uint32_t host = 0; host < hosts; ++host) {
    if (is_here[host]) own.insert(world.in_step(HostId{host}));
  }
  if (!request.hosts_are_virtual && !request.credential)
    store_ranges(own, *tree.mutable_launcher_hosts());
}

// A host that states no slots counts as one, unless it is this machine and there is no other.
std::uint32_t slots_in_universe(const StepSpec& request, const InvocationContext& caller) {
  const std::vector<Node>& hosts = request.hosts_for_spawns();
  if (hosts.size() == 1 && names_this_machine(hosts.front().name, caller.host_name))
    return hosts.front().slots.value_or(current_cpus().size());
  std::uint64_t slots = 0;
  for (const Node& host : hosts) slots += host.slots.value_or(1);
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(slots, max_ranks));
}

proto::LaunchPlan::Input encode(StepSpec::Input input) {
  switch (input) {
    case StepSpec::Input::one_rank: return proto::LaunchPlan::ONE_RANK;
    case StepSpec::Input::all_ranks: return proto::LaunchPlan::ALL_RANKS;
    case StepSpec::Input::no_rank: break;
  }
  return proto::LaunchPlan::NO_RANK;
}

}  // namespace

pmi::World make_world(const StepSpec& request, const Placement& placement,
                      const InvocationContext& caller) {
  return {.id = std::to_string(std::stoul(random_hex(4), nullptr, 16) / 2),
          .layout = placement.layout,
          .program_ends = placement.program_ends(),
          .universe_size = std::max(slots_in_universe(request, caller), placement.layout.size()),
          .name_space = "ramify-" + random_hex(16),
          .host_names = placement.hosts};
}

proto::LaunchPlan make_plan(const StepSpec& request, const pmi::World& world,
                            const InvocationContext& caller) {
  proto::LaunchPlan plan;
  plan.set_job_id(world.id);
  *plan.mutable_world() = world.encode();
  if (request.credential) *plan.mutable_credential() = *request.credential;

  plan.set_input(encode(request.input));
  plan.set_input_rank(number(request.input_rank));
  plan.set_input_host(number(world.layout.host_of(request.input_rank)));
  plan.set_searches_directory(request.searches_directory);
  plan.set_withholds_pmi(request.withholds_pmi);
  plan.set_pmix_data(number(request.pmix_data.value_or(pmi::ModexPolicy::by_size)));
  if (const auto path = find_variable(caller.environment, pmi::pmix::libpmix_variable))
    plan.set_libpmix(std::string(*path));
  plan.set_tolerates_exits(request.exit_policy.worst_status_counts);
  plan.set_reports_first_exit(request.exit_policy.after_first_exit.has_value());
  *plan.mutable_binding() = request.binding;
  plan.set_container(number(request.cgroup));
  plan.set_memory_limit(request.memory_limit);
  plan.set_report_containers(request.verbose);
  plan.set_report_stages(request.events_path.has_value());

  const std::vector<std::string> overriding = typed_gpu_lists(request, caller);
  for (ProgramRequest program : request.programs) {
    program.variables.insert(program.variables.begin(), overriding.begin(), overriding.end());
    add_program(plan, program, caller);
  }
  add_environment(plan, request.environment ? *request.environment : caller.environment);
  add_rank_variables(plan, request, world);
  *plan.mutable_attributes() = encode(caller.attributes);
  add_tree(plan, request, world, caller);
  return plan;
}

proto::LaunchPlan::ProcessAttributes encode(const os::ProcessAttributes& attributes) {
  proto::LaunchPlan::ProcessAttributes message;
  message.set_ignored_signals(attributes.ignored_signals);
  message.set_blocked_signals(attributes.blocked_signals);
  message.set_umask(attributes.umask.value_or(0));
  for (const rlimit& limit : attributes.limits) {
    proto::LaunchPlan::ProcessAttributes::Limit& entry = *message.add_limits();
    entry.set_soft(limit.rlim_cur);
    entry.set_hard(limit.rlim_max);
  }
  store_ranges(attributes.cpus, *message.mutable_cpus());
  return message;
}

os::ProcessAttributes decode(const proto::LaunchPlan::ProcessAttributes& message) {
  os::ProcessAttributes attributes{.ignored_signals = message.ignored_signals(),
                                   .blocked_signals = message.blocked_signals(),
                                   .umask = message.umask(),
                                   .cpus = load_ranges<Cpu>(message.cpus())};
  for (const auto& limit : message.limits())
    attributes.limits.push_back({limit.soft(), limit.hard()});
  return attributes;
}

void set_remote_shell(proto::LaunchPlan::Tree& tree, const RemoteShell& shell,
                      const std::vector<std::string>& environment) {
  tree.mutable_remote_shell()->Add(shell.command.begin(), shell.command.end());
  tree.set_falls_back_to_ssh(shell.falls_back_to_ssh);
  tree.set_search_path(std::string(search_path_of(environment)));
}

bool starts_tasks(const proto::LaunchPlan::Tree& tree) {
  return !tree.remote_shell().empty() && starts_tasks(kind_of_shell(tree.remote_shell(0)));
}

}  // namespace ramify::spec
