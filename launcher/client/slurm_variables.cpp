#include "launcher/client/slurm_variables.h"

#include "base/environment.h"
#include "base/text.h"
#include "launcher/spec/slurm.h"

namespace ramify::client {
namespace {

// `job` is one component, or a job that has none.
std::vector<std::string> describe_component(const proto::Job& job) {
  Counts cpus;
  for (const proto::NodeAllocation& node : job.nodes()) cpus.push_back(cpus_of(node));
  std::vector<std::string> variables;
  const auto set = [&](std::string_view names, const auto& value) {
    for (const std::string_view name : words(names))
      variables.push_back(fmt::format("SLURM_{}={}", name, value));
  };
  set("JOB_ID JOBID", job.id());
  set("JOB_NAME", job.name());
  set("JOB_PARTITION", job.partition());
  set("JOB_NODELIST NODELIST", hosts_of(job.nodes()));
  set("JOB_NUM_NODES NNODES", job.nodes_size());
  set("JOB_CPUS_PER_NODE", spec::fold_counts(cpus));
  set("TASKS_PER_NODE", spec::fold_counts(slots_of(job)));
  if (job.request().ranks() > 0 || job.request().ranks_per_node() > 0)
    set("NTASKS NPROCS", total_of(slots_of(job)));
  if (job.has_task()) {
    set("ARRAY_JOB_ID", job.task().first_job());
    set("ARRAY_TASK_ID", job.task().index());
  }
  return variables;
}

}  // namespace

Counts slots_of(const proto::Job& job) {
  Counts slots;
  for (const proto::Job& component : components_of(job)) {
    const sched::Request& request = component.request();
    const bool counts_ranks = request.ranks() > 0 || request.ranks_per_node() > 0;
    const std::uint32_t each = std::max(request.cpus_per_rank(), 1U);
    for (const proto::NodeAllocation& node : component.nodes())
      slots.push_back(counts_ranks ? node.ranks() : std::max(cpus_of(node) / each, 1U));
  }
  return slots;
}

std::vector<std::string> slurm_variables_of(const proto::Job& job) {
  const std::vector<proto::Job> components = components_of(job);
  std::vector<std::string> variables = describe_component(components.front());
  variables.push_back(fmt::format("SLURM_CLUSTER_NAME={}", spec::ramify_cluster_name));
  // Slurm lets a job without a limit run for a year.
  constexpr std::int64_t year_ms = 365LL * 24 * 60 * 60 * 1000;
  if (job.started() != 0) {
    variables.push_back(fmt::format("SLURM_JOB_START_TIME={}", job.started() / 1000));
    variables.push_back(
        fmt::format("SLURM_JOB_END_TIME={}",
                    (job.deadline() == 0 ? job.started() + year_ms : job.deadline()) / 1000));
  }
  if (restart_count(job) > 0)
    variables.push_back(fmt::format("SLURM_RESTART_COUNT={}", restart_count(job)));
  if (components.size() == 1) return variables;
  variables.push_back(fmt::format("SLURM_HET_SIZE={}", components.size()));
  variables.push_back(fmt::format("SLURM_PACK_SIZE={}", components.size()));
  for (std::size_t i = 0; i < components.size(); ++i)
    set_variables(variables, for_component(describe_component(components[i]), i));
  return variables;
}

std::vector<std::string> for_component(std::span<const std::string> variables, std::size_t offset) {
  std::vector<std::string> renamed;
  for (const std::string& entry : variables) {
    for (const std::string_view suffix : {spec::het_group_suffix, std::string_view("_PACK_GROUP_")})
      renamed.emplace_back(entry).insert(entry.find('='), fmt::format("{}{}", suffix, offset));
  }
  return renamed;
}

std::vector<std::string> slurm_variables_of_script(const proto::Job& job) {
  const proto::NodeAllocation& first = job.nodes(0);
  std::vector<std::string> variables = slurm_variables_of(job);
  variables.insert(
      variables.end(),
      {"SLURM_PROCID=0", "SLURM_LOCALID=0", "SLURM_NODEID=0", "SLURM_GTIDS=0", "ENVIRONMENT=BATCH",
       "SLURM_PRIO_PROCESS=0", "SLURM_TOPOLOGY_ADDR=" + first.name(),
       "SLURM_TOPOLOGY_ADDR_PATTERN=node", "SLURMD_NODENAME=" + first.name(),
       "HOSTNAME=" + first.name(), fmt::format("SLURM_CPUS_ON_NODE={}", cpus_of(first))});
  if (const auto gpus = load_ranges<GpuIndex>(first.resources().gpus()); !gpus.empty()) {
    std::vector<std::uint32_t> ids;
    for (const GpuIndex gpu : gpus.members()) ids.push_back(number(gpu));
    variables.insert(variables.end(), {"SLURM_JOB_GPUS=" + join(ids, ","),
                                       fmt::format("SLURM_GPUS_ON_NODE={}", gpus.size())});
  }
  return variables;
}

}  // namespace ramify::client
