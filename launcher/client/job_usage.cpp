#include "launcher/client/job_usage.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "base/ids.h"
#include "base/range_set.h"

namespace ramify::client {
namespace {

// By node and serial.
using ReportsOfStep =
    std::map<std::pair<std::string_view, std::uint32_t>, const proto::StepReport*>;

void correct_result(proto::JobStep& step, const proto::StepReport& report, const proto::Job& job) {
  const proto::JobResult::Reason reason = step.result().reason();
  if (reason != proto::JobResult::LAUNCHER_LOST && reason != proto::JobResult::JOB_ENDED) return;
  *step.mutable_result() = report.result();
  const std::int64_t ended = job.started() + static_cast<std::int64_t>(report.ended_after_ms());
  step.set_ended(std::max(step.started(), ended));
}

void add_reports_of_step(proto::JobStep& step, const ReportsOfStep& reports,
                         const proto::Job& job) {
  std::map<std::string_view, proto::NodeAllocation*> nodes;
  for (proto::NodeAllocation& node : *step.mutable_nodes()) nodes[node.name()] = &node;
  for (const auto& [key, report] : reports) {
    if (report->has_result()) correct_result(step, *report, job);
    if (report->has_usage() && nodes.contains(report->node()))
      add_usage(*nodes[report->node()]->mutable_usage(), report->usage());
  }
}

}  // namespace

RunUsage usage_of(const proto::Job& job) {
  RunUsage run;
  std::optional<proto::Usage> used;
  for (const proto::NodeAllocation& node : job.nodes()) {
    run.cpus += cpus_of(node);
    run.gpus += load_ranges<GpuIndex>(node.resources().gpus()).size();
    run.memory += node.resources().memory();
    run.is_partial |= !node.has_usage() || node.usage().is_partial();
    if (node.has_usage()) add_usage(used ? *used : used.emplace(), node.usage());
  }
  // Without the lost node, the idle ones would make it seem that the job had used nothing.
  if (!used || (run.is_partial && used->memory() == 0)) return run;
  run.cpu_time = cpu_time_of(*used);
  run.peak_memory = used->memory();
  return run;
}

void add_usage(proto::Usage& total, const proto::Usage& part) {
  total.set_user_us(total.user_us() + part.user_us());
  total.set_system_us(total.system_us() + part.system_us());
  total.set_memory(total.memory() + part.memory());
  total.set_is_partial(total.is_partial() || part.is_partial());
  if (part.tasks() == 0) return;
  const bool is_first = total.tasks() == 0;
  total.set_tasks(total.tasks() + part.tasks());
  if (is_first || part.max_memory().amount() > total.max_memory().amount())
    *total.mutable_max_memory() = part.max_memory();
  if (is_first || part.min_memory().amount() < total.min_memory().amount())
    *total.mutable_min_memory() = part.min_memory();
  if (is_first || part.max_cpu_us().amount() > total.max_cpu_us().amount())
    *total.mutable_max_cpu_us() = part.max_cpu_us();
  if (is_first || part.min_cpu_us().amount() < total.min_cpu_us().amount())
    *total.mutable_min_cpu_us() = part.min_cpu_us();
}

void add_reports(proto::Listing::Entry& entry, std::span<const proto::StepReport> reports) {
  std::map<std::uint32_t, ReportsOfStep> by_step;
  for (const proto::StepReport& report : reports)
    by_step[report.step()][{report.node(), report.serial()}] = &report;
  for (auto* steps : {entry.mutable_ended_steps(), entry.mutable_job()->mutable_steps()}) {
    for (proto::JobStep& step : *steps) {
      if (const auto found = by_step.find(step.number()); found != by_step.end())
        add_reports_of_step(step, found->second, entry.job());
    }
  }
}

}  // namespace ramify::client
