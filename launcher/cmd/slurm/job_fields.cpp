#include "launcher/cmd/slurm/job_fields.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "launcher/cmd/slurm/identity.h"
#include "launcher/cmd/slurm/time_format.h"
#include "launcher/cmd/slurm/tres.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace {

using J = const JobRow&;
constexpr FieldKind typed_by_user = FieldKind::users_text;

std::string or_na(std::string_view text) { return or_null(text, "N/A"); }

std::string count_or(std::uint32_t count, std::string_view absent) {
  return count > 0 ? std::to_string(count) : std::string(absent);
}

Cell duration_cell(sched::TimeLimit time) {
  return time ? whole(Cell(format_briefly(*time), time->count())) : Cell("UNLIMITED", INT64_MAX);
}

Cell memory_cell(J row) {
  const std::optional<char> unit = row.converts_units ? std::nullopt : std::optional('M');
  return Cell(format_memory(row.min_memory(), unit), static_cast<std::int64_t>(row.min_memory()));
}

Cell end_time_cell(J row) {
  const bool is_endless = row.job().state() == proto::Job::RUNNING;
  return timestamp_cell(row.end_time(), is_endless ? "NONE" : "N/A");
}

Cell nodes_or_reason(J row) {
  const std::string state = slurm_state_of(row.job());
  if (row.is_pending() || state == "FAILED" || state == "TIMEOUT" || state == "OUT_OF_MEMORY")
    return Cell(fmt::format("({})", reason_of(*row.entry)));
  return whole(Cell(row.nodes()));
}

// Priorities below 1 are all shown as 1, but are sorted as the scheduler sorts them.
Cell priority_cell(J row, std::string_view text) {
  return Cell(text, row.job().held() ? INT64_MIN : row.job().priority());
}

Cell scaled_priority(J row) {
  return priority_cell(row, fmt::format("{:.14f}", row.priority() / double{UINT32_MAX}));
}

std::int64_t seconds_pending(J row) {
  return (row.last_evaluation() - row.job().submitted()) / 1000;
}

std::string requested_shape(J row) {
  return fmt::format("{}:{}:{}", count_or(row.request().min_sockets(), "*"),
                     count_or(row.request().min_cores_per_socket(), "*"),
                     count_or(row.request().threads_per_core(), "*"));
}

std::uint64_t most_nodes(J row) {
  return std::max<std::uint64_t>(row.is_pending() ? row.request().max_nodes() : 0,
                                 tres_of(*row.entry).nodes);
}

std::string het_offset(J row) {
  return row.het_job_id() != 0 ? std::to_string(row.entry->component().offset()) : "N/A";
}

std::uint32_t array_job_id(J row) {
  return row.job().has_task() ? row.job().task().first_job() : row.job().id();
}

std::string executing_host(J row) {
  return or_null(row.job().is_batch() ? row.batch_host() : row.submit_host(), "n/a");
}

std::string exit_code_text(J row) { return to_string(exit_code_of(row.job())); }

