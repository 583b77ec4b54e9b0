#include "sched/node_requirement.h"

#include <algorithm>

#include "base/layout.h"
#include "base/size.h"
#include "base/text.h"

namespace ramify::sched {

NodeRequirement::NodeRequirement(Request request) : wanted_(std::move(request)) {
  wanted_.set_cpus_per_rank(std::max(wanted_.cpus_per_rank(), 1U));
  if (wanted_.ranks() == 0) {
    min_ranks_ = std::max(wanted_.ranks_per_node(), 1U);
    wanted_.set_ranks_per_node(min_ranks_);
  }
  if (wanted_.ranks_per_node() == 0) wanted_.set_ranks_per_node(max_ranks_per_host);
  if (wanted_.ranks_per_socket() == 0) wanted_.set_ranks_per_socket(max_ranks_per_host);
  if (wanted_.ranks_per_core() == 0) wanted_.set_ranks_per_core(max_ranks_per_host);
  if (wanted_.threads_per_core() == 0) wanted_.set_threads_per_core(max_ranks_per_host);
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

  Request& wanted = made.wanted_;
  if (wanted.gpus_per_node() == 0 && wanted.gpus_per_rank() == 0) wanted.clear_memory_per_gpu();
  if (!states_memory && wanted.memory_per_gpu() == 0 && !wanted.all_memory()) {
    wanted.set_memory_per_node(partition.memory_per_node);
    if (partition.memory_per_node == 0) wanted.set_memory_per_cpu(partition.memory_per_cpu);
  }
  wanted.set_exclusive(wanted.exclusive() || partition.exclusive || overcommit);
  return made;
}

std::vector<NodeRequirement::Condition> NodeRequirement::conditions() const {
  const std::uint64_t ranks = min_ranks_;
  const auto cpus = std::max<std::uint64_t>(ranks * wanted_.cpus_per_rank(), wanted_.min_cpus());
  const auto gpus =
      std::max<std::uint64_t>(ranks * wanted_.gpus_per_rank(), wanted_.gpus_per_node());
  std::vector<Condition> all;
  const auto add = [&](std::string_view what, std::function<bool(const Node&)> holds) {
    all.push_back({fmt::format("with {}", what), std::move(holds)});
  };
  add(count_of(cpus, "CPU"),
      [this, cpus](const Node& node) { return overcommit_ || node.cpus() >= cpus; });
  add("the sockets and cores asked for", [this](const Node& node) {
    return node.sockets >= wanted_.min_sockets() &&
           node.total.cores / node.sockets >= wanted_.min_cores_per_socket();
  });
  for (const auto& gres : wanted_.gres()) {
    add(fmt::format("{}:{}", gres.name(), gres.amount()),
        [&gres](const Node& node) { return node.has_gres(gres.name(), gres.amount()); });
  }
  add("cores enough, at so few threads or ranks for each", [this, ranks](const Node& node) {
    return overcommit_ ||
           std::min(ranks_in(node, node.total.cores),
                    std::uint64_t{node.sockets} * wanted_.ranks_per_socket()) >= ranks;
  });
  add(count_of(gpus, "GPU"), [gpus](const Node& node) { return node.total.gpus >= gpus; });
  add("GPUs of the type " + quote(wanted_.gpu_type()), [this](const Node& node) {
    return wanted_.gpu_type().empty() || node.gpu_type == wanted_.gpu_type();
  });
  add(fmt::format("{} of memory{}{}",
                  format_size(wanted_.memory_per_node() + wanted_.memory_per_cpu() +
                              wanted_.memory_per_gpu()),
                  wanted_.memory_per_cpu() > 0 ? " for each CPU" : "",
                  wanted_.memory_per_gpu() > 0 ? " for each GPU" : ""),
      [this](const Node& node) { return capacity(node, node.total) > 0; });
  return all;
}

std::uint32_t NodeRequirement::capacity(const Node& node, Resources free) const {
  if (wanted_.exclusive() && free.cores < node.total.cores) return 0;
  if (wanted_.all_memory() && free.memory < node.total.memory) return 0;
  if (free.memory < wanted_.memory_per_node()) return 0;

  // A CPU is a hardware thread, but only whole cores are given, and charged with their memory.
  const std::uint64_t memory = std::min(free.memory, max_memory_);
  std::uint64_t cores = free.cores;
  std::uint64_t gpus = free.gpus;
  if (const auto each = wanted_.memory_per_cpu())
    cores = std::min(cores, memory / each / node.threads);
  if (const auto each = wanted_.memory_per_gpu()) gpus = std::min(gpus, memory / each);
  if (cores * node.threads < wanted_.min_cpus() || gpus < wanted_.gpus_per_node()) return 0;

  const std::uint32_t per_socket = wanted_.ranks_per_socket();
  std::uint64_t ranks = ranks_in(node, cores);
  if (limits_sockets(node)) {  // Ranks of two sockets cannot share a core.
    const std::uint32_t group = cores_for(node, per_socket);
    ranks = cores / group * per_socket + ranks_in(node, cores % group);
  }
  ranks = std::min(ranks, std::uint64_t{node.sockets} * per_socket);
  if (overcommit_ && cores > 0) ranks = max_ranks_per_host;
  if (const auto each = wanted_.gpus_per_rank()) ranks = std::min(ranks, gpus / each);
  return within_bounds(ranks);
}

Resources NodeRequirement::cost(const Node& node, std::uint32_t ranks) const {
  Resources given = node.total;
  if (!wanted_.exclusive()) {
    const std::uint32_t group = limits_sockets(node) ? wanted_.ranks_per_socket() : ranks;
    given.cores = std::max(ranks / group * cores_for(node, group) + cores_for(node, ranks % group),
                           divide_up(wanted_.min_cpus(), node.threads));
    given.gpus = std::max(wanted_.gpus_per_node(), ranks * wanted_.gpus_per_rank());
  }
  if (wanted_.all_memory() && node.total.memory != unlimited_memory) return given;

  // An exclusive job is charged for every CPU or GPU, but for no more memory than there is.
  const std::uint64_t each = wanted_.memory_per_cpu() + wanted_.memory_per_gpu();
  const std::uint64_t units =
      wanted_.memory_per_gpu() > 0 ? given.gpus : std::uint64_t{given.cores} * node.threads;
  const std::uint64_t limit = std::min(node.total.memory, max_memory_);
  given.memory = wanted_.memory_per_node() + (each > limit / units ? limit : each * units);
  return given;
}

// A limit that no socket has the cores to exceed restricts nothing. For a step, the node is its
// job's share, whose sockets may be uneven, so the free cores count too.
bool NodeRequirement::limits_sockets(const Node& node, const SocketCores& free_cores) const {
  if (wanted_.ranks_per_socket() >= max_ranks_per_host || node.sockets == 1 || overcommit_)
    return false;
  std::uint32_t largest = node.total.cores / node.sockets;
  for (const std::uint32_t cores : free_cores) largest = std::max(largest, cores);
  return ranks_in(node, largest) > wanted_.ranks_per_socket();
}

// The ranks go in groups of --ntasks-per-socket, a group to a socket. The last may be smaller.
std::uint32_t NodeRequirement::capacity(const Node& node, Resources free,
                                        const SocketCores& free_cores) const {
  const std::uint64_t by_count = capacity(node, free);
  if (!limits_sockets(node, free_cores)) return within_bounds(by_count);
  std::uint64_t in_full_groups = 0;
  std::uint64_t in_last_group = 0;
  for (const std::uint32_t cores : free_cores) {
    const std::uint64_t ranks = ranks_in(node, cores);
    if (ranks >= wanted_.ranks_per_socket()) {
      in_full_groups += wanted_.ranks_per_socket();
    } else {
      in_last_group = std::max(in_last_group, ranks);
    }
  }
  return within_bounds(std::min(by_count, in_full_groups + in_last_group));
}

SocketCores NodeRequirement::choose_sockets(const Node& node, std::uint32_t ranks,
                                            SocketCores free_cores) const {
  SocketCores chosen(free_cores.size());
  std::uint32_t missing = cost(node, ranks).cores;
  const auto take = [&](std::size_t socket, std::uint32_t cores) {
    chosen[socket] += cores;
    free_cores[socket] -= cores;
    missing -= cores;
  };
  for (std::uint32_t left = limits_sockets(node, free_cores) ? ranks : 0; left > 0;) {
    const std::uint32_t group = std::min(left, wanted_.ranks_per_socket());
    std::size_t socket = 0;
    while (socket < chosen.size() &&
           (chosen[socket] > 0 || ranks_in(node, free_cores[socket]) < group))
      ++socket;
    if (socket < chosen.size()) take(socket, std::min(missing, cores_for(node, group)));
    left -= group;
  }
  for (std::size_t socket = 0; socket < chosen.size(); ++socket)
    take(socket, std::min(missing, free_cores[socket]));
  return chosen;
}

std::uint32_t NodeRequirement::cores_for(const Node& node, std::uint32_t ranks) const {
  const std::uint32_t threads = std::min(node.threads, wanted_.threads_per_core());
  return std::max(divide_up(ranks * wanted_.cpus_per_rank(), threads),
                  divide_up(ranks, wanted_.ranks_per_core()));
}

std::uint64_t NodeRequirement::ranks_in(const Node& node, std::uint64_t cores) const {
  const std::uint32_t threads = std::min(node.threads, wanted_.threads_per_core());
  return std::min(cores * threads / wanted_.cpus_per_rank(), cores * wanted_.ranks_per_core());
}

std::uint32_t NodeRequirement::within_bounds(std::uint64_t ranks) const {
  if (ranks < min_ranks_) return 0;
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(ranks, wanted_.ranks_per_node()));
}

}  // namespace ramify::sched
