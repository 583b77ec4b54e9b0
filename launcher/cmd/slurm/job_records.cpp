// The records of jobs and steps.

#include <unistd.h>

#include "base/cpu_set.h"
#include "base/host_list.h"
#include "base/size.h"
#include "base/text.h"
#include "launcher/cmd/slurm/fields.h"
#include "launcher/cmd/slurm/identity.h"
#include "launcher/cmd/slurm/records.h"
#include "launcher/cmd/slurm/time_format.h"

namespace ramify::cmd::slurm {
namespace {

std::string count_or_star(std::uint32_t count) { return count > 0 ? std::to_string(count) : "*"; }

void add_identity(Record& record, const JobRow& row) {
  const proto::Job& job = row.job();
  std::string ids = fmt::format("JobId={}", row.id());
  if (job.has_task()) {
    ids += fmt::format(" ArrayJobId={} ArrayTaskId={}", job.task().first_job(), row.task_indexes());
    if (job.task().throttle() > 0)
      ids += fmt::format(" ArrayTaskThrottle={}", job.task().throttle());
  } else if (row.het_job_id() != 0) {
    ids += fmt::format(" HetJobId={} HetJobOffset={}", row.het_job_id(),
                       row.entry->component().offset());
  }
  record.add("{} JobName={}", ids, job.name());
  record.add_if_set("HetJobIdSet", row.het_job_ids());
  record.add("UserId={}({}) GroupId={}({}) MCS_label=N/A", client::user_of(job), getuid(),
             own_group_name(), getgid());
  const std::string& wckey = row.metadata().wckey();
  record.add("Priority={} Nice={} Account={} QOS={}{}{}", row.priority(), -job.priority(),
             or_null(row.metadata().account()), or_null(row.metadata().qos()),
             wckey.empty() ? "" : " WCKey=", wckey);
}

void add_state(Record& record, const JobRow& row, bool with_details) {
  const proto::Job& job = row.job();
  record.add("JobState={} Reason={} Dependency={}", slurm_state_of(job), reason_of(*row.entry),
             or_null(row.dependency()));
  record.add("Requeue={:d} Restarts={} BatchFlag={:d} Reboot=0 ExitCode={}", row.may_requeue(),
             client::restart_count(job), job.is_batch(), to_string(exit_code_of(job)));
  if (with_details) record.add("DerivedExitCode={}", to_string(exit_code_of(job.step_failure())));
}

void add_times(Record& record, const JobRow& row) {
  const auto when = [](std::int64_t time) { return format_timestamp(time, "Unknown"); };
  const std::string eligible = when(eligible_time_of(*row.entry));
  record.add("RunTime={} TimeLimit={} TimeMin=N/A", sched::format_time_limit(row.run_time()),
             sched::format_time_limit(row.time_limit()));
  record.add("SubmitTime={} EligibleTime={}", when(row.job().submitted()), eligible);
  record.add("AccrueTime={}", eligible);
  record.add("StartTime={} EndTime={} Deadline=N/A", when(row.start_time()), when(row.end_time()));
  record.add("SuspendTime={} SecsPreSuspend={} LastSchedEval={} Scheduler=Main",
             format_timestamp(row.job().suspend_time(), "None"),
             row.run_time_before_suspension().count(), when(row.last_evaluation()));
}

void add_placement(Record& record, const JobRow& row) {
  const std::string& expected = row.entry->expected_nodes();
  record.add("Partition={} AllocNode:Sid={}:0", row.job().partition(), row.submit_host());
  record.add("ReqNodeList={} ExcNodeList={}", or_null(row.request().required_hosts()),
             or_null(row.request().excluded_hosts()));
  record.add("NodeList={}{}{}", row.nodes(), expected.empty() ? "" : " SchedNodeList=", expected);
  record.add_if_set("BatchHost", row.batch_host());
}

// Consecutive nodes on which the job holds the same share a line.
void add_held_resources(Record& record, const proto::Job& job) {
  if (job.nodes().empty()) return;
  const std::uint64_t gpus = allocated_tres(job.nodes()).gpus;
  record.add("JOB_GRES={}", gpus > 0 ? fmt::format("gpu:{}", gpus) : "(null)");
  std::vector<std::pair<std::string, std::vector<std::string>>> runs;
  for (const proto::NodeAllocation& node : job.nodes()) {
    const std::string held = fmt::format(
        "CPU_IDs={} Mem={} GRES={}", load_ranges<Cpu>(node.resources().cpus()).to_string(),
        node.resources().memory() / mebibyte, format_held_gpus(node));
    if (runs.empty() || runs.back().first != held) runs.push_back({held, {}});
    runs.back().second.push_back(node.name());
  }
  for (const auto& [held, hosts] : runs) record.add("  Nodes={} {}", fold_hosts(hosts), held);
}

void add_size(Record& record, const JobRow& row, bool with_details) {
  const sched::Request& request = row.request();
  const Tres size = tres_of(*row.entry);
  const bool shows_range = row.is_pending() && request.max_nodes() > 0;
  record.add("NumNodes={}{} NumCPUs={} NumTasks={} CPUs/Task={} ReqB:S:C:T=0:0:{}:{}", size.nodes,
             shows_range ? fmt::format("-{}", request.max_nodes()) : "", size.cpus,
             tasks_of(*row.entry), row.cpus_per_task(),
             count_or_star(request.min_cores_per_socket()),
             count_or_star(request.threads_per_core()));
  record.add("ReqTRES={}", format_tres(requested_tres(*row.entry), TresStyle::job));
  record.add("AllocTRES={}",
             or_null(format_tres(allocated_tres(row.job().nodes()), TresStyle::job)));
  record.add("Socks/Node={} NtasksPerN:B:S:C={}:0:{}:{} CoreSpec=*",
             count_or_star(request.min_sockets()), request.ranks_per_node(),
             count_or_star(request.ranks_per_socket()), count_or_star(request.ranks_per_core()));
  if (with_details) add_held_resources(record, row.job());
  record.add("MinCPUsNode={} MinMemory{}={} MinTmpDiskNode=0", row.min_cpus(),
             request.memory_per_cpu() > 0 ? "CPU" : "Node",
             format_memory(request.memory_per_cpu() + request.memory_per_node()));
  record.add("Features={} DelayBoot=00:00:00", or_null(request.constraint()));
  record.add_if_set("Prefer", request.prefer());
  record.add_if_set("Reservation", request.reservation());
  record.add("OverSubscribe={} Contiguous=0 Licenses={} Network=(null)", row.oversubscribe(),
             or_null(row.metadata().licenses()));
}

void add_script_settings(Record& record, const JobRow& row) {
  const proto::Job::Metadata& metadata = row.metadata();
  record.add("Command={}", or_null(metadata.command()));
  record.add("WorkDir={}", metadata.directory());
  record.add_if_set("AdminComment", metadata.admin_comment());
  record.add_if_set("Comment", metadata.comment());
  record.add_if_set("Extra", metadata.extra());
  record.add_if_set("StdErr", row.error_path());
  record.add_if_set("StdIn", row.input_path());
  record.add_if_set("StdOut", row.output_path());
  record.add_if_set("MemPerTres", row.memory_per_tres());
  record.add_if_set("TresPerNode", row.tres_per_node());
  record.add_if_set("TresPerTask", row.tres_per_task());
  if (!metadata.mail_type().empty()) {
    record.add("MailUser={} MailType={}", or_null(metadata.mail_user(), own_user_name()),
               metadata.mail_type());
  }
}

}  // namespace

std::string Record::text(bool is_one_line) const {
  std::vector<std::string> lines;
  lines.reserve(lines_.size());
  for (const std::string& line : lines_) lines.push_back(printable(line));
  return join(lines, is_one_line ? " " : "\n   ") + (is_one_line ? "\n" : "\n\n");
}

Record job_record(const JobRow& row, bool with_details) {
  Record record;
  add_identity(record, row);
  add_state(record, row, with_details);
  add_times(record, row);
  add_placement(record, row);
  add_size(record, row, with_details);
  add_script_settings(record, row);
  record.add_if_set("Explanation", row.entry->why());  // This line is Ramify's own.
  return record;
}

Record step_record(const JobRow& row) {
  const proto::JobStep& step = row.step.value().record;
  const Tres size = allocated_tres(step.nodes());
  Record record;
  record.add("StepId={} UserId={} StartTime={} TimeLimit=UNLIMITED", row.step_label(), getuid(),
             format_timestamp(step.started(), "Unknown"));
  record.add("State=RUNNING Partition={} NodeList={}", row.job().partition(),
             client::hosts_of(step.nodes()));
  record.add("Nodes={} CPUs={} Tasks={} Name={} Network=(null)", size.nodes, size.cpus,
             tasks_of(step.nodes()), step.name());
  record.add("TRES={}", format_tres(size, TresStyle::step));
  record.add("ResvPorts=(null)");
  record.add("CPUFreqReq=Default");
  record.add("SrunHost:Pid=(null):0");
  return record;
}

}  // namespace ramify::cmd::slurm
