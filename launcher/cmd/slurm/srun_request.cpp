#include "launcher/cmd/slurm/srun_request.h"

#include <set>

#include "base/environment.h"
#include "base/host_list.h"

namespace ramify::cmd::slurm {
namespace {

Strings hosts_in(std::string_view list) { return expand_hosts(list).value_or(Strings()); }

void prefer_explicit_sizes(JobOptions& options) {
  options.erase_inherited({"mem", "mem-per-cpu", "mem-per-gpu", "gres", "gpus", "gpus-per-node",
                           "gpus-per-task", "cpus-per-gpu", "partition", "time", "constraint",
                           "reservation", "exclusive"});
  if (options.is_explicit("ntasks")) options.erase_inherited({"ntasks-per-node"});
  if (options.is_explicit("ntasks-per-node") ||
      (options.is_explicit("nodes") && options.has("ntasks-per-node")))
    options.erase_inherited({"ntasks"});
  if (options.text("distribution") == "plane" || options.text("distribution") == "arbitrary")
    options.erase_inherited({"distribution"});
}

void start_at_relative_node(JobOptions& options, Request& request, const JobContext& context) {
  const std::string own = context.variable("RAMIFY_JOB_NODES");
  const auto nodes = hosts_in(own.empty() ? context.variable("SLURM_JOB_NODELIST") : own);
  if (options.has("nodelist") || options.has("exclude"))
    return options.refuse("relative", "it cannot be joined with --nodelist or --exclude");
  const auto first = parse_number<std::uint32_t>(*options.text("relative"));
  if (!first || *first >= nodes.size())
    return options.refuse(
        "relative", fmt::format("the job has {}, counted from 0", count_of(nodes.size(), "node")));
  const auto rest = static_cast<std::uint32_t>(nodes.size()) - *first;
  const std::uint32_t count = options.is_explicit("nodes")
                                  ? request.min_nodes()
                                  : std::min(rest, request.ranks() > 0 ? request.ranks() : rest);
  if (count > rest)
    return options.refuse("relative", fmt::format("from node {} on, the job has only {}", *first,
                                                  count_of(rest, "node")));
  request.set_required_hosts(fold_hosts(std::span(nodes).subspan(*first, count)));
  request.set_min_nodes(count);
  request.set_max_nodes(count);
}

void size_step(Component& component, const JobContext& context) {
  JobOptions& options = component.options;
  Request& request = component.request;
  const std::optional<JobSetting>& cpus = component.settings.cpus_per_task;
  const bool is_exact =
      !options.has("whole") &&
      (options.has("exact") || options.has("exclusive") || (cpus && options.is_explicit(cpus->id)));
  request.set_exclusive(!is_exact);
  request.set_no_gpus(options.has("gres") &&
                      request.gpus_per_node() + request.gpus_per_rank() == 0 &&
                      (lowercase(*options.text("gres")) == "none" || request.gres().empty()));
  const bool narrows = options.is_explicit("constraint") || options.has("exclude");
  if (options.is_inherited("nodes") && (narrows || (is_exact && request.ranks() > 0)))
    request.set_min_nodes(1);
  if (options.has("relative")) start_at_relative_node(options, request, context);
}

// Slurm's srun lets --nodes and --ntasks win, where sbatch refuses the job.
void drop_impossible_limit(JobOptions& options, Request& request) {
  const std::uint64_t room = std::uint64_t{request.max_nodes()} * request.ranks_per_node();
  if (room == 0 || request.ranks() <= room || !options.is_explicit("ntasks")) return;
  request.clear_ranks_per_node();
  if (options.has("quiet")) return;
  options.warn(fmt::format("{} is left out: it is too low for {} on {}",
                           options.spelling("ntasks-per-node"), count_of(request.ranks(), "task"),
                           count_of(request.max_nodes(), "node")));
}

}  // namespace

std::uint32_t nodes_of(const Request& request) {
  if (request.min_nodes() > 0) return request.min_nodes();
  const std::uint32_t each = request.ranks_per_node();
  const auto named = static_cast<std::uint32_t>(required_hosts_of(request).size());
  return std::max({each > 0 ? divide_up(request.ranks(), each) : 1, named, 1U});
}

std::uint32_t tasks_of(const Request& request) {
  return request.ranks() > 0 ? request.ranks()
                             : nodes_of(request) * std::max(request.ranks_per_node(), 1U);
}

void read_step_settings(Component& component, JobOwner owner, const JobContext& context) {
  JobOptions& options = component.options;
  if (options.is_explicit("exclusive") && options.is_explicit("overlap"))
    options.fail("--exclusive and --overlap exclude each other");
  if (owner != JobOwner::nobody) prefer_explicit_sizes(options);
  // Such a step shares all that its job has on its nodes.
  if (options.has("external-launcher")) {
    options.erase({"cpus-per-task", "cpus-per-gpu", "exact", "exclusive", "mem", "mem-per-cpu",
                   "mem-per-gpu", "gres", "gpus", "gpus-per-node", "gpus-per-socket",
                   "gpus-per-task", "ntasks-per-gpu", "gpu-bind", "tres-per-task", "tres-bind"});
  }
  JobSettings& settings = component.settings = read_settings(options);
  const std::string hostfile = context.variable("SLURM_HOSTFILE");
  if (!hostfile.empty() && !options.has("nodelist") && !settings.nodefile) {
    settings.nodefile = JobSetting{"nodefile", hostfile};
    if (!settings.distribution) settings.distribution = JobSetting{"distribution", "arbitrary"};
  }
  const std::string plane_size = context.variable("SLURM_DIST_PLANESIZE");
  if (options.text("distribution") == "plane" && !plane_size.empty())
    settings.distribution->text += '=' + plane_size;
  if (!settings.is_arbitrary()) return;
  options.erase_inherited({"nodes", "ntasks", "ntasks-per-node"});
  settings.tasks = options.setting("ntasks");
}

void read_step_request(Component& component, JobOwner owner, const JobContext& context) {
  JobOptions& options = component.options;
  Request& request = component.request = read_request(options, component.settings, context);
  drop_impossible_limit(options, request);
  if (owner != JobOwner::nobody) size_step(component, context);
  if (owner == JobOwner::nobody && options.has("relative"))
    options.refuse("relative", "it is for a step within a job. Use --nodelist");
  if (!component.settings.is_arbitrary()) return;

  Strings order = required_hosts_of(request);
  if (order.size() < std::max(request.ranks(), 1U))
    options.refuse("distribution",
                   "arbitrary needs a node for each task, in --nodelist or SLURM_HOSTFILE");
  if (request.ranks() > 0) order.resize(std::min<std::size_t>(order.size(), request.ranks()));
  request.set_required_hosts(fold_hosts(order));
  request.set_ranks(static_cast<std::uint32_t>(order.size()));
  request.set_min_nodes(static_cast<std::uint32_t>(std::set(order.begin(), order.end()).size()));
  request.set_max_nodes(request.min_nodes());
}

Result<Request> merge(std::span<const Component> components, bool are_disjoint) {
  if (components.size() == 1) return components.front().request;
  for (const Component& each : components) {
    if (each.request.ranks() == 0 && !are_disjoint && each.request.ranks_per_node() > 1)
      return fail("give each component of the step its own --ntasks or --nodes");
  }
  for (const JobOption option :
       std::to_array<JobOption>({"partition", "constraint", "reservation", "exclude"})) {
    std::set<std::string> values;
    for (const Component& each : components) {
      if (each.options.has(option)) values.insert(*each.options.text(option));
    }
    if (values.size() > 1)
      return fail("--{}: the components of a step share one. Choose their nodes with --nodelist",
                  option.name());
  }

  Request all;
  std::uint32_t tasks = 0;
  std::uint32_t nodes = 0;
  std::uint32_t max_on_a_node = 0;
  std::string hosts;
  for (const Component& each : components) {
    const Request before = all;
    all.MergeFrom(each.request);
    all.set_cpus_per_rank(std::max(before.cpus_per_rank(), all.cpus_per_rank()));
    all.set_gpus_per_rank(std::max(before.gpus_per_rank(), all.gpus_per_rank()));
    all.set_gpus_per_node(std::max(before.gpus_per_node(), all.gpus_per_node()));
    all.set_memory_per_node(std::max(before.memory_per_node(), all.memory_per_node()));
    tasks += tasks_of(each.request);
    nodes += nodes_of(each.request);
    max_on_a_node =
        std::max(max_on_a_node, divide_up(tasks_of(each.request), nodes_of(each.request)));
    hosts += each.request.required_hosts() + ' ';
  }
  const auto named = hosts_in(hosts);
  if (std::set(named.begin(), named.end()).size() < named.size())
    return fail("--nodelist: the components of a step cannot share a node");
  all.set_required_hosts(std::string(trim(hosts)));
  all.clear_nodes_with_fewer_gpus();
  all.set_ranks(are_disjoint ? 0 : tasks);
  all.set_ranks_per_node(are_disjoint ? max_on_a_node : 0);
  all.set_min_nodes(are_disjoint ? nodes : 0);
  all.set_max_nodes(are_disjoint ? nodes : 0);
  return all;
}

}  // namespace ramify::cmd::slurm
