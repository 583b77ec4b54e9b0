#include <algorithm>

#include "launcher/cmd/slurm/accounting_query.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/sacct_fields.h"

namespace ramify::cmd::slurm {
namespace {

TableFields<SacctLine> read_sstat_columns(AccountingOptions& options) {
  std::string list = join(items_of(options, "format"), ",");
  if (list.empty()) {
    list = fmt::format(
        "JobID,{},NTasks,AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ConsumedEnergy,{},{},"
        "TRESUsageOutAve,TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutMin,"
        "TRESUsageOutMinNode,TRESUsageOutMinTask,TRESUsageOutTot",
        memory_and_cpu_fields, disk_fields, tres_in_fields);
  }
  // The fields that only sacct has, such as Elapsed, are accepted too.
  TableFields<SacctLine> fields = sstat_fields();
  fields.insert(fields.end(), sacct_fields().begin(), sacct_fields().end());
  const auto parse = [&](std::string_view text) { return choose_fields(text, fields); };
  return options.parse({{"format", list}}, parse).value_or(TableFields<SacctLine>());
}

// Without a step's name or `takes_all`, this adds the first step that srun started.
void add_running_steps(std::vector<SacctLine>& lines, const AccountedJob& job,
                       const std::string& step_name, bool takes_all) {
  for (const AccountingRecord& step : job.steps) {
    const bool is_meant = step_name.empty()
                              ? takes_all || (step.step != "batch" && step.step != "extern")
                              : step.step == step_name;
    if (step.ended != 0 || !is_meant) continue;
    lines.push_back({job, step});
    if (!takes_all) return;
  }
}

}  // namespace

Result<int> sstat(Words arguments, spec::InvocationContext caller) {
  AccountingQuery query(sstat_table, arguments, std::move(caller));
  AccountingOptions& options = query.options;
  Strings items = items_of(options, "jobs");
  for (const std::string& operand : query.operands) {
    for (const std::string_view item : words(operand, ",")) items.emplace_back(item);
  }
  if (items.empty() && !options.has("helpformat")) options.fail("name the job with --jobs");
  const auto names = parse_job_step_names(items);
  if (!names) options.fail(names.error().message);
  const auto columns = read_sstat_columns(options);
  if (const auto status = options.exit_early()) return *status;
  if (options.has("helpformat")) return print(draw_names(names_of(sstat_fields())));

  const auto jobs = query.read_jobs(*names, true);
  if (!jobs) return fail(jobs.error());
  std::vector<SacctLine> lines;
  for (const JobStepName& name : *names) {
    bool is_running = false;
    for (const AccountedJob& job : *jobs) {
      if (!name.names(job) || job.record.started == 0 || job.record.ended != 0) continue;
      is_running = true;
      add_running_steps(lines, job, name.step, options.has("allsteps"));
    }
    // As in Slurm, this is no failure: a job may end at any moment between two polls.
    if (!is_running) print_error({fmt::format("No steps running for job {}", name.job)});
  }
  for (SacctLine& line : lines) line.shows_bytes = options.has("noconvert");
  return print(draw_table(columns, lines, read_table_style(options)));
}

}  // namespace ramify::cmd::slurm
