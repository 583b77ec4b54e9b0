#include "launcher/spec/site_slurm_environment.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <map>

#include "base/environment.h"
#include "base/text.h"
#include "launcher/spec/node_variables.h"
#include "tree/net/crypto.h"

namespace ramify::spec {
namespace {

using EntriesByName = std::map<std::string_view, std::string_view>;

// These name the same GPUs in the same order.
// On AMD's GPUs, Ramify renumbers the lists that are read after ROCr's. So that one comes first.
constexpr std::array slurm_gpu_lists{"ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES",
                                     "ZE_AFFINITY_MASK", "GPU_DEVICE_ORDINAL", "SLURM_STEP_GPUS"};

template <class Entries>
EntriesByName index_by_name(const Entries& environment) {
  EntriesByName index;
  for (const std::string_view entry : environment) index.emplace(variable_name(entry), entry);
  return index;
}

std::string with_value_digested(std::string_view entry) {
  return fmt::format("{}={:x}", variable_name(entry), tree::net::digest(entry));
}

bool is_among(const EntriesByName& digests, std::string_view entry) {
  const auto found = digests.find(variable_name(entry));
  return found != digests.end() && found->second == with_value_digested(entry);
}

// A rank has its own place in its own step, and a nested srun would take the rest for options.
bool describes_proxy(std::string_view name) {
  constexpr std::string_view names =
      "_ PWD SHLVL SLURM_PROCID SLURM_LOCALID SLURM_NODEID SLURM_GTIDS SLURM_TASK_PID SLURM_NNODES "
      "SLURM_NTASKS SLURM_NPROCS SLURM_NTASKS_PER_NODE SLURM_TASKS_PER_NODE SLURM_STEP_ID "
      "SLURM_STEPID SLURM_STEP_NODELIST SLURM_STEP_NUM_NODES SLURM_STEP_NUM_TASKS "
      "SLURM_STEP_TASKS_PER_NODE SLURM_DISTRIBUTION SLURM_EXTERNAL_LAUNCHER SLURM_GPU_BIND "
      "SLURM_TRES_BIND SLURMD_TRES_BIND SLURM_MPI_TYPE SLURM_JOB_NAME";
  static const std::vector<std::string_view> listed = words(names);
  return std::ranges::count(listed, name) > 0 || name.starts_with("SLURM_CPU_BIND") ||
         name.starts_with("RAMIFY_");
}

EnvironmentChanges changes_between(const EntriesByName& before, const EntriesByName& after) {
  EnvironmentChanges changes;
  for (const auto& [name, entry] : after) {
    if (!before.contains(name) || before.at(name) != entry) changes.emplace_back(entry);
  }
  for (const auto& [name, entry] : before) {
    if (!after.contains(name)) changes.emplace_back(name);
  }
  return changes;
}

// Which entries of a list of the step's GPUs a rank has been given, and how long that list is.
struct GpuSelection {
  std::vector<std::size_t> positions;
  std::size_t total = 0;
};

std::optional<GpuSelection> find_gpu_selection(const proto::LaunchPlan& plan, Environment own) {
  for (const std::string_view name : slurm_gpu_lists) {
    const auto of_rank = find_variable(own, name);
    const auto of_step = find_variable(plan.environment(), name);
    if (!of_rank || !of_step) continue;
    const auto all = words(*of_step, ",");
    GpuSelection selection{.total = all.size()};
    for (const std::string_view gpu : words(*of_rank, ",")) {
      const auto found = std::ranges::find(all, gpu);
      if (found == all.end()) return std::nullopt;
      selection.positions.push_back(found - all.begin());
    }
    return selection;
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> digest_values(Environment environment) {
  std::vector<std::string> digests(environment.size());
  std::ranges::transform(environment, digests.begin(), with_value_digested);
  return digests;
}

EnvironmentChanges changes_in_task(Environment exported_digests, Environment task_environment) {
  const EntriesByName exported = index_by_name(exported_digests);
  const EntriesByName present = index_by_name(task_environment);
  EnvironmentChanges changes;
  for (const auto& [name, entry] : present) {
    // A rank needs its node's GPUs even if it inherits nothing, as with 'mpirun -genvnone'.
    if (is_gpu_list(name) || (!describes_proxy(name) && !is_among(exported, entry)))
      changes.emplace_back(entry);
  }
  for (const auto& [name, entry] : exported) {
    if (!describes_proxy(name) && !present.contains(name)) changes.emplace_back(name);
  }
  return changes;
}

void apply_task_changes(proto::LaunchPlan& plan, Environment exported_digests,
                        std::span<const EnvironmentChanges> tasks) {
  const std::vector<std::string> planned(plan.environment().begin(), plan.environment().end());
  const EntriesByName planned_by_name = index_by_name(planned);
  const EntriesByName exported = index_by_name(exported_digests);
  const auto environment_after = [&](const EnvironmentChanges& changes) {
    EntriesByName result = planned_by_name;
    for (const std::string_view change : changes) {
      const std::string_view name = variable_name(change);
      if (planned_by_name.contains(name) && !is_among(exported, planned_by_name.at(name))) continue;
      name == change ? void(result.erase(name)) : void(result[name] = change);
    }
    return result;
  };

  const EntriesByName first = environment_after(tasks.front());
  plan.clear_environment();
  for (const auto& [name, entry] : first) plan.add_environment(std::string(entry));
  if (plan.has_parent()) return;  // Spawned ranks are no tasks of Slurm's.
  for (const EnvironmentChanges& task : tasks) {
    const EnvironmentChanges own = changes_between(first, environment_after(task));
    plan.add_slurm_tasks()->mutable_changes()->Add(own.begin(), own.end());
    // A prolog that deals out the GPUs has the last word, since it runs after Slurm's binding.
    if (std::ranges::any_of(own, is_gpu_list)) {
      proto::Binding& binding = *plan.mutable_options()->mutable_binding();
      binding.clear_gpus_per_rank();
      binding.clear_uses_granted_gpus();
      binding.clear_gpu_lists();
    }
  }
}

EnvironmentChanges changes_for_rank(const proto::LaunchPlan& plan, std::size_t local_rank,
                                    Environment own) {
  if (plan.slurm_tasks().empty()) return {};
  const auto& of_task =
      plan.slurm_tasks(static_cast<int>(local_rank) % plan.slurm_tasks_size()).changes();
  EnvironmentChanges changes(of_task.begin(), of_task.end());
  const auto selection = find_gpu_selection(plan, own);
  if (!selection) return changes;
  for (const std::string_view name : slurm_gpu_lists) {
    const auto all = words(find_variable(plan.environment(), name).value_or(""), ",");
    if (all.size() != selection->total || find_variable(own, name)) continue;
    std::vector<std::string_view> chosen(selection->positions.size());
    std::ranges::transform(selection->positions, chosen.begin(),
                           [&](std::size_t i) { return all[i]; });
    changes.push_back(fmt::format("{}={}", name, fmt::join(chosen, ",")));
  }
  return changes;
}

}  // namespace ramify::spec
