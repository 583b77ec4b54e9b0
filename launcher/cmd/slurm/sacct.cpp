#include <algorithm>
#include <array>
#include <cctype>
#include <iterator>
#include <utility>

#include "launcher/cmd/paged_call.h"
#include "launcher/cmd/slurm/accounting_query.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/json.h"
#include "launcher/cmd/slurm/sacct_fields.h"
#include "launcher/cmd/slurm/sacct_printer.h"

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
Result<std::vector<JobStepName>> with_whole_jobs(const AccountingQuery& query,
                                                 const AccountingFilter& filter) {
  if (filter.whole_het_job != true || filter.jobs.empty()) return filter.jobs;
  return query.read_jobs(filter.jobs, false).map([&](const AccountedJobs& jobs) {
    std::vector<JobStepName> names = filter.jobs;
    for (const AccountedJob& each : jobs) {
      if (each.entry.has_component())
        names.push_back({std::to_string(each.job().id() - each.entry.component().offset())});
    }
    return names;
  });
}

// As in Slurm, a job is shown by the latest of its runs that the filter admits, or with
// --duplicates by all of them.
void add_admitted(AccountedJobs& jobs, std::vector<Entry> entries, const AccountingFilter& filter,
                  const AccountingOptions& options) {
  const sched::Time now = client::wall_clock();
  const bool shows_all_runs = options.has("duplicates");
  const bool truncates = options.has("truncate");
  for (Entry& entry : entries) {
    AccountedJob run = account_for(std::move(entry), now);
    if (!filter.admits(run)) continue;
    if (truncates) truncate_to_window(run, filter.window, now);
    if (!shows_all_runs && !jobs.empty() && jobs.back().job().id() == run.job().id())
      jobs.pop_back();
    jobs.push_back(std::move(run));
  }
}

// Removes and returns the folded records that tasks of a later batch may still join.
AccountedJobs take_open_ranges(AccountedJobs& jobs, std::uint32_t next_job) {
  const auto open = std::ranges::stable_partition(jobs, [&](const AccountedJob& each) {
    return each.indexes.empty() || each.job().task().end_job() <= next_job;
  });
  AccountedJobs taken(std::make_move_iterator(open.begin()), std::make_move_iterator(open.end()));
  jobs.erase(open.begin(), open.end());
  return taken;
}

Result<int> print_accounted_jobs(const AccountingQuery& query, const AccountingFilter& filter,
                                 bool with_steps, SacctPrinter printer) {
  const AccountingOptions& options = query.options;
  const auto names = with_whole_jobs(query, filter);
  if (!names) return fail(names.error());
  proto::JobSelection selection = selection_of(*names, with_steps);
  *selection.mutable_filter() = filter.for_history();
  // A job that is named is shown by its latest run, unless the window may leave that out.
  selection.set_with_earlier_runs(options.has("duplicates") || names->empty() ||
                                  options.has("state") || options.has("endtime"));
  Strings named;
  for (const JobStepName& name : filter.jobs) named.push_back(name.job);

  AccountedJobs open_ranges;
  const auto status = for_each_job_batch(query.directory(), selection, [&](JobBatch batch) {
    warn_of_pruned_jobs(batch);
    AccountedJobs jobs = std::exchange(open_ranges, {});
    add_admitted(jobs, std::move(batch.entries), filter, options);
    if (!options.has("array")) fold_array_tasks(jobs, named);
    if (batch.next_job) open_ranges = take_open_ranges(jobs, *batch.next_job);
    return printer.add(std::move(jobs));
  });
  return status == 0 ? printer.finish() : status;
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

  const bool needs_steps =
      !options.has("allocations") ||
      std::ranges::count(columns, "DerivedExitCode", &TableField<SacctLine>::names) > 0;
  return print_accounted_jobs(query, filter, needs_steps, {query, filter, columns, memory_unit});
}

}  // namespace ramify::cmd::slurm
