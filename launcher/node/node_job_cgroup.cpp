// The part of NodeJob that contains the job: its cgroups, its processes and its memory limit.

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/file.h"
#include "launcher/node/extern_step.h"
#include "launcher/node/node_job.h"

namespace ramify::node {

using cgroup::Process;
using cgroup::ProcessTable;

bool NodeJob::contain(std::optional<cgroup::SpareCgroup> spare) {
  bool has_taken_spare = false;
  if (context_.node_cgroup) {
    cgroup_ = context_.node_cgroup->child(fmt::format("{}{}", cgroup::job_prefix, start_.job()));
    has_taken_spare = spare && start_.resources().memory() == 0 && spare->rename_to(*cgroup_);
    if (!has_taken_spare)
      cgroup_->create() ? cgroup_->enable_controllers_for_children() : cgroup_.reset();
  }
  if (cgroup_) cgroup_->limit_cpus(context_.resource_map.cpus(start_.resources()));
  const auto find_processes = [this] { return processes(); };
  const auto on_sample = [this](const auto&, auto excess) { on_memory_sample(excess); };
  // One sample over the limit is tolerated, so that an agent can fail its own step first.
  memory_limit_.emplace(context_.loop, cgroup_, start_.resources().memory(),
                        cgroup::MemoryLimit::Sampling{Duration(250), 1, find_processes, on_sample});
  return has_taken_spare;
}

// A job whose script was its last step is over, and has no more use for its cgroup.
bool NodeJob::leave_cgroup_to(Keeper& keeper, const NodeStep& step) {
  if (step.name != "batch" || !keepers_.empty() || start_.resources().memory() > 0 ||
      !keeper.takes_another_step())
    return false;
  keeper.spare_cgroup = cgroup::SpareCgroup::keep_parent_of(*cgroup_of(keeper.pid(), step),
                                                            fmt::format("idle.{}", keeper.pid()));
  if (keeper.spare_cgroup) cgroup_.reset();
  return !cgroup_;
}

// The name has the keeper's pid because a step that spawns may have several agents on a node.
std::optional<cgroup::Cgroup> NodeJob::cgroup_of(pid_t keeper, const NodeStep& step) const {
  if (!cgroup_) return std::nullopt;
  return cgroup_->child(fmt::format("step_{}.{}", step.name, keeper));
}

std::vector<Process> NodeJob::processes_of(pid_t keeper, const NodeStep& step) const {
  const auto step_cgroup = cgroup_of(keeper, step);
  if (step.adopted) return find_adopted({{*step.adopted}}, step_cgroup);
  if (step_cgroup) return step_cgroup->processes();
  std::vector<Process> processes = ProcessTable().descendants_of(keeper);
  // The keeper's only child is the agent, which is not the user's.
  if (step.has_agent()) std::erase_if(processes, [&](auto& each) { return each.parent == keeper; });
  return processes;
}

std::vector<Process> NodeJob::processes() const {
  std::vector<Process> all;
  for (const auto& [keeper, step] : steps())
    std::ranges::move(processes_of(keeper, step), std::back_inserter(all));
  return all;
}

void NodeJob::on_memory_sample(std::optional<cgroup::OutOfMemory> excess) {
  if (excess) {
    std::pair<std::uint64_t, std::string> largest;
    for (const auto& [keeper, step] : steps()) {
      std::uint64_t bytes = 0;
      for (const Process& each : processes_of(keeper, step))
        bytes += ProcessTable().own_bytes(each);
      largest = std::max(largest, {bytes, step.name});
    }
    state_.on_out_of_memory(largest.second, *excess, Clock::now());
  }
  check_oom_kills();
  update();
}

void NodeJob::check_oom_kills() {
  if (!cgroup_ || start_.resources().memory() == 0) return;
  for (const auto& [keeper, step] : steps()) {
    if (const auto oom = cgroup_of(keeper, step)->oom_kill())
      state_.on_oom_kill(keeper, *oom, start_.resources().memory(), Clock::now());
  }
}

// With many steps, it is quicker to see first whether the kernel has killed anything on this host.
void NodeJob::check_new_oom_kills() {
  constexpr std::size_t few_steps = 16;
  if (steps().size() > few_steps && start_.resources().memory() > 0) {
    const std::string counts = read_file("/proc/vmstat").value_or("");
    const std::size_t at = std::min(counts.find("oom_kill "), counts.size());
    const std::string line = counts.substr(at, counts.find('\n', at) - at);
    if (std::exchange(oom_count_, line) == line && !line.empty()) return;
  }
  check_oom_kills();
}

}  // namespace ramify::node
