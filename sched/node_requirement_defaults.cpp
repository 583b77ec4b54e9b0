// The part of NodeRequirement that applies a partition's defaults and limits to a request.

#include <algorithm>

#include "base/layout.h"
#include "base/size.h"
#include "base/text.h"
#include "sched/node_requirement.h"

namespace ramify::sched {

void apply_default_memory(Request& request, const Partition& partition) {
  const bool has_gpus = request.gpus_per_node() > 0 || request.gpus_per_rank() > 0;
  if (!has_gpus) request.clear_memory_per_gpu();
  if (request.memory_per_node() > 0 || request.memory_per_cpu() > 0 ||
      request.memory_per_gpu() > 0 || request.all_memory())
    return;
  if (has_gpus && partition.memory_per_gpu > 0) {
    request.set_memory_per_gpu(partition.memory_per_gpu);
  } else if (partition.memory_per_node > 0) {
    request.set_memory_per_node(partition.memory_per_node);
  } else {
    request.set_memory_per_cpu(partition.memory_per_cpu);
  }
}

Result<NodeRequirement> NodeRequirement::make(const Request& request, const Partition& partition,
                                              bool overcommit) {
  NodeRequirement made(request);
  made.overcommit_ = overcommit;
  if (partition.max_memory_per_node > 0) made.max_memory_ = partition.max_memory_per_node;
  if (partition.max_memory_per_node > 0 && request.memory_per_node() > made.max_memory_) {
    return fail("--mem {} is over the limit of partition {}, which is {}",
                format_size(request.memory_per_node()), partition.name,
                format_size(made.max_memory_));
  }
  if (request.memory_per_node() > 0 && request.memory_per_cpu() > 0)
    return fail("--mem and --mem-per-cpu exclude each other");
  const bool states_memory = request.memory_per_node() > 0 || request.memory_per_cpu() > 0;
  if (states_memory && request.memory_per_gpu() > 0)
    return fail("--mem-per-gpu excludes --mem and --mem-per-cpu");
  if (request.ranks_per_node() > max_ranks_per_host)
    return fail("a node takes at most {} ranks", max_ranks_per_host);

  made.selection_ = partition.selection;
  made.max_cpus_per_node_ = partition.max_cpus_per_node;
  made.max_cpus_per_socket_ = partition.max_cpus_per_socket;
  if ((partition.forces_sharing || request.shares()) && !request.exclusive())
    made.jobs_per_core_ = partition.jobs_per_core;
  Request& wanted = made.wanted_;
  if (const std::uint32_t most = partition.max_ranks_per_node; most > 0) {
    if (made.min_ranks_ > most)
      return fail("MaxTasksPerNode allows a node at most {}", count_of(most, "rank"));
    wanted.set_ranks_per_node(std::min(wanted.ranks_per_node(), most));
  }
  if (partition.selection.one_rank_per_core && request.ranks_per_core() == 0)
    wanted.set_ranks_per_core(1);
  if (const auto each = partition.cpus_per_gpu; request.cpus_per_rank() + request.min_cpus() == 0) {
    wanted.set_min_cpus(each * wanted.gpus_per_node());
    wanted.set_cpus_per_rank(std::max(each * wanted.gpus_per_rank(), 1U));
  }
  apply_default_memory(wanted, partition);
  if (partition.max_memory_per_cpu > 0) made.add_cpus_for_memory(partition.max_memory_per_cpu);
  // Where memory is not counted, Slurm compares only a job's memory for each node with the node's.
  if (!partition.selection.counts_memory) wanted.clear_memory_per_cpu();
  wanted.set_exclusive(wanted.exclusive() || partition.exclusive || overcommit ||
                       partition.selection.unit == Selection::Unit::node);
  return made;
}

// As in Slurm, a job that wants more memory than its CPUs may have gets more CPUs.
void NodeRequirement::add_cpus_for_memory(std::uint64_t max_per_cpu) {
  const auto parts = [](std::uint64_t amount, std::uint64_t size) {
    return amount / size + (amount % size > 0 ? 1 : 0);
  };
  const auto bounded = [](std::uint64_t cpus) {  // No node has so many.
    return static_cast<std::uint32_t>(std::min<std::uint64_t>(cpus, UINT16_MAX + 1));
  };
  if (const std::uint64_t each = wanted_.memory_per_cpu(); each > max_per_cpu) {
    const std::uint64_t factor = bounded(parts(each, max_per_cpu));
    wanted_.set_cpus_per_rank(bounded(factor * wanted_.cpus_per_rank()));
    wanted_.set_min_cpus(bounded(factor * wanted_.min_cpus()));
    wanted_.set_memory_per_cpu(std::min(parts(each, factor * mebibyte) * mebibyte, max_per_cpu));
  }
  const std::uint64_t per_gpu = bounded(parts(wanted_.memory_per_gpu(), max_per_cpu));
  wanted_.set_min_cpus(std::max({wanted_.min_cpus(), bounded(per_gpu * wanted_.gpus_per_node()),
                                 bounded(parts(wanted_.memory_per_node(), max_per_cpu))}));
  wanted_.set_cpus_per_rank(
      std::max(wanted_.cpus_per_rank(), bounded(per_gpu * wanted_.gpus_per_rank())));
}

}  // namespace ramify::sched
