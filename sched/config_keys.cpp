// The keys of slurm.conf that Ramify does not obey, from Slurm 22.05 to 26.05, and what is said of
// each.

#include <algorithm>
#include <array>

#include "base/text.h"
#include "sched/config_entry.h"

namespace ramify::sched {
namespace {

// These change neither what a job gets nor whether it runs. A * stands for any ending.
constexpr std::string_view harmless_keys =
    // Slurm's own daemons and the links between them.
    "Auth* Backup* BatchStartTimeout Bcast* Certgen* Certmgr* ClusterName CommunicationParameters "
    "CompleteWait Control* CredType CryptoType DataParserParameters DebugFlags EioTimeout "
    "EpilogMsgTime EpilogTimeout FastSchedule FederationParameters GetEnvTimeout GroupUpdate* "
    "HashPlugin HttpParserType JobCredential* LogTimeFormat MaxNodeCount MessageTimeout Metrics* "
    "Parameters PluginDir Port PrEp* PrivateData PrologEpilogTimeout PrologFlags PrologTimeout "
    "ReconfigFlags ReturnToService RoutePlugin SbcastParameters Scron* Serializer* Slurmctld* "
    "Slurmd* Slurmrestd* SlurmSched* Slurmstepd* SlurmUser SrunPortRange StateSaveLocation "
    "TCPTimeout TLS* TreeWidth Unkillable* UrlParserType "
    // Accounting and mail.
    "AccountingStor* AcctGather* ExtSensors* JobAcctGather* JobComp* Mail* MaxDBDMsgs TrackWCKey "
    "TRESBillingWeights "
    // Fairness among users, of whom a cluster has one.
    "FairShareDampeningFactor MCS* PriorityCalcPeriod PriorityDecayHalfLife "
    "PriorityFavorSmall PriorityFlags PriorityMaxAge PriorityParameters "
    "PrioritySiteFactorParameters PriorityType PriorityUsageResetPeriod PriorityWeightAge "
    "PriorityWeightAssoc PriorityWeightFairshare "
    // Power saving and the health of nodes.
    "HealthCheck* Power* RebootProgram Resume* Suspend* "
    // The tuning of Slurm's scheduler, and bounds on the size of its tables.
    "DependencyParameters EnforcePartLimits FirstJobId MaxJobCount MaxJobId MaxStepCount "
    "SchedulerParameters SchedulerTimeSlice "
    // How tasks are started and ended within what their job has.
    "CoreSpecPlugin CpuFreqGovernors DefRuntimePlugin InactiveLimit "
    "InteractiveStepOptions KillWait Launch* Mpi* ProctrackType Propagate* SallocDefaultCommand "
    "Switch* TaskPlugin TmpFS UsePAM X11Parameters "
    // Details of features that have a warning of their own below.
    "BurstBufferParameters CliFilterParameters GraceTime LicenseParameters "
    "PreemptExemptTime PreemptParameters TopologyParam";

// Keys that matter, unless their value asks for nothing. They take precedence over the list above.
struct UnobeyedKeys {
  std::string_view keys;
  std::string_view reason;
};

constexpr auto unobeyed_keys = std::to_array<UnobeyedKeys>({
    {"PreemptMode PreemptType", "no job is ever preempted, and jobs that share a core run at once"},
    {"AccountingStorageEnforce AllowAccounts AllowQos DenyAccounts DenyQos QOS",
     "there are no accounts or QOS, and so none of their limits"},
    {"AllocNodes AllowGroups AllowUsers DenyGroups DenyUsers DisableRootJobs RootOnly",
     "a cluster has one user, who may submit to any partition from anywhere"},
    {"PrioritySiteFactorPlugin PriorityWeightJobSize PriorityWeightPartition PriorityWeightQOS "
     "PriorityWeightTRES PriorityJobFactor",
     "jobs go by PriorityTier, then by their own priority, and then by age"},
    {"SchedulerType", "a job may always pass those that it does not delay"},
    {"BurstBufferType CliFilterPlugins JobContainerType JobSubmitPlugins NamespaceType "
     "NodeFeaturesPlugins PlugStackConfig",
     "Slurm's plugins are not loaded"},
    {"Epilog EpilogSlurmctld Prolog PrologSlurmctld ResvEpilog ResvProlog SrunEpilog SrunProlog "
     "TaskEpilog TaskProlog",
     "the site's programs are not run"},
    {"Licenses", "licences are not counted"},
    {"TmpDisk", "disks are not counted, so --tmp rules out no node"},
    {"Topology TopologyPlugin",
     "nodes are chosen by Weight. Give them features such as rack1, for --constraint"},
    {"AllowSpecResourcesUsage", "no job gets a reserved core"},
    {"RestrictedCoresPerGPU", "any job may get any core. Use MaxCPUsPerNode to keep some for GPUs"},
    {"CpuBind TaskPluginParam", "ranks are pinned only by --cpu-bind"},
    {"CpuFreqDef GpuFreqDef", "frequencies are left as they are"},
    {"FrontendName", "a batch script runs on its job's first node"},
    {"RequeueExit RequeueExitHold", "a job is never requeued because of its exit status"},
    {"ResvOverRun", "a job ends when its reservation does"},
    {"VSizeFactor", "virtual memory is not limited"},
    {"JobFileAppend KillOnBadExit WaitTime",
     "give srun or sbatch --open-mode, --kill-on-bad-exit or --wait"},
});

// For suggestions.
constexpr std::string_view usual_keys =
    "NodeName NodeAddr NodeHostname CPUs Boards Sockets SocketsPerBoard CoresPerSocket "
    "ThreadsPerCore RealMemory Features Gres Weight State CoreSpecCount CpuSpecList MemSpecLimit "
    "PartitionName Nodes Default MaxTime DefaultTime MinNodes MaxNodes DefMemPerCPU DefMemPerNode "
    "DefMemPerGPU DefCpuPerGPU MaxMemPerCPU MaxMemPerNode MaxCPUsPerNode MaxCPUsPerSocket "
    "OverSubscribe Exclusive PriorityTier OverTimeLimit SelectType SelectTypeParameters "
    "MaxArraySize MaxTasksPerNode SlurmdTimeout JobRequeue MaxBatchRequeue PurgeJobAfter";

bool is_among(std::string_view lowercase_key, std::string_view patterns) {
  const std::string list = lowercase(patterns);
  return std::ranges::any_of(words(list), [&](std::string_view pattern) {
    return pattern.ends_with('*') ? lowercase_key.starts_with(pattern.substr(0, pattern.size() - 1))
                                  : lowercase_key == pattern;
  });
}

// Whether a value, or the plugin that it names, asks for no more than Ramify does.
bool asks_for_nothing(const Setting& setting) {
  const std::string value = lowercase(setting.value);
  const std::string_view name = std::string_view(value).substr(value.find('/') + 1);
  if (name == "all") return lowercase(setting.key).starts_with("allo");
  return name.empty() || is_among(name, "0 no false off none (null) n/a default flat backfill");
}

}  // namespace

// A file may have a line for each of its nodes, so each key is mentioned only once.
void Diagnostics::classify(const Setting& setting) {
  const std::string key = canonical_key(setting.key);
  if (seen.contains(key)) return;
  const auto* unobeyed = std::ranges::find_if(
      unobeyed_keys, [&](const UnobeyedKeys& some) { return is_among(key, some.keys); });
  if (unobeyed != unobeyed_keys.end() && asks_for_nothing(setting)) return;
  seen.insert(key);
  if (unobeyed != unobeyed_keys.end())
    return warn(setting, fmt::format("it is not obeyed: {}", unobeyed->reason));
  if (is_among(key, harmless_keys)) return ignored.push_back(setting);
  if (is_among(key, usual_keys)) return warn(setting, "it is not obeyed on a line of this kind");
  unknown.push_back(setting);
  if (const auto meant = suggest_spelling(key, words(usual_keys)))
    warn(setting, fmt::format("it is ignored. Did you mean {}?", *meant));
}

}  // namespace ramify::sched
