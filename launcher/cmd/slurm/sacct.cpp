#include <algorithm>
#include <array>
#include <cctype>

#include "launcher/cmd/slurm/accounting_query.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/sacct_fields.h"
#include "launcher/cmd/slurm/sacct_json.h"

namespace ramify::cmd::slurm {
namespace {

using AccountedJobs = std::vector<AccountedJob>;

constexpr auto accounted_states = std::to_array<std::string_view>(
    {"PENDING", "RUNNING", "SUSPENDED", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL",
     "PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY"});

TableFields<SacctLine> read_sacct_columns(AccountingOptions& options) {
  if (options.has("brief") || options.has("long")) options.erase_inherited({"format"});
  Strings list = items_of(options, "format");
  if (options.has("brief")) list.emplace_back("JobID,State,ExitCode");
  if (options.has("long")) {
    list.push_back(fmt::format(
        "JobID,JobIDRaw,JobName,Partition,{},NTasks,AllocCPUS,Elapsed,State,ExitCode,AveCPUFreq,"
        "ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy,{},ReqTRES,AllocTRES,{},"
        "TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,TRESUsageOutTot",
        memory_and_cpu_fields, disk_fields, tres_in_fields));
  }
  if (list.empty()) list.emplace_back("JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode");
  const auto parse = [](std::string_view text) { return choose_fields(text, sacct_fields()); };
  return options.parse({{"format", join(list, ",")}}, parse).value_or(TableFields<SacctLine>());
}

std::optional<char> read_memory_unit(AccountingOptions& options) {
  const auto unit = options.read("units", [](std::string_view text) -> Result<char> {
    const auto letter = static_cast<char>(
        text.empty() ? ' ' : std::toupper(static_cast<unsigned char>(text.front())));
    if (std::string_view("KMGTP").find(letter) != npos) return letter;
    return fail("{} is none of K, M, G, T and P", quote(text));
  });
  return unit || !options.has("noconvert") ? unit : 'M';
}

// The controller gives all components only for the id of the first.
Result<AccountedJobs> read_whole_jobs(const AccountingQuery& query, const AccountingFilter& filter,
                                      bool with_steps) {
  auto jobs = query.read_jobs(filter.jobs, with_steps);
  if (!jobs || filter.whole_het_job != true || filter.jobs.empty()) return jobs;
  std::vector<JobStepName> names = filter.jobs;
  for (const AccountedJob& each : *jobs) {
    if (each.entry.has_component())
      names.push_back({std::to_string(each.job().id() - each.entry.component().offset())});
  }
  return query.read_jobs(names, with_steps);
}

Result<AccountedJobs> select_accounted_jobs(const AccountingQuery& query,
                                            const AccountingFilter& filter, bool with_steps) {
  auto jobs = read_whole_jobs(query, filter, with_steps);
  if (!jobs) return jobs;
  std::erase_if(*jobs, [&](const AccountedJob& each) { return !filter.admits(each); });
  if (query.options.has("truncate")) {
    const sched::Time now = client::wall_clock();
    for (AccountedJob& each : *jobs) truncate_to_window(each, filter.window, now);
  }
  Strings named;
  for (const JobStepName& name : filter.jobs) named.push_back(name.job);
  if (!query.options.has("array")) fold_array_tasks(*jobs, named);
  return jobs;
}

int print_batch_scripts(const AccountingQuery& query, const AccountedJobs& jobs) {
  std::string text;
  for (const AccountedJob& each : jobs) {
    if (!query.options.has("noheader"))
      text += fmt::format("Batch Script for {}\n{:-<80}\n", each.record.id, "");
    proto::RpcRequest request;
    request.set_script_of(each.record.raw_id);
    const auto response = query.call(std::move(request));
    text += response && !response->script().empty() ? response->script() : "NONE\n";
  }
  return print(text);
}

Result<int> print_accounting_json(const AccountingFilter& filter, AccountedJobs jobs,
                                  bool with_steps) {
  Json list = Json::array();
  for (AccountedJob& each : jobs) {
    std::erase_if(each.steps, [&](const AccountingRecord& step) {
      return !with_steps || !filter.admits_line(each, step);
    });
    list.push_back(accounting_json_of(each));
  }
  return print_json({{"jobs", std::move(list)}}, "sacct");
}

}  // namespace

Result<int> sacct(Words arguments, spec::InvocationContext caller) {
  AccountingQuery query(sacct_table, arguments, std::move(caller));
  AccountingOptions& options = query.options;
  for (const std::string& operand : query.operands)
    options.fail(fmt::format("unexpected {}. Name jobs with --jobs", quote(operand)));
  const AccountingFilter filter = read_accounting_filter(options, client::wall_clock());
  const auto columns = read_sacct_columns(options);
  const auto memory_unit = read_memory_unit(options);
  options.check("json", check_data_parser(options.text_or("json")));
  if (options.has("batch-script") && filter.jobs.empty())
    options.refuse("batch-script", "name the jobs with --jobs");
  if (const auto status = options.exit_early()) return *status;
  if (options.has("helpformat")) return print(draw_names(names_of(sacct_fields())));
  if (options.has("helpstate")) return print(draw_names(accounted_states));

  const bool shows_steps = !options.has("allocations");
  const bool needs_steps =
      std::ranges::count(columns, "DerivedExitCode", &TableField<SacctLine>::names) > 0;
  auto jobs = select_accounted_jobs(query, filter, shows_steps || needs_steps);
  if (!jobs) return fail(jobs.error());
  if (options.has("batch-script")) return print_batch_scripts(query, *jobs);
  if (options.has("json")) return print_accounting_json(filter, std::move(*jobs), shows_steps);

  std::vector<SacctLine> lines;
  for (const AccountedJob& each : *jobs) {
    const auto add = [&](const AccountingRecord& record) {
      if (!shows_steps || filter.admits_line(each, record))
        lines.push_back({each, record, memory_unit, options.has("expand-patterns")});
    };
    add(each.record);
    if (shows_steps) std::ranges::for_each(each.steps, add);
  }
  return print(draw_table(columns, lines, read_table_style(options)));
}

}  // namespace ramify::cmd::slurm