constexpr auto fields_of_jobs = std::to_array<Field<JobRow>>({
    // What the job is, and whose.
    {'i', "JobArrayID", "JOBID", [](J j) { return Cell(j.label(), array_job_id(j)); }},
    {'A', "JobID", "JOBID", [](J j) { return j.id(); }},
    {'F', "ArrayJobID", "ARRAY_JOB_ID", [](J j) { return array_job_id(j); }},
    {'K', "ArrayTaskID", "ARRAY_TASK_ID", [](J j) { return or_na(j.task_indexes()); }},
    {' ', "HetJobID PackJobID", "HET_JOB_ID", [](J j) { return count_or(j.het_job_id(), "N/A"); }},
    {' ', "HetJobOffset PackJobOffset", "HET_JOB_OFFSET", [](J j) { return het_offset(j); }},
    {' ', "HetJobIDSet PackJobIDSet", "HET_JOB_ID_SET", [](J j) { return or_na(j.het_job_ids()); }},
    {'j', "Name", "NAME", [](J j) { return j.job().name(); }, typed_by_user},
    {'u', "UserName", "USER", [](J j) { return client::user_of(j.job()); }},
    {'U', "UserID", "UID", [](J) { return getuid(); }},
    {'g', "GroupName", "GROUP", [](J) { return own_group_name(); }},
    {'G', "GroupID", "GROUP", [](J) { return getgid(); }},
    {' ', "Cluster", "CLUSTER", [](J) { return spec::ramify_cluster_name; }},
    {'a', "Account", "ACCOUNT", [](J j) { return or_null(j.metadata().account()); }, typed_by_user},
    {'q', "QOS", "QOS", [](J j) { return or_null(j.metadata().qos()); }, typed_by_user},
    {'w', "WCKey", "WCKEY", [](J j) { return or_null(j.metadata().wckey()); }, typed_by_user},
    {'k', "Comment", "COMMENT", [](J j) { return or_null(j.metadata().comment()); }, typed_by_user},
    {' ', "admin_comment", "ADMIN_COMMENT",
     [](J j) { return or_null(j.metadata().admin_comment()); }, typed_by_user},
    {' ', "BatchFlag", "BATCH_FLAG", [](J j) { return j.job().is_batch(); }},
    {'o', "Command", "COMMAND", [](J j) { return or_null(j.metadata().command()); }, typed_by_user},
    {'Z', "WorkDir", "WORK_DIR", [](J j) { return j.metadata().directory(); }, typed_by_user},
    {' ', "StdIn", "STDIN", [](J j) { return or_null(j.input_path()); }, typed_by_user},
    {' ', "StdOut", "STDOUT", [](J j) { return or_null(j.output_path()); }, typed_by_user},
    {' ', "StdErr", "STDERR", [](J j) { return or_null(j.error_path()); }, typed_by_user},

    // Where it stands.
    {'t', "StateCompact", "ST", [](J j) { return state_code(slurm_state_of(j.job())); }},
    {'T', "State", "STATE", [](J j) { return slurm_state_of(j.job()); }},
    {'r', "Reason", "REASON", [](J j) { return reason_of(*j.entry); }},
    {'R', "ReasonList", "NODELIST(REASON)", [](J j) { return nodes_or_reason(j); }},
    {'E', "Dependency", "DEPENDENCY", [](J j) { return or_null(j.dependency()); }},
    {'p', "Priority", "PRIORITY", [](J j) { return scaled_priority(j); }},
    {'Q', "PriorityLong", "PRIORITY",
     [](J j) { return priority_cell(j, std::to_string(j.priority())); }},
    {'y', "Nice", "NICE", [](J j) { return -j.job().priority(); }},
    {' ', "Requeue", "REQUEUE", [](J j) { return j.may_requeue(); }},
    {' ', "RestartCnt", "RESTART_COUNT", [](J j) { return client::restart_count(j.job()); }},
    {' ', "exit_code", "EXIT_CODE", [](J j) { return exit_code_text(j); }},
    {' ', "DerivedEC", "DERIVED_EC",
     [](J j) { return to_string(exit_code_of(j.job().step_failure())); }},

    // Its times.
    {'V', "SubmitTime", "SUBMIT_TIME", [](J j) { return timestamp_cell(j.job().submitted()); }},
    {' ', "EligibleTime", "ELIGIBLE_TIME",
     [](J j) { return timestamp_cell(eligible_time_of(*j.entry)); }},
    {' ', "AccrueTime", "ACCRUE_TIME",
     [](J j) { return timestamp_cell(eligible_time_of(*j.entry)); }},
    {' ', "LastSchedEval", "LAST_SCHED_EVAL",
     [](J j) { return timestamp_cell(j.last_evaluation()); }},
    {'S', "StartTime", "START_TIME", [](J j) { return timestamp_cell(j.start_time()); }},
    {'e', "EndTime", "END_TIME", [](J j) { return end_time_cell(j); }},
    {' ', "PendingTime", "PENDING_TIME", [](J j) { return seconds_pending(j); }},
    {'M', "TimeUsed", "TIME", [](J j) { return duration_cell(j.run_time()); }},
    {'l', "TimeLimit", "TIME_LIMIT", [](J j) { return duration_cell(j.time_limit()); }},
    {'L', "TimeLeft", "TIME_LEFT", [](J j) { return duration_cell(j.time_left()); }},

    // Where it runs.
    {'P', "Partition", "PARTITION", [](J j) { return j.job().partition(); }},
    {'v', "Reservation", "RESERVATION", [](J j) { return or_null(j.request().reservation()); }},
    {'N', "NodeList", "NODELIST", [](J j) { return whole(Cell(j.nodes())); }},
    {'Y', "SchedNodes", "SCHEDNODES",
     [](J j) { return whole(Cell(or_null(j.entry->expected_nodes()))); }},
    {'B', "BatchHost", "EXEC_HOST", [](J j) { return executing_host(j); }},
    {' ', "AllocNodes", "ALLOC_NODES", [](J j) { return j.submit_host(); }},
    {'n', "ReqNodes", "REQ_NODES", [](J j) { return whole(Cell(j.request().required_hosts())); }},
    {'x', "ExcNodes", "EXC_NODES", [](J j) { return whole(Cell(j.request().excluded_hosts())); }},
    {'f', "Feature", "FEATURES", [](J j) { return or_null(j.request().constraint()); },
     typed_by_user},
    {' ', "Prefer", "PREFER", [](J j) { return or_null(j.request().prefer()); }, typed_by_user},
    {'h', "OverSubscribe Shared", "OVER_SUBSCRIBE", [](J j) { return j.oversubscribe(); }},

    // Its size.
    {'D', "NumNodes", "NODES", [](J j) { return tres_of(*j.entry).nodes; }},
    {' ', "MaxNodes", "MAX_NODES", [](J j) { return most_nodes(j); }},
    {'C', "NumCPUs", "CPUS", [](J j) { return tres_of(*j.entry).cpus; }},
    {' ', "MaxCPUs", "MAX_CPUS", [](J j) { return tres_of(*j.entry).cpus; }},
    {'c', "MinCPUs", "MIN_CPUS", [](J j) { return j.min_cpus(); }},
    {' ', "CPUsPerTask cpus-per-task", "CPUS_PER_TASK", [](J j) { return j.cpus_per_task(); }},
    {' ', "NumTasks", "TASKS", [](J j) { return tasks_of(*j.entry); }},
    {' ', "NTPerNode", "NTASKS_PER_NODE", [](J j) { return j.request().ranks_per_node(); }},
    {' ', "NTPerSocket", "NTASKS_PER_SOCKET",
     [](J j) { return count_or(j.request().ranks_per_socket(), "N/A"); }},
    {' ', "NTPerCore", "NTASKS_PER_CORE",
     [](J j) { return count_or(j.request().ranks_per_core(), "N/A"); }},
    {'H', "Sockets", "SOCKETS_PER_NODE",
     [](J j) { return count_or(j.request().min_sockets(), "*"); }},
    {'I', "Cores", "CORES_PER_SOCKET",
     [](J j) { return count_or(j.request().min_cores_per_socket(), "*"); }},
    {'J', "Threads", "THREADS_PER_CORE",
     [](J j) { return count_or(j.request().threads_per_core(), "*"); }},
    {'z', "SCT", "S:C:T", [](J j) { return requested_shape(j); }},
    {'m', "MinMemory", "MIN_MEMORY", [](J j) { return memory_cell(j); }},
    {'W', "Licenses", "LICENSES", [](J j) { return or_null(j.metadata().licenses()); },
     typed_by_user},
    {' ', "tres-alloc tres", "TRES_ALLOC",
     [](J j) { return format_tres(tres_of(*j.entry), TresStyle::job); }},
    {'b', "tres-per-node gres", "TRES_PER_NODE", [](J j) { return or_na(j.tres_per_node()); }},
    {' ', "tres-per-task", "TRES_PER_TASK", [](J j) { return or_na(j.tres_per_task()); }},
    {' ', "mem-per-tres", "MEM_PER_TRES", [](J j) { return or_na(j.memory_per_tres()); }},

    // What Ramify has no use for, or does not keep. These have Slurm's values for "not set".
    {' ', "AllocSID", "ALLOC_SID", "0"},
    {' ', "AssocID", "ASSOC_ID", "0"},
    {' ', "BoardsPerNode", "BOARDS_PER_NODE", "0"},
    {' ', "BurstBuffer", "BURST_BUFFER", "(null)"},
    {' ', "BurstBufferState", "BURST_BUFFER_STATE", "(null)"},
    {' ', "ClusterFeature", "CLUSTER_FEATURES", "(null)"},
    {' ', "Container", "CONTAINER", "(null)"},
    {' ', "ContainerID", "CONTAINERID", "(null)"},
    {'O', "Contiguous", "CONTIGUOUS", "0"},
    {'X', "CoreSpec", "CORE_SPEC", "N/A"},
    {' ', "cpus-per-tres", "CPUS_PER_TRES", "N/A"},
    {' ', "Deadline", "DEADLINE", "N/A"},
    {' ', "DelayBoot", "DELAY_BOOT", "0:00"},
    {' ', "MCSLabel", "MCSLABEL", "(null)"},
    {' ', "MinTime", "TIME_MIN", "0:00"},
    {'d', "MinTmpDisk", "MIN_TMP_DISK", "0"},
    {' ', "Network", "NETWORK", "(null)"},
    {' ', "NTPerBoard", "NTASKS_PER_BOARD", "0"},
    {' ', "Origin", "ORIGIN", "NA"},
    {' ', "OriginRaw", "ORIGIN_RAW", "NA"},
    {' ', "PreemptTime", "PREEMPT_TIME", "N/A"},
    {' ', "Profile", "PROFILE", "NotSet"},
    {' ', "Reboot", "REBOOT", "0"},
    {' ', "ReqSwitch", "REQ_SWITCH", "0"},
    {' ', "ResizeTime", "RESIZE_TIME", "N/A"},
    {' ', "SiblingsActive", "ACTIVE_SIBLINGS", "NA"},
    {' ', "SiblingsActiveRaw", "ACTIVE_SIBLINGS_RAW", "NA"},
    {' ', "SiblingsViable", "VIABLE_SIBLINGS", "NA"},
    {' ', "SiblingsViableRaw", "VIALBLE_SIBLINGS_RAW", "NA"},  // Slurm's spelling.
    {' ', "SPerBoard", "SOCKETS_PER_BOARD", "0"},
    {' ', "system_comment", "SYSTEM_COMMENT", "(null)"},
    {' ', "tres-bind", "TRES_BIND", "N/A"},
    {' ', "tres-freq", "TRES_FREQ", "N/A"},
    {' ', "tres-per-job", "TRES_PER_JOB", "N/A"},
    {' ', "tres-per-socket", "TRES_PER_SOCKET", "N/A"},
    {' ', "Wait4Switch", "WAIT4SWITCH", "0:00"},
});

