#include <algorithm>

#include "base/size.h"
#include "launcher/cmd/slurm/accounting_query.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/identity.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace {

constexpr int job_not_found_status = 2;

// Gives "1.50 GB".
std::string format_seff_size(std::uint64_t bytes) {
  std::string_view units = "MGTP";
  double size = static_cast<double>(bytes) / mebibyte;
  for (; size >= 1024 && units.size() > 1; units.remove_prefix(1)) size /= 1024;
  return fmt::format("{:.2f} {}B", size, units.front());
}

std::string describe_efficiency(const AccountedJob& accounted) {
  const AccountingRecord& record = accounted.record;
  const Tres& held = record.allocated;
  const bool is_by_cpu = accounted.job().request().memory_per_cpu() > 0;
  const std::uint64_t shares = std::max<std::uint64_t>(is_by_cpu ? held.cpus : held.nodes, 1);
  return fmt::format(
      "CPU Utilized: 00:00:00\n"
      "CPU Efficiency: 0.00% of {} core-walltime\n"
      "Job Wall-clock time: {}\n"
      "Memory Utilized: 0.00 MB\n"
      "Memory Efficiency: 0.00% of {} ({}/{})\n"
      "WARNING: Ramify does not record what a job used, so its CPU time and memory show as 0.\n",
      sched::format_time_limit(record.elapsed * static_cast<std::int64_t>(held.cpus)),
      sched::format_time_limit(record.elapsed), format_seff_size(held.memory),
      format_seff_size(held.memory / shares), is_by_cpu ? "core" : "node");
}

std::string seff_report_of(const AccountedJob& accounted) {
  const AccountingRecord& record = accounted.record;
  std::string text = fmt::format("Job ID: {}\n", record.raw_id);
  if (accounted.job().has_task()) text += fmt::format("Array Job ID: {}\n", record.id);
  text += fmt::format("Cluster: {}\nUser/Group: {}/{}\nState: {}", spec::ramify_cluster_name,
                      printable(client::user_of(accounted.job())), own_group_name(), record.state);
  text += record.ended == 0 ? "\n" : fmt::format(" (exit code {})\n", record.exit_code.code);
  const Tres& held = record.allocated;
  text += held.cpus <= 1
              ? "Cores: 1\n"
              : fmt::format("Nodes: {}\nCores per node: {}\n", held.nodes, held.cpus / held.nodes);
  if (record.state == "PENDING")
    return text + "Efficiency not available for jobs in the PENDING state.\n";
  return text + describe_efficiency(accounted);
}

}  // namespace

Result<int> seff(Words arguments, spec::InvocationContext caller) {
  AccountingQuery query(seff_table, arguments, std::move(caller));
  const auto names = parse_job_step_names(query.operands);
  if (!names) query.options.fail(names.error().message);
  if (query.operands.size() != 1) query.options.fail("name one job, as in 'seff 17'");
  if (const auto status = query.options.exit_early()) return *status;
  const auto jobs = query.read_jobs(*names, false);
  if (!jobs) return fail(jobs.error());
  if (jobs->empty())
    return print_result({job_not_found_status, "Job not found. 'sacct' lists the jobs"});
  return print(seff_report_of(jobs->front()));
}

}  // namespace ramify::cmd::slurm
