#include "launcher/cmd/slurm/sacctmgr_fields.h"

#include <array>

namespace ramify::cmd::slurm {
namespace {

template <std::string SacctmgrLine::* Member>
constexpr TableField<SacctmgrLine> with_value(std::string_view names, int width,
                                              std::string_view heading = "") {
  return {names, width, Content::user_text, [](const SacctmgrLine& line) { return line.*Member; },
          heading};
}

constexpr auto all_sacctmgr_fields = std::to_array<TableField<SacctmgrLine>>({
    with_value<&SacctmgrLine::account>("Account Accounts Acct", 10),
    with_value<&SacctmgrLine::admin_level>("Admin AdminLevel", 9),
    with_value<&SacctmgrLine::cluster>("Cluster Clusters", 10),
    with_value<&SacctmgrLine::default_account>("DefaultAccount", 10, "Def Acct"),
    with_value<&SacctmgrLine::account>("Descr Description", 20),
    with_value<&SacctmgrLine::grace_time>("GraceTime", 10),
    with_value<&SacctmgrLine::id>("ID", 6),
    with_value<&SacctmgrLine::name>("Name", 10),
    with_value<&SacctmgrLine::account>("Org Organization", 20),
    with_value<&SacctmgrLine::preempt_mode>("PreemptMode", 11),
    with_value<&SacctmgrLine::priority>("Priority", 10),
    with_value<&SacctmgrLine::qos>("QOS QOSLevel", 20),
    with_value<&SacctmgrLine::share>("Share Shares FairShare", 9),
    with_value<&SacctmgrLine::type>("Type", 8),
    with_value<&SacctmgrLine::user>("User Users", 10),
    with_value<&SacctmgrLine::usage_factor>("UsageFactor", 11),
    {.names = "Coordinators", .width = 20, .own_heading = "Coord Accounts"},
    {.names = "DefaultQOS", .width = 9, .own_heading = "Def QOS"},
    {.names = "DefaultWCKey", .width = 10, .own_heading = "Def WCKey"},
    {"Class Classification", 9},
    {"ClusterNodes", 20},
    {"Comment", 20},
    {"ControlHost", 15},
    {"ControlPort", 12},
    {"Features", 20},
    {"Federation", 10},
    {"Flags", 20},
    {"GrpCPUs", 8},
    {"GrpCPUMins", 11},
    {"GrpCPURunMins", 13},
    {"GrpJobs", 7},
    {"GrpJobsAccrue", 13},
    {"GrpMem GrpMemory", 7},
    {"GrpNodes", 8},
    {"GrpSubmit GrpSubmitJobs", 9},
    {"GrpTRES", 13},
    {"GrpTRESMins", 13},
    {"GrpTRESRunMins", 13},
    {"GrpWall", 11},
    {"LimitFactor", 11},
    {"Lineage", -20},
    {"MaxCPUs MaxCPUsPerJob", 8},
    {"MaxCPUsPU MaxCPUsPerUser", 9},
    {"MaxCPUMins MaxCPUMinsPerJob", 11},
    {"MaxCPURunMinsPU MaxCPURunMinsPerUser", 15},
    {"MaxJobs", 7},
    {"MaxJobsAccrue", 13},
    {"MaxJobsAccruePA MaxJobsAccruePerAccount", 15},
    {"MaxJobsAccruePU MaxJobsAccruePerUser", 15},
    {"MaxJobsPA MaxJobsPerAccount", 9},
    {"MaxJobsPU MaxJobsPerUser", 9},
    {"MaxNodes MaxNodesPerJob", 8},
    {"MaxNodesPU MaxNodesPerUser", 10},
    {"MaxSubmit MaxSubmitJobs", 9},
    {"MaxSubmitPA MaxSubmitJobsPA MaxSubmitJobsPerAccount", 11},
    {"MaxSubmitPU MaxSubmitJobsPU MaxSubmitJobsPerUser", 11},
    {"MaxTRES MaxTRESPJ MaxTRESPerJob", 13},
    {"MaxTRESMins MaxTRESMinsPJ MaxTRESMinsPerJob", 13},
    {"MaxTRESPA MaxTRESPerAccount", 13},
    {"MaxTRESPerNode MaxTRESPN", 14},
    {"MaxTRESPU MaxTRESPerUser", 13},
    {"MaxTRESRunMinsPA MaxTRESRunMinsPerAccount", 16},
    {"MaxTRESRunMinsPU MaxTRESRunMinsPerUser", 16},
    {"MaxWall MaxWallDurationPerJob", 11},
    {"MinCPUs MinCPUsPerJob", 8},
    {"MinPrioThres MinPrioThreshold", 12},
    {"MinTRES MinTRESPerJob", 13},
    {"NodeCount", 9},
    {"ParentID", 8},
    {"ParentName", 10},
    {"Partition", 10},
    {"Preempt", 10},
    {"PreemptExemptTime", 19},
    {"RPC", 5},
    {"TRES", 20},
    {"UsageThres UsageThreshold", 10},
    {"WCKeys", 20},
});

}  // namespace

const TableFields<SacctmgrLine>& sacctmgr_fields() {
  static const TableFields<SacctmgrLine> fields(all_sacctmgr_fields.begin(),
                                                all_sacctmgr_fields.end());
  return fields;
}

}  // namespace ramify::cmd::slurm
