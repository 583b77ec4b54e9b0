#pragma once

#include <array>

#include "launcher/cmd/slurm/fields.h"

// The output fields of sacct and sstat.
namespace ramify::cmd::slurm {

inline constexpr auto sacct_fields = std::to_array<Field>({
    {' ', "JobID", "JobID", "label", 12},
    {' ', "JobIDRaw", "JobIDRaw", "id", 12},
    {' ', "JobName", "JobName", "name", 10},
    {' ', "Partition", "Partition", "partition", 10},
    {' ', "Account", "Account", "account", 10},
    {' ', "QOS", "QOS", "qos", 10},
    {' ', "User", "User", "user", 9},
    {' ', "UID", "UID", "uid", 6},
    {' ', "Cluster", "Cluster", "cluster", 10},
    {' ', "Comment", "Comment", "comment", 14},
    {' ', "State", "State", "state", 10},
    {' ', "Reason", "Reason", "reason", 22},
    {' ', "ExitCode", "ExitCode", "exit_code", 8},
    {' ', "AllocCPUS NCPUS", "", "cpus", 10},
    {' ', "ReqCPUS", "ReqCPUS", "cpus", 8},
    {' ', "NNodes", "NNodes", "node_count", 8},
    {' ', "AllocNodes", "AllocNodes", "node_count", 10},
    {' ', "NTasks", "NTasks", "tasks", 8},
    {' ', "NodeList", "NodeList", "nodes", 15},
    {' ', "ReqMem", "ReqMem", "memory", 10},
    {' ', "AllocTRES ReqTRES", "", "resources", 10},
    {' ', "Constraints", "Constraints", "features", 19},
    {' ', "Priority", "Priority", "priority", 10},
    {' ', "Submit", "Submit", "submitted", 19},
    {' ', "Start", "Start", "started", 19},
    {' ', "End", "End", "ended", 19},
    {' ', "Elapsed", "Elapsed", "elapsed", 10},
    {' ', "ElapsedRaw", "ElapsedRaw", "elapsed_seconds", 10},
    {' ', "CPUTime", "CPUTime", "cpu_time", 10},
    {' ', "CPUTimeRAW", "CPUTimeRAW", "cpu_seconds", 10},
    {' ', "Timelimit", "Timelimit", "long_limit", 10},
    {' ', "TimelimitRaw", "TimelimitRaw", "limit_minutes", 12},
    {' ', "WorkDir", "WorkDir", "directory", 20},
    {' ',
     "MaxRSS MaxRSSNode MaxRSSTask AveRSS MaxVMSize MaxVMSizeNode AveVMSize MaxPages AvePages "
     "TotalCPU UserCPU SystemCPU AveCPU MinCPU AveCPUFreq MaxDiskRead MaxDiskWrite AveDiskRead "
     "AveDiskWrite ConsumedEnergy ConsumedEnergyRaw TresUsageInTot TresUsageInAve TresUsageInMax "
     "TresUsageOutTot TresUsageOutAve TresUsageOutMax",
     "", "unmeasured", 10},
});

}  // namespace ramify::cmd::slurm
