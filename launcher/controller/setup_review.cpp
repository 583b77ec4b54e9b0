#include "launcher/controller/setup_review.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/host_list.h"
#include "base/size.h"
#include "base/text.h"
#include "launcher/controller/reservation_table.h"
#include "sched/resolved_request.h"

namespace ramify::controller {
namespace {

constexpr std::size_t max_review_lines = 10;

// What the running jobs hold of one node.
struct Holdings {
  std::vector<std::string> jobs;
  CpuSet cpus;
  RangeSet<GpuIndex> gpus;
  std::uint64_t memory = 0;
};

std::map<std::string, Holdings> holdings_by_node(const Jobs& jobs) {
  std::map<std::string, Holdings> nodes;
  for (const proto::Job& job : jobs) {
    if (job.state() != proto::Job::RUNNING) continue;
    for (const NodeAllocation& node : job.nodes()) {
      Holdings& held = nodes[node.name()];
      held.jobs.push_back(label_of(job));
      held.cpus |= load_ranges<Cpu>(node.resources().cpus());
      held.gpus |= load_ranges<GpuIndex>(node.resources().gpus());
      held.memory += node.resources().memory();
    }
  }
  return nodes;
}

// "job 1" or "jobs 1 and 2".
std::string name_some_jobs(std::vector<std::string> labels) {
  const char* noun = labels.size() == 1 ? "job" : "jobs";
  return fmt::format("{} {}", noun, list_of(std::move(labels)));
}

// Returns "" if the node has all that its jobs hold.
std::string describe_shortfall(const sched::Node& node, const Holdings& held) {
  const CpuSet cpus = held.cpus - (CpuSet({0, node.cpus()}) - node.reserved_cpus);
  if (!cpus.empty()) return fmt::format("loses CPU {}", cpus.to_string());
  const auto gpus = held.gpus - RangeSet<GpuIndex>({0, node.total.gpus});
  if (!gpus.empty()) return fmt::format("loses GPU {}", gpus.to_string());
  if (held.memory <= node.total.memory) return "";
  return fmt::format("has {} of memory, with {} in use", format_size(node.total.memory),
                     format_size(held.memory));
}

std::vector<std::string> list_conflicts(const Inventory& inventory, const Jobs& jobs) {
  std::map<std::vector<std::string>, std::vector<std::string>> removed_by_jobs;
  std::vector<std::string> shrunk;
  for (const auto& [name, held] : holdings_by_node(jobs)) {
    const auto node = inventory.find(name);
    if (!node) {
      removed_by_jobs[held.jobs].push_back(name);
    } else if (const auto lack = describe_shortfall(inventory[*node], held); !lack.empty()) {
      shrunk.push_back(fmt::format("{} {}, under {}", name, lack, name_some_jobs(held.jobs)));
    }
  }
  std::vector<std::string> lines;
  lines.reserve(removed_by_jobs.size() + shrunk.size());
  for (const auto& [labels, names] : removed_by_jobs) {
    lines.push_back(fmt::format("removing {} ends {}", fold_hosts(names), name_some_jobs(labels)));
  }
  lines.insert(lines.end(), shrunk.begin(), shrunk.end());
  return lines;
}

// There is a line for each reason, and an array is named once in it.
std::vector<std::string> list_misfits(const Inventory& inventory, const Records& queue) {
  const ReservationTable reservations(inventory, queue);
  std::unordered_map<std::string, std::string> reason_by_request;
  std::map<std::string, std::vector<std::string>> jobs_by_reason;
  for (const proto::Job& job : queue.jobs) {
    if (!is_pending(job)) continue;
    const auto [entry, is_new] = reason_by_request.try_emplace(job.request().SerializeAsString());
    if (is_new) {
      const auto resolved = sched::resolve_request(inventory, job.request(), reservations.all());
      if (!resolved) entry->second = split(resolved.error().message, '\n').front();
    }
    if (entry->second.empty()) continue;
    std::vector<std::string>& labels = jobs_by_reason[entry->second];
    std::string label = std::to_string(job.has_task() ? job.task().first_job() : job.id());
    if (labels.empty() || labels.back() != label) labels.push_back(std::move(label));
  }
  std::vector<std::string> lines;
  lines.reserve(jobs_by_reason.size());
  for (const auto& [reason, labels] : jobs_by_reason) {
    lines.push_back(fmt::format("{} no longer {}, and will wait: {}", name_some_jobs(labels),
                                labels.size() == 1 ? "fits" : "fit", reason));
  }
  return lines;
}

std::vector<std::string> first_lines(std::vector<std::string> lines) {
  if (lines.size() <= max_review_lines) return lines;
  const std::size_t omitted = lines.size() - max_review_lines;
  lines.resize(max_review_lines);
  lines.push_back(fmt::format("and {} more like that", omitted));
  return lines;
}

}  // namespace

Result<std::vector<std::string>> review_setup(const Inventory& inventory, const Records& queue,
                                              bool force) {
  std::vector<std::string> notices = first_lines(list_conflicts(inventory, queue.jobs));
  if (!notices.empty() && !force) {
    return fail(
        "the configuration takes away what running jobs use:\n  {}\n"
        "Drain those nodes and let the jobs end, or use --force",
        join(notices, "\n  "));
  }
  std::ranges::move(first_lines(list_misfits(inventory, queue)), std::back_inserter(notices));
  return notices;
}

}  // namespace ramify::controller
