#include "launcher/cmd/slurm/sacct_fields.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/host_list.h"
#include "launcher/cmd/slurm/identity.h"
#include "launcher/cmd/slurm/time_format.h"
#include "launcher/cmd/slurm/usage_values.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace sacct_values {
namespace {

using enum Content;
using Line = const SacctLine&;
using Stream = AccountedJob::Stream;

std::string of_job(Line line, const std::string& value) {
  return line.record.step.empty() ? value : "";
}
std::string of_step(Line line, const std::string& value) {
  return line.record.step.empty() ? "" : value;
}

// These two are what Slurm prints where it gathers no such figures.
std::string no_energy(Line /*line*/) { return "0"; }
std::string no_frequency(Line line) { return line.record.step == "batch" ? "0" : "Unknown"; }

std::chrono::seconds cpu_time_of(Line line) {
  return line.record.elapsed * static_cast<std::int64_t>(line.record.allocated.cpus);
}

std::chrono::seconds planned_cpu_time_of(Line line) {
  return line.job.planned * static_cast<std::int64_t>(line.record.requested.cpus);
}

std::string allocated_tres_text(Line line) {
  const auto style = line.record.step.empty() ? TresStyle::accounting : TresStyle::accounting_step;
  return format_tres(line.record.allocated, style, line.memory_unit);
}

std::string requested_tres_text(Line line) {
  return of_job(line, format_tres(line.record.requested, TresStyle::accounting, line.memory_unit));
}

std::string node_count_text(Line line) {
  const AccountingRecord& record = line.record;
  return std::to_string(record.hosts.empty() ? record.requested.nodes : record.allocated.nodes);
}

std::string node_list_text(Line line) {
  return line.record.hosts.empty() ? "None assigned" : fold_hosts(line.record.hosts);
}

std::string start_text(Line line) {
  return format_timestamp(line.record.started, line.record.ended == 0 ? "Unknown" : "None");
}

// Slurm may add " by UID" to CANCELLED. That says nothing where there is one user, and Snakemake
// takes it for a state that is not final, and waits for ever.
std::string state_text(Line line) { return line.record.state; }

std::string time_limit_text(Line line, bool in_minutes) {
  const proto::Job& job = line.job.job();
  const Duration limit(job.time_limit_ms());
  if (limit == Duration::zero())
    return job.nodes().empty() && !job.request().has_time_limit_ms() ? "Partition_Limit"
                                                                     : "UNLIMITED";
  if (!in_minutes) return sched::format_time_limit(limit);
  return std::to_string(std::chrono::ceil<std::chrono::minutes>(limit).count());
}

constexpr auto all_fields = std::to_array<TableField<SacctLine>>({
    {"Account", 10, user_text, [](Line l) { return l.job.metadata().account(); }},
    {"AdminComment", 15, user_text,
     [](Line l) { return of_job(l, l.job.metadata().admin_comment()); }},
    {"AllocCPUS", 10, number, [](Line l) { return std::to_string(l.record.allocated.cpus); }},
    {"AllocNodes", 10, word, [](Line l) { return std::to_string(l.record.allocated.nodes); }},
    {"AllocTRES", 10, word, allocated_tres_text},
    {"AssocID", 7},
    {"AveCPU", 10, word, [](Line l) { return cpu_text(l, Part::average); }},
    {"AveCPUFreq", 10},
    {"AveDiskRead", 14},
    {"AveDiskWrite", 14},
    {"AvePages", 10},
    {"AveRSS", 10, word, [](Line l) { return memory_text(l, Part::average); }},
    {"AveVMSize", 10},
    {"BlockID", 16},
    {"Cluster", 10, word, [](Line) { return std::string(spec::ramify_cluster_name); }},
    {"Comment", 14, user_text, [](Line l) { return of_job(l, l.job.metadata().comment()); }},
    {"Constraints", 19, user_text,
     [](Line l) { return of_job(l, l.job.job().request().constraint()); }},
    {"ConsumedEnergy", 14, word, no_energy},
    {"ConsumedEnergyRaw", 17, number, no_energy},
    {"Container", 19},
    {"CPUTime", 10, number, [](Line l) { return sched::format_time_limit(cpu_time_of(l)); }},
    {"CPUTimeRAW", 10, number, [](Line l) { return std::to_string(cpu_time_of(l).count()); }},
    {"DBIndex", -21, number, [](Line l) { return std::to_string(l.job.job().id()); }},
    {"DerivedExitCode", 15, word,
     [](Line l) { return of_job(l, to_string(l.job.derived_exit_code())); }},
    {"Elapsed", 10, number, [](Line l) { return sched::format_time_limit(l.record.elapsed); }},
    {"ElapsedRaw", 10, number, [](Line l) { return std::to_string(l.record.elapsed.count()); }},
    {"Eligible", 19, timestamp,
     [](Line l) { return format_timestamp(l.record.eligible, "Unknown"); }},
    {"End", 19, timestamp, [](Line l) { return format_timestamp(l.record.ended, "Unknown"); }},
    {"ExitCode", 8, word, [](Line l) { return to_string(l.record.exit_code); }},
    {"Extra", 14, user_text, [](Line l) { return of_job(l, l.job.metadata().extra()); }},
    {"FailedNode", 8, word, [](Line l) { return of_job(l, l.job.failed_node()); }},
    {"Flags", 19},
    {"GID", 6, number, [](Line l) { return of_job(l, std::to_string(getgid())); }},
    {"Group", 9, word, [](Line l) { return of_job(l, own_group_name()); }},
    {"JobID", -12, word, [](Line l) { return l.record.id; }},
    {"JobIDRaw", -12, word, [](Line l) { return l.record.raw_id; }},
    {"JobName", 10, user_text, [](Line l) { return l.record.name; }},
    {"Layout", 9, word, [](Line l) { return of_step(l, "Unknown"); }},
    {"Licenses", 10, user_text, [](Line l) { return of_job(l, l.job.metadata().licenses()); }},
    {"MaxDiskRead", 12},
    {"MaxDiskReadNode", 15},
    {"MaxDiskReadTask", 15},
    {"MaxDiskWrite", 12},
    {"MaxDiskWriteNode", 16},
    {"MaxDiskWriteTask", 16},
    {"MaxPages", 8},
    {"MaxPagesNode", 12},
    {"MaxPagesTask", 14},
    {"MaxRSS", 10, word, [](Line l) { return memory_text(l, Part::max); }},
    {"MaxRSSNode", 10, word, [](Line l) { return memory_text(l, Part::max_node); }},
    {"MaxRSSTask", 10, word, [](Line l) { return memory_text(l, Part::max_task); }},
    {"MaxVMSize", 10},
    {"MaxVMSizeNode", 14},
    {"MaxVMSizeTask", 14},
    {"McsLabel", 12},
    {"MinCPU", 10, word, [](Line l) { return cpu_text(l, Part::min); }},
    {"MinCPUNode", 10, word, [](Line l) { return cpu_text(l, Part::min_node); }},
    {"MinCPUTask", 10, word, [](Line l) { return cpu_text(l, Part::min_task); }},
    {"NCPUS", 10, number, [](Line l) { return std::to_string(l.record.allocated.cpus); }},
    {"NNodes", 8, number, node_count_text},
    {"NodeList", 15, word, node_list_text},
    {"NTasks", 8, number, [](Line l) { return of_step(l, std::to_string(l.record.tasks)); }},
    {"Partition", 10, user_text, [](Line l) { return of_job(l, l.job.job().partition()); }},
    {"Planned", 10, number,
     [](Line l) { return of_job(l, sched::format_time_limit(l.job.planned)); }},
    {"PlannedCPU", 10, number,
     [](Line l) { return of_job(l, sched::format_time_limit(planned_cpu_time_of(l))); }},
    {"PlannedCPURAW", 13, number,
     [](Line l) { return of_job(l, std::to_string(planned_cpu_time_of(l).count())); }},
    {"Priority", 10, number,
     [](Line l) { return of_job(l, std::to_string(l.job.job().priority())); }},
    {"QOS", 10, user_text, [](Line l) { return of_job(l, l.job.qos()); }},
    {"QOSRAW", 6},
    {"QOSREQ", 10, user_text, [](Line l) { return of_job(l, l.job.metadata().qos()); }},
    {"Reason", 22, word, [](Line l) { return of_job(l, l.job.reason()); }},
    {"ReqCPUFreq", 10, word, no_frequency},
    {"ReqCPUFreqGov", 13, word, no_frequency},
    {"ReqCPUFreqMax", 13, word, no_frequency},
    {"ReqCPUFreqMin", 13, word, no_frequency},
    {"ReqCPUS", 8, number, [](Line l) { return std::to_string(l.record.requested.cpus); }},
    {"ReqMem", 10, word,
     [](Line l) { return of_job(l, format_memory(l.record.requested.memory, l.memory_unit)); }},
    {"ReqNodes", 8, word, [](Line l) { return std::to_string(l.record.requested.nodes); }},
    {"ReqTRES", 10, word, requested_tres_text},
    {"Reservation", 20, user_text,
     [](Line l) { return of_job(l, l.job.job().request().reservation()); }},
    {"ReservationId", 8},
    {"Restarts", 8, number,
     [](Line l) { return of_job(l, std::to_string(client::restart_count(l.job.job()))); }},
    {"SLUID", 14},
    {"Start", 19, timestamp, start_text},
    {"State", 10, word, state_text},
    {"StdErr", 20, user_text,
     [](Line l) { return of_job(l, l.job.path_of(Stream::errors, l.expands_patterns)); }},
    {"StdIn", 20, user_text,
     [](Line l) { return of_job(l, l.job.path_of(Stream::input, l.expands_patterns)); }},
    {"StdOut", 20, user_text,
     [](Line l) { return of_job(l, l.job.path_of(Stream::output, l.expands_patterns)); }},
    {"Submit", 19, timestamp,
     [](Line l) { return format_timestamp(l.record.submitted, "Unknown"); }},
    {"SubmitLine", 20, user_text, [](Line l) { return of_job(l, l.job.metadata().submit_line()); }},
    {"Suspended", 10, number, [](Line l) { return sched::format_time_limit(l.record.suspended); }},
    {"SystemComment", 15},
    {"SystemCPU", 10, word, system_time_text},
    {"Timelimit", 10, word, [](Line l) { return of_job(l, time_limit_text(l, false)); }},
    {"TimelimitRaw", 10, word, [](Line l) { return of_job(l, time_limit_text(l, true)); }},
    {"TotalCPU", 10, word, total_time_text},
    {"TRESUsageInAve", 14, word, [](Line l) { return tres_usage_text(l, Part::average); }},
    {"TRESUsageInMax", 14, word, [](Line l) { return tres_usage_text(l, Part::max); }},
    {"TRESUsageInMaxNode", 18, word, [](Line l) { return tres_usage_text(l, Part::max_node); }},
    {"TRESUsageInMaxTask", 18, word, [](Line l) { return tres_usage_text(l, Part::max_task); }},
    {"TRESUsageInMin", 14, word, [](Line l) { return tres_usage_text(l, Part::min); }},
    {"TRESUsageInMinNode", 18, word, [](Line l) { return tres_usage_text(l, Part::min_node); }},
    {"TRESUsageInMinTask", 18, word, [](Line l) { return tres_usage_text(l, Part::min_task); }},
    {"TRESUsageInTot", 14, word, [](Line l) { return tres_usage_text(l, Part::total); }},
    {"TRESUsageOutAve", 15},
    {"TRESUsageOutMax", 15},
    {"TRESUsageOutMaxNode", 19},
    {"TRESUsageOutMaxTask", 19},
    {"TRESUsageOutMin", 15},
    {"TRESUsageOutMinNode", 19},
    {"TRESUsageOutMinTask", 19},
    {"TRESUsageOutTot", 15},
    {"UID", 6, number, [](Line l) { return of_job(l, std::to_string(getuid())); }},
    {"User", 9, user_text, [](Line l) { return of_job(l, client::user_of(l.job.job())); }},
    {"UserCPU", 10, word, user_time_text},
    {"WCKey", 10, user_text, [](Line l) { return of_job(l, l.job.metadata().wckey()); }},
    {"WCKeyID", 10, number, [](Line l) { return of_job(l, "0"); }},
    {"WorkDir", 20, user_text, [](Line l) { return of_job(l, l.job.metadata().directory()); }},
});

TableFields<SacctLine> make_sstat_fields() {
  const std::string list = fmt::format(
      "{},{},{},AveCPUFreq,ConsumedEnergy,ConsumedEnergyRaw,JobID,NTasks,ReqCPUFreq,ReqCPUFreqMin,"
      "ReqCPUFreqMax,ReqCPUFreqGov,TRESUsageOutAve,TRESUsageOutMax,TRESUsageOutMaxNode,"
      "TRESUsageOutMaxTask,TRESUsageOutMin,TRESUsageOutMinNode,TRESUsageOutMinTask,TRESUsageOutTot",
      memory_and_cpu_fields, disk_fields, tres_in_fields);
  TableFields<SacctLine> fields = choose_fields(list, sacct_fields()).value();
  for (TableField<SacctLine>& field : fields) {
    if (field.names.starts_with("AveDisk")) field.width = 12;
  }
  fields.push_back({"Nodelist", 20, word, node_list_text});
  fields.push_back({"Pids", 20});
  std::ranges::sort(fields, {}, [](const auto& field) { return lowercase(field.names); });
  return fields;
}

}  // namespace
}  // namespace sacct_values

const TableFields<SacctLine>& sacct_fields() {
  static const TableFields<SacctLine> fields(sacct_values::all_fields.begin(),
                                             sacct_values::all_fields.end());
  return fields;
}

const TableFields<SacctLine>& sstat_fields() {
  static const TableFields<SacctLine> fields = sacct_values::make_sstat_fields();
  return fields;
}

}  // namespace ramify::cmd::slurm
