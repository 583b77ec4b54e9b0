#include "launcher/cmd/slurm/tres.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "base/range_set.h"
#include "base/size.h"
#include "base/text.h"

namespace ramify::cmd::slurm {
namespace {

std::uint64_t requested_nodes(const proto::Listing::Entry& entry) {
  const sched::Request& request = entry.job().request();
  // The controller tells the fewest nodes that would do only while the job is pending.
  const std::uint32_t placed = request.min_nodes() == 0 ? entry.job().nodes_size() : 0;
  return std::max({entry.min_nodes(), request.min_nodes(), placed, 1U});
}

std::uint64_t requested_tasks(const proto::Listing::Entry& entry) {
  const sched::Request& request = entry.job().request();
  if (request.ranks() > 0) return request.ranks();
  return requested_nodes(entry) * std::max(request.ranks_per_node(), 1U);
}

}  // namespace

Tres requested_tres(const proto::Listing::Entry& entry) {
  const sched::Request& request = entry.job().request();
  const std::uint64_t nodes = requested_nodes(entry);
  const std::uint64_t tasks = requested_tasks(entry);
  const std::uint64_t cpus =
      std::max(tasks * std::max(request.cpus_per_rank(), 1U), nodes * request.min_cpus());
  const std::uint64_t gpus =
      std::max(nodes * request.gpus_per_node() - request.nodes_with_fewer_gpus(),
               tasks * request.gpus_per_rank());
  const std::uint64_t memory = nodes * request.memory_per_node() + cpus * request.memory_per_cpu() +
                               gpus * request.memory_per_gpu();
  return {cpus, memory > 0 ? memory : allocated_tres(entry.job().nodes()).memory, nodes, gpus};
}

Tres allocated_tres(const NodeAllocations& nodes) {
  Tres total;
  for (const proto::NodeAllocation& node : nodes) {
    total.cpus += client::cpus_of(node);
    total.memory += node.resources().memory();
    total.gpus += load_ranges<GpuIndex>(node.resources().gpus()).size();
    ++total.nodes;
  }
  return total;
}

Tres tres_of(const proto::Listing::Entry& entry) {
  return entry.job().nodes().empty() ? requested_tres(entry) : allocated_tres(entry.job().nodes());
}

std::uint64_t tasks_of(const proto::Listing::Entry& entry) {
  return entry.job().nodes().empty() ? requested_tasks(entry) : tasks_of(entry.job().nodes());
}

std::uint64_t tasks_of(const NodeAllocations& nodes) {
  std::uint64_t tasks = 0;
  for (const proto::NodeAllocation& node : nodes) tasks += node.ranks();
  return tasks;
}

std::string format_tres(const Tres& tres, TresStyle style, std::optional<char> unit) {
  std::vector<std::string> items;
  const auto add = [&](std::string_view name, std::uint64_t amount) {
    if (amount > 0) items.push_back(fmt::format("{}={}", name, amount));
  };
  add("cpu", tres.cpus);
  if (tres.memory > 0) items.push_back(fmt::format("mem={}", format_memory(tres.memory, unit)));
  add("node", tres.nodes);
  if (style == TresStyle::job || style == TresStyle::accounting) add("billing", tres.cpus);
  add("gres/gpu", tres.gpus);
  if (style == TresStyle::accounting || style == TresStyle::accounting_step)
    std::ranges::sort(items);
  return join(items, ",");
}

std::string format_memory(std::uint64_t bytes, std::optional<char> unit) {
  if (bytes == 0) return "0";
  std::string_view units = "KMGTP";
  double amount = static_cast<double>(bytes) / kibibyte;
  const auto needs_larger_unit = [&] {
    if (unit) return units.front() != *unit;
    return units.front() == 'K' || (amount >= 1024 && std::fmod(amount, 512) == 0);
  };
  for (; units.size() > 1 && needs_larger_unit(); amount /= 1024) units.remove_prefix(1);
  return fmt::format("{:.{}f}{}", amount, amount == std::floor(amount) ? 0 : 2, units.front());
}

}  // namespace ramify::cmd::slurm
