#include "sched/node_requirement.h"

#include <algorithm>
#include <bit>

#include "base/layout.h"
#include "base/size.h"
#include "base/text.h"

namespace ramify::sched {
namespace {

// Reserved cores may leave sockets uneven. A whole socket is then taken to be of the mean size.
std::uint32_t socket_size(const Node& node) {
  return std::max(node.total.cores / node.sockets, 1U);
}

GpuMask lowest_gpus(GpuMask among, std::uint64_t count) {
  GpuMask rest = among;
  for (; rest != 0 && count > 0; --count) rest &= rest - 1;
  return among & ~rest;
}

}  // namespace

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

std::vector<NodeRequirement::Condition> NodeRequirement::conditions() const {
  const std::uint64_t ranks = min_ranks_;
  const auto cpus = std::max<std::uint64_t>(ranks * wanted_.cpus_per_rank(), wanted_.min_cpus());
  const auto gpus =
      std::max<std::uint64_t>(ranks * wanted_.gpus_per_rank(), wanted_.gpus_per_node());
  std::vector<Condition> all;
  // Each condition is tried on every node, so one that the request does not state is left out.
  const auto add = [&](bool is_stated, std::string_view what,
                       std::function<bool(const Node&)> holds) {
    if (is_stated) all.push_back({fmt::format("with {}", what), std::move(holds)});
  };
  add(cpus > 1 && !overcommit_, count_of(cpus, "CPU"),
      [cpus](const Node& node) { return std::uint64_t{node.total.cores} * node.threads >= cpus; });
  add(limits_cpus(), "its CPUs within MaxCPUsPerNode and MaxCPUsPerSocket",
      [this, cpus](const Node& node) {
        const std::uint64_t cores = cores_left(node, 0, 1);
        if (wanted_.exclusive()) return cores == node.total.cores;
        return cores * node.threads >= cpus &&
               (max_cpus_per_node_ == 0 || cpus <= max_cpus_per_node_);
      });
  add(wanted_.min_sockets() > 0 || wanted_.min_cores_per_socket() > 0,
      "the sockets and cores asked for", [this](const Node& node) {
        return node.sockets >= wanted_.min_sockets() &&
               node.cores() / node.sockets >= wanted_.min_cores_per_socket();
      });
  for (const auto& gres : wanted_.gres()) {
    add(true, fmt::format("{}:{}", gres.name(), gres.amount()),
        [&gres](const Node& node) { return node.has_gres(gres.name(), gres.amount()); });
  }
  add(!overcommit_, "cores enough, at so few threads or ranks for each",
      [this, ranks](const Node& node) {
        return std::min(ranks_in(node, node.total.cores),
                        std::uint64_t{node.sockets} * wanted_.ranks_per_socket()) >= ranks;
      });
  add(gpus > 0, count_of(gpus, "GPU"),
      [gpus](const Node& node) { return node.total.gpus >= gpus; });
  add(!wanted_.gpu_type().empty(), fmt::format("GPUs of the type {}", quote(wanted_.gpu_type())),
      [this, gpus](const Node& node) {
        return node.count_gpus(node.total, wanted_.gpu_type()) >= gpus;
      });
  add(!wanted_.typed_gpus().empty(), "that many GPUs of each type",
      [this](const Node& node) { return has_typed_gpus(node, node.total); });
  add(true,
      fmt::format("{} of memory{}{}",
                  format_size(wanted_.memory_per_node() + wanted_.memory_per_cpu() +
                              wanted_.memory_per_gpu()),
                  wanted_.memory_per_cpu() > 0 ? " for each CPU" : "",
                  wanted_.memory_per_gpu() > 0 ? " for each GPU" : ""),
      [this](const Node& node) { return capacity(node, node.total) > 0; });
  return all;
}

std::uint32_t NodeRequirement::cores_left(const Node& node, std::uint32_t used,
                                          std::uint32_t jobs_per_core) const {
  std::uint32_t cores = node.total.cores;
  if (max_cpus_per_node_ > 0) cores = std::min(cores, divide_up(max_cpus_per_node_, node.threads));
  if (max_cpus_per_socket_ > 0)
    cores = std::min(cores, divide_up(max_cpus_per_socket_, node.threads) * node.sockets);
  const std::uint32_t all = cores * jobs_per_core;
  return std::min(cores, all - std::min(all, used));
}

bool NodeRequirement::has_typed_gpus(const Node& node, const Resources& free) const {
  return std::ranges::all_of(wanted_.typed_gpus(), [&](const Request::Gres& some) {
    return node.count_gpus(free, some.name()) >= some.amount();
  });
}

std::uint32_t NodeRequirement::capacity_by_count(const Node& node, const Resources& free,
                                                 std::uint32_t max_cores) const {
  if (shares() ? free.cores < node.total.cores : free.shared) return 0;
  std::uint64_t cores = std::min(free.cores, max_cores);
  if (limits_cpus()) cores = std::min<std::uint64_t>(cores, cores_left(node, 0, 1));
  if (wanted_.exclusive() && (cores < node.total.cores || free.gpus < node.total.gpus)) return 0;
  const std::uint64_t free_memory = selection_.counts_memory ? free.memory : node.total.memory;
  if (wanted_.all_memory() && free_memory < node.total.memory) return 0;
  if (free_memory < wanted_.memory_per_node()) return 0;
  if (!wanted_.typed_gpus().empty() && !has_typed_gpus(node, free)) return 0;

  // A CPU is a hardware thread, but only whole cores are given, and charged with their memory.
  const std::uint64_t memory = std::min(free_memory, max_memory_);
  std::uint64_t gpus = node.count_gpus(free, wanted_.gpu_type());
  if (const auto each = wanted_.memory_per_cpu())
    cores = std::min(cores, memory / each / node.threads);
  if (const auto each = wanted_.memory_per_gpu()) gpus = std::min(gpus, memory / each);
  cores = round_down(node, cores);
  if (cores * node.threads < wanted_.min_cpus() || gpus < wanted_.gpus_per_node()) return 0;

  const std::uint32_t per_socket = wanted_.ranks_per_socket();
  std::uint64_t ranks = ranks_in(node, cores);
  if (has_ranks_per_socket() && limits_ranks(node)) {  // Ranks of two sockets cannot share a core.
    const std::uint32_t group = cores_for(node, per_socket);
    ranks = cores / group * per_socket + ranks_in(node, cores % group);
  }
  ranks = std::min(ranks, std::uint64_t{node.sockets} * per_socket);
  if (max_cpus_per_node_ > 0)
    ranks = std::min<std::uint64_t>(ranks, max_cpus_per_node_ / wanted_.cpus_per_rank());
  if (overcommit_ && cores > 0) ranks = max_ranks_per_host;
  if (const auto each = wanted_.gpus_per_rank()) ranks = std::min(ranks, gpus / each);
  return within_bounds(ranks);
}

std::uint32_t NodeRequirement::gpus_for(std::uint32_t ranks, std::size_t later_nodes) const {
  const bool gets_fewer =
      later_nodes < wanted_.nodes_with_fewer_gpus() && wanted_.gpus_per_node() > 1;
  return std::max(wanted_.gpus_per_node() - (gets_fewer ? 1 : 0), ranks * wanted_.gpus_per_rank());
}

std::uint32_t NodeRequirement::usable_cpus(const Node& node, std::uint32_t ranks,
                                           std::uint32_t cores) const {
  const std::uint32_t needed = std::max(ranks * wanted_.cpus_per_rank(), wanted_.min_cpus());
  const bool is_exact = selection_.unit == Selection::Unit::cpu && !wanted_.exclusive() &&
                        cores == divide_up(needed, node.threads) &&
                        wanted_.ranks_per_core() >= node.threads &&
                        wanted_.threads_per_core() >= node.threads;
  return is_exact ? needed : cores * node.threads;
}

GpuMask NodeRequirement::choose_gpus(const Node& node, std::uint32_t count, GpuMask free) const {
  GpuMask chosen = 0;
  for (const Request::Gres& some : wanted_.typed_gpus())
    chosen |= lowest_gpus(free & node.gpus_of_type(some.name()), some.amount());
  const std::uint32_t rest = count - std::min<std::uint32_t>(count, std::popcount(chosen));
  return chosen | lowest_gpus(free & ~chosen & node.gpus_of_type(wanted_.gpu_type()), rest);
}

Resources NodeRequirement::cost(const Node& node, std::uint32_t ranks,
                                std::size_t later_nodes) const {
  Resources given = node.total;
  given.shared = shares();
  if (!wanted_.exclusive()) {
    const std::uint32_t group = limits_ranks(node) ? wanted_.ranks_per_socket() : ranks;
    given.cores = std::max(ranks / group * cores_for(node, group) + cores_for(node, ranks % group),
                           round_up(node, divide_up(wanted_.min_cpus(), node.threads)));
    given.gpus = gpus_for(ranks, later_nodes);
    given.gpu_ids = 0;  // They depend on what is free.
  }
  if (!selection_.counts_memory) {
    given.memory = 0;
    return given;
  }
  if (wanted_.all_memory() && node.total.memory != unlimited_memory) return given;

  // An exclusive job is charged for every CPU or GPU, but for no more memory than there is.
  const std::uint64_t each = wanted_.memory_per_cpu() + wanted_.memory_per_gpu();
  const std::uint64_t units =
      wanted_.memory_per_gpu() > 0 ? given.gpus : usable_cpus(node, ranks, given.cores);
  const std::uint64_t limit = std::min(node.total.memory, max_memory_);
  given.memory = wanted_.memory_per_node() + (each > limit / units ? limit : each * units);
  return given;
}

// A limit that no socket has the cores to exceed restricts nothing. For a step, the node is its
// job's share, whose sockets may be uneven, so the free cores count too.
bool NodeRequirement::limits_ranks(const Node& node, const SocketCores& free_cores) const {
  if (!has_ranks_per_socket() || node.sockets == 1 || overcommit_) return false;
  std::uint32_t largest = node.total.cores / node.sockets;
  for (const std::uint32_t cores : free_cores) largest = std::max(largest, cores);
  for (const std::uint32_t cores : node.unreserved_cores) largest = std::max(largest, cores);
  return ranks_in(node, largest) > wanted_.ranks_per_socket();
}

// The ranks go in groups of --ntasks-per-socket, a group to a socket. The last may be smaller.
std::uint32_t NodeRequirement::capacity_by_socket(const Node& node, const Resources& free,
                                                  const SocketCores& free_cores,
                                                  std::uint32_t max_cores) const {
  const SocketCores& by_socket = free_cores.empty() ? node.unreserved_cores : free_cores;
  if (by_socket.empty()) return capacity_by_count(node, free, max_cores);
  if (takes_sockets(node) && total_of(by_socket) < node.total.cores) {
    const auto whole = std::ranges::count_if(
        by_socket, [&](std::uint32_t cores) { return cores >= socket_size(node); });
    max_cores = std::min(max_cores, static_cast<std::uint32_t>(whole) * socket_size(node));
  }
  const std::uint64_t by_count = capacity_by_count(node, free, max_cores);
  if (!limits_ranks(node, by_socket)) return within_bounds(by_count);
  std::uint64_t in_full_groups = 0;
  std::uint64_t in_last_group = 0;
  for (const std::uint32_t cores : by_socket) {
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
  for (std::uint32_t left = limits_ranks(node, free_cores) ? ranks : 0; left > 0;) {
    const std::uint32_t group = std::min(left, wanted_.ranks_per_socket());
    std::size_t socket = 0;
    while (socket < chosen.size() &&
           (chosen[socket] > 0 || ranks_in(node, free_cores[socket]) < group))
      ++socket;
    if (socket < chosen.size()) take(socket, std::min(missing, cores_for(node, group)));
    left -= group;
  }
  for (std::size_t socket = 0; takes_sockets(node) && socket < chosen.size(); ++socket) {
    if (free_cores[socket] >= socket_size(node)) take(socket, std::min(missing, socket_size(node)));
  }
  // MaxCPUsPerSocket is counted for the whole node, so the sockets are kept equally busy.
  while (max_cpus_per_socket_ > 0 && missing > 0 && total_of(free_cores) > 0)
    take(std::ranges::max_element(free_cores) - free_cores.begin(), 1);
  for (std::size_t socket = 0; socket < chosen.size(); ++socket)
    take(socket, std::min(missing, free_cores[socket]));
  return chosen;
}

std::uint32_t NodeRequirement::round_up(const Node& node, std::uint32_t cores) const {
  if (selection_.unit != Selection::Unit::socket) return cores;
  return std::min(divide_up(cores, socket_size(node)) * socket_size(node), node.total.cores);
}

std::uint64_t NodeRequirement::round_down(const Node& node, std::uint64_t cores) const {
  if (selection_.unit != Selection::Unit::socket || cores >= node.total.cores) return cores;
  return cores - cores % socket_size(node);
}

std::uint32_t NodeRequirement::cores_for(const Node& node, std::uint32_t ranks) const {
  const std::uint32_t threads = std::min(node.threads, wanted_.threads_per_core());
  return round_up(node, std::max(divide_up(ranks * wanted_.cpus_per_rank(), threads),
                                 divide_up(ranks, wanted_.ranks_per_core())));
}

std::uint64_t NodeRequirement::ranks_in(const Node& node, std::uint64_t cores) const {
  const std::uint32_t threads = std::min(node.threads, wanted_.threads_per_core());
  cores = round_down(node, cores);
  return std::min(cores * threads / wanted_.cpus_per_rank(), cores * wanted_.ranks_per_core());
}

std::uint32_t NodeRequirement::within_bounds(std::uint64_t ranks) const {
  if (ranks < min_ranks_) return 0;
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(ranks, wanted_.ranks_per_node()));
}

}  // namespace ramify::sched