const proto::JobStep& step_in(J row) { return row.step.value().record; }

constexpr auto fields_of_steps = std::to_array<Field<JobRow>>({
    {'i', "StepID JobArrayID", "STEPID", [](J j) { return Cell(j.step_label(), j.job().id()); }},
    {' ', "JobID", "JOB_ID", [](J j) { return j.job().id(); }},
    {'j', "StepName Name", "NAME", [](J j) { return step_in(j).name(); }, typed_by_user},
    {' ', "StepState", "STATE", "RUNNING"},
    {'S', "StartTime", "START_TIME", [](J j) { return timestamp_cell(step_in(j).started()); }},
    {'M', "TimeUsed", "TIME", [](J j) { return duration_cell(run_time_of(step_in(j), j.now)); }},
    {'l', "TimeLimit", "TIME_LIMIT", "UNLIMITED"},
    {'N', "Nodes NodeList", "NODELIST",
     [](J j) { return whole(Cell(client::hosts_of(step_in(j).nodes()))); }},
    {'D', "NumNodes", "NODES", [](J j) { return step_in(j).nodes_size(); }},
    {'C', "NumCPUs", "NUM_CPUS", [](J j) { return allocated_tres(step_in(j).nodes()).cpus; }},
    {'A', "NumTasks", "TASKS", [](J j) { return tasks_of(step_in(j).nodes()); }},
    {' ', "CPUFreq", "CPU_FREQ", "Unknown-Unknown:Unknown"},
    {' ', "ResvPorts", "RESERVED_PORTS", "(null)"},
    {' ', "tres-per-step tres-per-job", "TRES_PER_STEP", "(null)"},
});

}  // namespace

std::span<const Field<JobRow>> job_fields() { return fields_of_jobs; }

std::span<const Field<JobRow>> step_fields() {
  static const auto fields = [] {
    std::vector all(fields_of_steps.begin(), fields_of_steps.end());
    all.reserve(all.size() + fields_of_jobs.size());
    for (const Field<JobRow>& field : fields_of_jobs) all.push_back(field);
    return all;
  }();
  return fields;
}

}  // namespace ramify::cmd::slurm
