// Reads what a partition gives its jobs, from its PartitionName line and from the global keys.

#include <algorithm>

#include "base/text.h"
#include "sched/config_entry.h"

namespace ramify::sched {
namespace {

using Unit = Selection::Unit;

constexpr std::uint32_t default_jobs_per_core = 4;
constexpr std::uint32_t max_slurm_count = 65'533;  // Slurm keeps many counts in 16 bits.

// Applies one word of SelectTypeParameters, in lower case. Returns false if it is not known.
bool apply_parameter(std::string_view word, Selection& selection) {
  static const std::map<std::string_view, Unit> units{
      {"cr_cpu", Unit::cpu}, {"cr_core", Unit::core}, {"cr_socket", Unit::socket}};
  static const std::map<std::string_view, bool Selection::*> flags{
      {"cr_memory", &Selection::counts_memory},
      {"cr_one_task_per_core", &Selection::one_rank_per_core},
      {"cr_lln", &Selection::least_loaded},
      {"cr_pack_nodes", &Selection::packs}};
  // Each of these is what Ramify does anyway, or concerns what it does not share out.
  static const std::set<std::string_view> harmless{"cr_core_default_dist_block",
                                                   "cr_no_dist_topo_block",
                                                   "ll_shared_gres",
                                                   "multiple_sharing_gres_pj",
                                                   "one_task_per_sharing_gres",
                                                   "other_cons_res",
                                                   "other_cons_tres"};
  constexpr std::string_view suffix = "_memory";
  const bool with_memory = word.ends_with(suffix);
  const auto unit = units.find(word.substr(0, word.size() - (with_memory ? suffix.size() : 0)));
  if (unit != units.end()) {
    if (selection.unit != Unit::node) selection.unit = unit->second;
    selection.counts_memory = with_memory;
    return true;
  }
  if (flags.contains(word)) selection.*flags.at(word) = true;
  return flags.contains(word) || harmless.contains(word);
}

void read_select_parameters(ConfigEntry& entry, Selection& selection) {
  const std::string list = entry.text("SelectTypeParameters");
  for (const std::string_view word : words(list, ", ")) {
    if (apply_parameter(lowercase(word), selection)) continue;
    const bool binds = lowercase(word) == "enforce_binding_gres";
    entry.warn(
        "SelectTypeParameters",
        fmt::format("{} is not obeyed: {}", quote(word),
                    binds ? "a job gets the lowest free cores and GPUs" : "it is not known"));
  }
}

void read_select_type(ConfigEntry& globals, Selection& selection) {
  const std::string type = lowercase(globals.text("SelectType", "cons_tres"));
  const bool wraps_cons =
      lowercase(globals.text("SelectTypeParameters")).find("other_cons") != npos;
  if (type.ends_with("linear") || (type.ends_with("cray_aries") && !wraps_cons)) {
    selection = {.unit = Unit::node, .counts_memory = false};
  } else if (!type.ends_with("cons_tres") && !type.ends_with("cons_res") && !wraps_cons) {
    globals.warn("SelectType", "it is not known, so select/cons_tres is used");
  }
}

// Turns JobDefaults=DefCpuPerGPU=4,DefMemPerGPU=8000, as scontrol prints it, into those keys.
void expand_job_defaults(ConfigEntry& entry) {
  const Setting list = entry.take("JobDefaults");
  for (const std::string_view item : words(list.value, ",")) {
    if (item == "(null)") continue;
    const std::size_t equals = item.find('=');
    entry.extend({{{std::string(item.substr(0, equals)), std::string(item.substr(equals + 1)),
                    list.place}}});
  }
}

// These keys are read alike for the cluster, and for a partition in the cluster's place.
void read_inherited_keys(ConfigEntry& entry, Partition& partition) {
  read_select_parameters(entry, partition.selection);
  expand_job_defaults(entry);
  partition.cpus_per_gpu =
      entry.number("DefCpuPerGPU", 0, max_slurm_count).value_or(partition.cpus_per_gpu);
  partition.memory_per_gpu = entry.size("DefMemPerGPU").value_or(partition.memory_per_gpu);
  const auto read_either = [&](std::string_view node_key, std::uint64_t& per_node,
                               std::string_view cpu_key, std::uint64_t& per_cpu) {
    const auto for_node = entry.size(node_key);
    const auto for_cpu = entry.size(cpu_key);
    if (!for_node && !for_cpu) return;
    per_node = for_node.value_or(0);
    per_cpu = for_cpu.value_or(0);
  };
  read_either("DefMemPerNode", partition.memory_per_node, "DefMemPerCPU", partition.memory_per_cpu);
  read_either("MaxMemPerNode", partition.max_memory_per_node, "MaxMemPerCPU",
              partition.max_memory_per_cpu);

  const std::string overtime = lowercase(entry.text("OverTimeLimit"));
  if (overtime.empty() || overtime == "none") return;
  const auto minutes = entry.number("OverTimeLimit", 0, max_slurm_count);
  partition.overtime = minutes ? TimeLimit(std::chrono::minutes(*minutes)) : std::nullopt;
}

void read_sharing(ConfigEntry& entry, Partition& partition) {
  const std::string value = lowercase(entry.text("OverSubscribe", "no"));
  const std::size_t colon = value.find(':');
  const std::string kind = value.substr(0, colon);
  const auto count =
      colon == npos ? default_jobs_per_core : parse_number<std::uint32_t>(value.substr(colon + 1));
  if ((kind == "yes" || kind == "force") && count >= 1U && count <= max_slurm_count) {
    partition.jobs_per_core = *count;
    partition.forces_sharing = kind == "force";
  } else if (value != "no" && value != "exclusive") {
    entry.error("OverSubscribe", "it must be NO, EXCLUSIVE, YES, FORCE, or such as FORCE:2");
  }

  entry.yes("ExclusiveUser");  // A cluster has one user, so there is no other to keep away.
  const std::string scope = entry.choice("Exclusive", {"no", "node", "user", "topo"});
  const bool by_topology = entry.yes("ExclusiveTopo") || scope == "topo";
  if (by_topology) {
    entry.warn(
        scope == "topo" ? "Exclusive" : "ExclusiveTopo",
        "it is not obeyed in full: a job gets whole nodes, but not whole switches or blocks");
  }
  partition.exclusive = value == "exclusive" || scope == "node" || by_topology;
  if (partition.exclusive) {
    partition.jobs_per_core = 1;
    partition.forces_sharing = false;
  }
}

void read_limits(ConfigEntry& entry, Partition& partition) {
  partition.min_nodes = std::max(entry.number("MinNodes", 0).value_or(1), 1U);
  partition.max_nodes = entry.number("MaxNodes", 0).value_or(max_hosts);
  if (partition.min_nodes > partition.max_nodes && partition.max_nodes > 0)
    entry.error("MinNodes", "it is over MaxNodes");
  partition.max_time = entry.time_limit("MaxTime");
  partition.default_time = entry.time_limit("DefaultTime");
  if (partition.max_time && partition.default_time > partition.max_time)
    entry.warn("DefaultTime", "it is over MaxTime, which is used");

  const auto max_cpus_of = [&](std::string_view key) -> std::uint32_t {
    const std::uint32_t cpus = entry.number(key, 0).value_or(0);
    if (cpus == 0 || partition.selection.unit != Unit::node) return std::min(cpus, max_slurm_count);
    entry.warn(key, "it is not obeyed: with select/linear a job gets whole nodes");
    return 0;
  };
  partition.max_cpus_per_node = max_cpus_of("MaxCPUsPerNode");
  partition.max_cpus_per_socket = max_cpus_of("MaxCPUsPerSocket");
}

}  // namespace

Partition read_cluster_partition(ConfigEntry& globals) {
  Partition cluster{.name = "all"};
  read_select_type(globals, cluster.selection);
  read_inherited_keys(globals, cluster);
  globals.take("GresTypes");  // A node may have any kind.
  // The other words of this key only tune Slurm's scheduler.
  const std::string tuning = lowercase(globals.peek("SchedulerParameters").value);
  for (const char* word : {"max_array_tasks", "pack_serial_at_end", "spec_cores_first"}) {
    if (tuning.find(word) == npos) continue;
    globals.take("SchedulerParameters");
    globals.warn("SchedulerParameters", fmt::format("it is not obeyed: Ramify has no {}", word));
  }
  cluster.max_ranks_per_node = globals.number("MaxTasksPerNode", 1, UINT16_MAX).value_or(0);
  return cluster;
}

Partition read_partition(ConfigEntry& entry, const Partition& cluster) {
  static const std::map<std::string, Partition::State> other_states{
      {"down", Partition::State::down},
      {"drain", Partition::State::drain},
      {"inactive", Partition::State::inactive}};
  Partition partition = cluster;
  partition.name = entry.text("PartitionName");
  partition.is_default = entry.yes("Default");
  partition.is_hidden = entry.yes("Hidden");
  const std::string state = entry.choice("State", {"up", "down", "drain", "inactive"});
  if (other_states.contains(state)) partition.state = other_states.at(state);
  partition.alternate = entry.text("Alternate");
  partition.needs_reservation = entry.yes("ReqResv");
  // Priority is the older key, which set both the tier and PriorityJobFactor.
  const std::uint32_t tier = entry.number("Priority", 0, UINT16_MAX).value_or(1);
  partition.priority_tier = entry.number("PriorityTier", 0, UINT16_MAX).value_or(tier);
  read_inherited_keys(entry, partition);
  if (entry.yes("LLN")) partition.selection.least_loaded = true;
  read_sharing(entry, partition);
  read_limits(entry, partition);
  return partition;
}

}  // namespace ramify::sched
