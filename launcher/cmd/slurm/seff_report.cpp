#include "launcher/cmd/slurm/seff_report.h"

#include <algorithm>

#include "base/size.h"
#include "base/text.h"
#include "launcher/client/job_usage.h"
#include "launcher/cmd/slurm/identity.h"
#include "launcher/spec/slurm.h"
#include "sched/time.h"

namespace ramify::cmd::slurm {
namespace {

using Seconds = std::chrono::duration<double>;

// Gives "1.50 GB".
std::string format_seff_size(std::uint64_t bytes) {
  std::string_view units = "MGTP";
  double size = static_cast<double>(bytes) / mebibyte;
  for (; size >= 1024 && units.size() > 1; units.remove_prefix(1)) size /= 1024;
  return fmt::format("{:.2f} {}B", size, units.front());
}

std::string format_seff_time(Seconds time) {
  return sched::format_time_limit(std::chrono::round<std::chrono::seconds>(time));
}

double percent_of(double used, double given) { return given > 0 ? 100 * used / given : 0; }

double memory_efficiency_of(const client::RunUsage& run) {
  return percent_of(static_cast<double>(run.peak_memory.value_or(0)),
                    static_cast<double>(run.memory));
}

// Elapsed is cut to whole seconds, which would put a short and busy job well above 100%.
Seconds core_walltime_of(const AccountedJob& accounted, sched::Time now) {
  const proto::Job& job = accounted.job();
  const std::int64_t end = job.ended() != 0 ? job.ended() : client::store_time(now);
  const Seconds time = Duration(end - job.started()) - client::time_suspended(job, now);
  return std::max(time, Seconds()) * static_cast<double>(accounted.record.allocated.cpus);
}

std::string describe_efficiency(const AccountedJob& accounted, sched::Time now) {
  const AccountingRecord& record = accounted.record;
  const client::RunUsage run = client::usage_of(accounted.job());
  const std::string wall_time =
      fmt::format("Job Wall-clock time: {}\n", sched::format_time_limit(record.elapsed));
  if (record.started == 0) return wall_time + "Efficiency not available: the job never started.\n";
  if (!run.cpu_time)
    return wall_time + "Efficiency not available: no node has reported what the job used.\n";

  const bool is_by_cpu = accounted.job().request().memory_per_cpu() > 0;
  const std::uint64_t shares =
      std::max<std::uint64_t>(is_by_cpu ? run.cpus : record.allocated.nodes, 1);
  const Seconds core_walltime = core_walltime_of(accounted, now);
  std::string text = fmt::format(
      "CPU Utilized: {}\n"
      "CPU Efficiency: {:.2f}% of {} core-walltime\n"
      "{}"
      "Memory Utilized: {}\n"
      "Memory Efficiency: {:.2f}% of {} ({}/{})\n",
      format_seff_time(*run.cpu_time),
      percent_of(Seconds(*run.cpu_time).count(), core_walltime.count()),
      format_seff_time(core_walltime), wall_time, format_seff_size(run.peak_memory.value_or(0)),
      memory_efficiency_of(run), format_seff_size(run.memory),
      format_seff_size(run.memory / shares), is_by_cpu ? "core" : "node");
  if (record.ended == 0)
    return text + "WARNING: The job still runs. These are its figures so far.\n";
  if (run.is_partial)
    text += "WARNING: A node's last report is missing, so it may have used more.\n";
  return text;
}

}  // namespace

std::string seff_report_of(const AccountedJob& accounted, sched::Time now) {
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
  return text + describe_efficiency(accounted, now);
}

std::string seff_summary_of(std::span<const AccountedJob> tasks, sched::Time now) {
  std::size_t count = 0;
  Seconds used{};
  Seconds core_walltime{};
  client::RunUsage largest;
  std::string largest_task;
  for (const AccountedJob& task : tasks) {
    const client::RunUsage run = client::usage_of(task.job());
    if (!task.job().has_task() || run.is_partial || !run.cpu_time) continue;
    ++count;
    used += *run.cpu_time;
    core_walltime += core_walltime_of(task, now);
    if (run.peak_memory <= largest.peak_memory) continue;
    largest = run;
    largest_task = task.record.id;
  }
  if (count < 2) return "";
  return fmt::format(
      "\nThe array's {} tasks that have ended used {:.2f}% of {} core-walltime.\n"
      "The largest, {}, used {}, which is {:.2f}% of its memory.\n",
      count, percent_of(used.count(), core_walltime.count()), format_seff_time(core_walltime),
      largest_task, format_seff_size(largest.peak_memory.value_or(0)),
      memory_efficiency_of(largest));
}

}  // namespace ramify::cmd::slurm
