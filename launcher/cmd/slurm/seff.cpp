#include <algorithm>

#include "launcher/cmd/slurm/accounting_query.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/seff_report.h"

namespace ramify::cmd::slurm {

constexpr int job_not_found_status = 2;

Result<int> seff(Words arguments, spec::InvocationContext caller) {
  AccountingQuery query(seff_table, arguments, std::move(caller));
  const auto names = parse_job_step_names(query.operands);
  if (!names) query.options.fail(names.error().message);
  if (query.operands.size() != 1) query.options.fail("name one job, as in 'seff 17'");
  if (const auto status = query.options.exit_early()) return *status;
  const auto jobs = query.read_jobs(*names, false);
  if (!jobs) return fail(jobs.error());
  const auto named = std::ranges::find_if(
      *jobs, [&](const AccountedJob& each) { return names->front().names(each); });
  if (jobs->empty())
    return print_result({job_not_found_status, "Job not found. 'sacct' lists the jobs"});
  const sched::Time now = client::wall_clock();
  return print(seff_report_of(named == jobs->end() ? jobs->front() : *named, now) +
               seff_summary_of(*jobs, now));
}

}  // namespace ramify::cmd::slurm
