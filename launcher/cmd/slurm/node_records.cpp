// The records of nodes, partitions and reservations.

#include <algorithm>

#include "base/size.h"
#include "base/text.h"
#include "launcher/cmd/option_table.h"
#include "launcher/cmd/slurm/fields.h"
#include "launcher/cmd/slurm/identity.h"
#include "launcher/cmd/slurm/records.h"
#include "launcher/cmd/slurm/time_format.h"

namespace ramify::cmd::slurm {
namespace {

std::string_view yes_or_no(bool is_so) { return is_so ? "YES" : "NO"; }

std::string or_unlimited(std::uint64_t amount) {
  return amount > 0 ? std::to_string(amount) : "UNLIMITED";
}

std::string time_or(std::uint64_t milliseconds, std::string_view if_none) {
  return milliseconds > 0 ? sched::format_time_limit(Duration(milliseconds)) : std::string(if_none);
}

// Gives "PerCPU=100" or "PerNode=UNLIMITED".
std::string memory_setting(std::uint64_t per_cpu, std::uint64_t per_node) {
  return per_cpu > 0 ? fmt::format("PerCPU={}", per_cpu / mebibyte)
                     : fmt::format("PerNode={}", or_unlimited(per_node / mebibyte));
}

std::string overtime_of(const ListedPartition& partition) {
  if (!partition.has_overtime_minutes()) return "UNLIMITED";
  return partition.overtime_minutes() > 0 ? std::to_string(partition.overtime_minutes()) : "NONE";
}

void add_node_hardware(Record& record, const ListedNode& node, bool with_details) {
  const std::string& machine = node.host().architecture();
  const std::string features = or_null(join(node.features(), ","));
  record.add("NodeName={}{}{} CoresPerSocket={}", node.name(),
             machine.empty() ? "" : " Arch=", machine, cores_per_socket_in(node));
  record.add("CPUAlloc={} CPUEfctv={} CPUTot={} CPULoad={}", allocated_cpus_in(node),
             effective_cpus_in(node), cpus_in(node), format_load(load_on(node)));
  record.add("AvailableFeatures={}", features);
  record.add("ActiveFeatures={}", features);
  record.add("Gres={}", or_null(node.gres()));
  if (with_details) {
    record.add("GresDrain=N/A");
    record.add_if_set("GresUsed", node.gres_used());
  }
  // Tools read Slurm's version here, which may have a suffix.
  const std::string& own = node.host().executable().version();
  record.add("NodeAddr={} NodeHostName={} Version={}{}{}", node.address(), node.name(),
             imitated_release, own.empty() ? "" : "-ramify-", own);
  record.add_if_set("OS", node.host().system());
  const auto free = free_megabytes_on(node);
  record.add("RealMemory={} AllocMem={} FreeMem={} Sockets={} Boards={}", megabytes_in(node),
             allocated_megabytes_in(node), free ? std::to_string(*free) : "N/A", node.sockets(),
             node.boards());
  std::vector<std::string> reserved;
  if (node.reserved_cores() > 0) {
    reserved.push_back(fmt::format("CoreSpecCount={} CPUSpecList={}", node.reserved_cores(),
                                   node.reserved_cpus()));
  }
  if (node.reserved_memory() > 0)
    reserved.push_back(fmt::format("MemSpecLimit={}", node.reserved_memory() / mebibyte));
  if (!reserved.empty()) record.add("{}", join(reserved, " "));
}

std::string_view activity_of(const proto::Reservation& reservation, sched::Time now) {
  return client::load_time(reservation.start()) <= now ? "ACTIVE" : "INACTIVE";
}

std::string duration_of(const proto::Reservation& reservation) {
  return time_or(reservation.end() == 0 ? 0 : reservation.end() - reservation.start(), "UNLIMITED");
}

}  // namespace

Record node_record(const ListedNode& node, const std::vector<std::string>& partitions,
                   bool with_details) {
  Record record;
  add_node_hardware(record, node, with_details);
  record.add("State={} ThreadsPerCore={} TmpDisk=0 Weight={} Owner=N/A MCS_label=N/A",
             join(SlurmNodeState(node).parts(), "+"), threads_per_core_in(node), node.weight());
  record.add_if_set("Partitions", join(partitions, ","));
  record.add("BootTime={} SlurmdStartTime={}", format_timestamp(node.host().booted(), "None"),
             format_timestamp(node.host().daemon_started(), "None"));
  record.add("LastBusyTime=Unknown ResumeAfterTime=None");
  record.add("CfgTRES={}", format_tres(configured_tres_of(node), TresStyle::job));
  record.add("AllocTRES={}", format_tres(allocated_tres_of(node), TresStyle::step));
  record.add("CurrentWatts=0 AveWatts=0");
  if (!node.reason().empty()) {
    record.add("Reason={} [{}@{}]", node.reason(), own_user_name(),
               format_timestamp(node.reason_time(), "Unknown"));
  }
  record.add_if_set("ReservationName", node.reservation());
  return record;
}

Record partition_record(const NodeGroup& whole_partition) {
  const ListedPartition& partition = *whole_partition.partition;
  const std::string& alternate = partition.alternate();
  Record record;
  record.add("PartitionName={}", partition.name());
  record.add("AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL");
  record.add("AllocNodes=ALL{}{} Default={} QoS=N/A",
             alternate.empty() ? "" : " Alternate=", alternate, yes_or_no(partition.is_default()));
  record.add(
      "DefaultTime={} DisableRootJobs=NO ExclusiveUser=NO ExclusiveTopo=NO GraceTime=0 Hidden={}",
      time_or(partition.default_time_ms(), "NONE"), yes_or_no(partition.is_hidden()));
  record.add("MaxNodes={} MaxTime={} MinNodes={} LLN={} MaxCPUsPerNode={} MaxCPUsPerSocket={}",
             or_unlimited(max_nodes_of(partition)), time_or(partition.max_time_ms(), "UNLIMITED"),
             partition.min_nodes(), yes_or_no(partition.least_loaded()),
             or_unlimited(partition.max_cpus_per_node()),
             or_unlimited(partition.max_cpus_per_socket()));
  record.add("Nodes={}", or_null(whole_partition.host_list()));
  record.add("PriorityJobFactor=1 PriorityTier={} RootOnly=NO ReqResv={} OverSubscribe={}",
             partition.priority_tier(), yes_or_no(partition.needs_reservation()),
             partition.oversubscribe());
  record.add("OverTimeLimit={} PreemptMode=OFF", overtime_of(partition));
  record.add("State={} TotalCPUs={} TotalNodes={} SelectTypeParameters=NONE", partition.state(),
             whole_partition.cpu_usage().total(), whole_partition.nodes.size());
  record.add("JobDefaults={}", or_null(partition.job_defaults()));
  record.add("DefMem{} MaxMem{}",
             memory_setting(partition.memory_per_cpu(), partition.memory_per_node()),
             memory_setting(partition.max_memory_per_cpu(), partition.max_memory_per_node()));
  record.add("TRES={}", or_null(format_tres(whole_partition.tres(), TresStyle::job)));
  return record;
}

Record reservation_record(const proto::Listing& listing, const proto::Reservation& reservation,
                          sched::Time now) {
  const NodeGroup group = nodes_in_reservation(listing, reservation);
  Record record;
  record.add("ReservationName={} StartTime={} EndTime={} Duration={}", reservation.name(),
             format_timestamp(reservation.start(), "Unknown"),
             format_timestamp(reservation.end(), "Unknown"), duration_of(reservation));
  record.add("Nodes={} NodeCnt={} CoreCnt={} Features=(null) PartitionName=(null) Flags=SPEC_NODES",
             reservation.hosts(), group.nodes.size(), group.cores());
  record.add("TRES=cpu={}", group.tres().cpus);
  record.add("Users={} Groups=(null) Accounts=(null) Licenses=(null) State={} BurstBuffer=(null)",
             own_user_name(), activity_of(reservation, now));
  record.add("MaxStartDelay=(null)");
  return record;
}

std::string reservation_table(const proto::Listing& listing, bool has_heading, sched::Time now) {
  if (listing.reservations().empty()) return std::string(no_reservations);
  std::size_t width = std::string_view("RESV_NAME").size();
  for (const auto& each : listing.reservations()) width = std::max(width, each.name().size());
  const auto line = [width](std::string_view name, const auto&... rest) {
    return fmt::format("{:<{}}  ", printable(name), width) +
           fmt::format("{:>8}  {:>19}  {:>19}  {:>11}  {}\n", rest...);
  };
  std::string text;
  if (has_heading)
    text = line("RESV_NAME", "STATE", "START_TIME", "END_TIME", "DURATION", "NODELIST");
  for (const proto::Reservation& each : listing.reservations()) {
    text += line(each.name(), activity_of(each, now), format_timestamp(each.start(), "Unknown"),
                 format_timestamp(each.end(), "Unknown"), duration_of(each), each.hosts());
  }
  return text;
}

}  // namespace ramify::cmd::slurm
