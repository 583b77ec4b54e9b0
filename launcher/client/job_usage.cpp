#include "launcher/client/job_usage.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "base/ids.h"
#include "base/range_set.h"
#include "launcher/spec/usage.h"

namespace ramify::client {
namespace {

// By node and serial.
using ReportsOfStep =
    std::map<std::pair<std::string_view, std::uint32_t>, const proto::StepReport*>;

// Meanwhile the controller may have taken the launcher for lost, or ended the step with its job.
void correct_result(proto::JobStep& step, const proto::StepReport& report, const proto::Job& job) {
  if (step.ended() == 0) return;
  *step.mutable_result() = report.result();
  const std::int64_t ended = time_in_run(job, report.ended_after_ms(), step.ended());
  step.set_ended(std::max(step.started(), ended));
}

void add_reports_of_step(proto::JobStep& step, const ReportsOfStep& reports,
                         const proto::Job& job) {
  std::map<std::string_view, proto::NodeAllocation*> nodes;
  for (proto::NodeAllocation& node : *step.mutable_nodes()) nodes[node.name()] = &node;
  for (const auto& [key, report] : reports) {
    if (report->has_result()) correct_result(step, *report, job);
    if (report->has_usage() && nodes.contains(report->node()))
      spec::add_usage(*nodes[report->node()]->mutable_usage(), report->usage());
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
    if (node.has_usage()) spec::add_usage(used ? *used : used.emplace(), node.usage());
  }
  // Without the lost node, the idle ones would make it seem that the job had used nothing.
  if (!used || (run.is_partial && used->memory() == 0)) return run;
  run.cpu_time = spec::cpu_time_of(*used);
  run.peak_memory = used->memory();
  return run;
}

void set_usage(proto::NodeAllocation& node, const proto::NodeJobStatus& report) {
  if (report.has_usage()) *node.mutable_usage() = report.usage();
  if (report.has_batch_usage()) *node.mutable_batch_usage() = report.batch_usage();
  if (report.has_extern_usage()) *node.mutable_extern_usage() = report.extern_usage();
}

std::int64_t time_in_run(const proto::Job& job, std::uint64_t after_ms, std::int64_t latest) {
  const std::int64_t until_latest = latest - job.started();
  if (until_latest < 0 || after_ms > static_cast<std::uint64_t>(until_latest)) return latest;
  return job.started() + static_cast<std::int64_t>(after_ms);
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
