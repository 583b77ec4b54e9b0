#include "launcher/cmd/slurm/node_json.h"

#include <functional>

#include "base/size.h"
#include "base/text.h"
#include "launcher/cmd/option_table.h"
#include "launcher/cmd/slurm/identity.h"

namespace ramify::cmd::slurm {
namespace {

Json range_json(const NodeGroup& group,
                const std::function<NodeGroup::Amount(const ListedNode&)>& amount) {
  const auto [low, high] = group.range_of(amount);
  return {{"minimum", low.value_or(0)}, {"maximum", high.value_or(0)}};
}

Json usage_json(const NodeGroup::Usage& usage) {
  return {{"allocated", usage.allocated},
          {"idle", usage.idle},
          {"other", usage.other},
          {"total", usage.total()}};
}

Json memory_limits_json(std::uint64_t per_cpu, std::uint64_t per_node) {
  return {{"memory_per_cpu", (per_cpu > 0 ? per_cpu : per_node) / mebibyte},
          {"partition_memory_per_cpu", json_if_set(per_cpu / mebibyte)},
          {"partition_memory_per_node",
           per_cpu > 0 ? json_number({}) : json_number(per_node / mebibyte)}};
}

Json partition_maximums_json(const ListedPartition& partition) {
  Json json = memory_limits_json(partition.max_memory_per_cpu(), partition.max_memory_per_node());
  json["cpus_per_node"] = json_ceiling(partition.max_cpus_per_node());
  json["cpus_per_socket"] = json_ceiling(partition.max_cpus_per_socket());
  json["nodes"] = json_ceiling(max_nodes_of(partition));
  json["shares"] = partition.jobs_per_core();
  json["oversubscribe"] = {
      {"jobs", partition.jobs_per_core()},
      {"flags", partition.forces_sharing() ? Json::array({"force"}) : Json::array()}};
  json["time"] = json_limit(partition.max_time_ms());
  json["over_time_limit"] = partition.has_overtime_minutes()
                                ? json_if_set(partition.overtime_minutes())
                                : json_infinite();
  return json;
}

Json sinfo_row_json(const NodeGroup& group, Json partition) {
  const ListedNode& first = group.first();
  const std::string features = join(first.features(), ",");
  const auto [least_free, most_free] = group.range_of(free_megabytes_on);
  Json json{{"port", 0},
            {"nodes", usage_json(group.node_usage())},
            {"cpus", usage_json(group.cpu_usage())},
            {"sockets", range_json(group, &ListedNode::sockets)},
            {"cores", range_json(group, cores_per_socket_in)},
            {"threads", range_json(group, threads_per_core_in)},
            {"disk", {{"minimum", 0}, {"maximum", 0}}},
            {"memory", range_json(group, megabytes_in)},
            {"weight", range_json(group, &ListedNode::weight)},
            {"features", {{"total", features}, {"active", features}}},
            {"gres", {{"total", first.gres()}, {"used", first.gres_used()}}},
            {"reason",
             {{"description", first.reason()},
              {"time", first.reason_time() / 1000},
              {"user", first.reason().empty() ? "" : own_user_name()}}},
            {"reservation", first.reservation()},
            {"resource_spec",
             {{"cpus", first.reserved_cpus()}, {"memory", first.reserved_memory() / mebibyte}}},
            {"partition", std::move(partition)}};
  json["node"]["state"] =
      group.nodes.empty() ? Json::array({"UNKNOWN"}) : Json(SlurmNodeState(first).parts());
  set_keys(json["nodes"], "hostnames addresses nodes", Json::array());
  for (const ListedNode* node : group.nodes) json["nodes"]["nodes"].push_back(node->name());
  json["cpus"].update(range_json(group, cpus_in));
  json["cpus"]["load"] = range_json(group, load_on);
  json["cpus"]["per_node"]["max"] = json_ceiling(group.partition->max_cpus_per_node());
  json["memory"]["free"] = {{"minimum", json_number(least_free)},
                            {"maximum", json_number(most_free)}};
  json["memory"]["allocated"] = allocated_megabytes_in(first);
  set_keys(json, "cluster comment extra", "");
  return json;
}

}  // namespace

Json node_json(const ListedNode& node, const std::vector<std::string>& partitions) {
  const std::vector<std::string> features(node.features().begin(), node.features().end());
  Json json{{"name", node.name()},
            {"hostname", node.name()},
            {"address", node.address()},
            {"state", SlurmNodeState(node).parts()},
            {"partitions", partitions},
            {"reservation", node.reservation()},
            {"reason", node.reason()},
            {"reason_changed_at", json_time(node.reason_time())},
            {"reason_set_by_user", node.reason().empty() ? "" : own_user_name()},
            {"boards", node.boards()},
            {"sockets", node.sockets()},
            {"cores", cores_per_socket_in(node)},
            {"threads", threads_per_core_in(node)},
            {"cpus", cpus_in(node)},
            {"effective_cpus", effective_cpus_in(node)},
            {"alloc_cpus", allocated_cpus_in(node)},
            {"alloc_idle_cpus", effective_cpus_in(node) - allocated_cpus_in(node)},
            {"cpu_load", load_on(node).value_or(0)},
            {"real_memory", megabytes_in(node)},
            {"alloc_memory", allocated_megabytes_in(node)},
            {"free_mem", json_number(free_megabytes_on(node))},
            {"specialized_cores", node.reserved_cores()},
            {"specialized_cpus", node.reserved_cpus()},
            {"specialized_memory", node.reserved_memory() / mebibyte},
            {"features", features},
            {"active_features", features},
            {"gres", node.gres()},
            {"gres_used", node.gres_used()},
            {"gres_drained", "N/A"},
            {"tres", format_tres(configured_tres_of(node), TresStyle::job)},
            {"tres_used", format_tres(allocated_tres_of(node), TresStyle::step)},
            {"tres_weighted", static_cast<double>(allocated_cpus_in(node))},
            {"weight", node.weight()},
            {"architecture", node.host().architecture()},
            {"operating_system", node.host().system()},
            {"boot_time", json_time(node.host().booted())},
            {"slurmd_start_time", json_time(node.host().daemon_started())},
            {"version", imitated_release},
            {"next_state_after_reboot", Json::array({"INVALID"})}};
  set_keys(json,
           "burstbuffer_network_address cluster_name comment extra gpu_spec instance_id "
           "instance_type mcs_label owner",
           "");
  set_keys(json, "cpu_binding port res_cores_per_gpu temporary_disk", 0);
  set_keys(json, "last_busy resume_after", json_number(0));
  set_keys(json, "external_sensors power", Json::object());
  set_keys(json["energy"],
           "average_watts base_consumed_energy consumed_energy previous_consumed_energy "
           "last_collected",
           0);
  json["energy"]["current_watts"] = json_number(0);
  return json;
}

Json partition_json(const NodeGroup& whole_partition) {
  const ListedPartition& partition = *whole_partition.partition;
  Json json{
      {"name", partition.name()},
      {"nodes",
       {{"allowed_allocation", ""},
        {"configured", whole_partition.host_list()},
        {"total", whole_partition.nodes.size()}}},
      {"cpus", {{"task_binding", 0}, {"total", whole_partition.cpu_usage().total()}}},
      {"tres",
       {{"billing_weights", ""},
        {"configured", format_tres(whole_partition.tres(), TresStyle::job)}}},
      {"alternate", partition.alternate()},
      {"defaults", memory_limits_json(partition.memory_per_cpu(), partition.memory_per_node())},
      {"maximums", partition_maximums_json(partition)},
      {"priority", {{"job_factor", 1}, {"tier", partition.priority_tier()}}},
      {"select_type", Json::array()},
      {"grace_time", 0},
      {"suspend_time", json_number({})}};
  const std::uint64_t default_time = partition.default_time_ms();
  json["defaults"]["time"] = default_time > 0 ? json_limit(default_time) : json_number({});
  json["defaults"]["job"] = partition.job_defaults();
  json["minimums"]["nodes"] = partition.min_nodes();
  json["partition"]["state"] = Json::array({partition.state()});
  set_keys(json["timeouts"], "resume suspend", json_number({}));
  set_keys(json["accounts"], "allowed deny", "");
  set_keys(json["groups"], "allowed", "");
  set_keys(json["qos"], "allowed deny assigned", "");
  set_keys(json, "cluster node_sets", "");
  return json;
}

Json reservation_json(const proto::Listing& listing, const proto::Reservation& reservation) {
  const NodeGroup group = nodes_in_reservation(listing, reservation);
  Json json{{"name", reservation.name()},
            {"start_time", json_time(reservation.start())},
            {"end_time", json_time(reservation.end())},
            {"node_list", reservation.hosts()},
            {"node_count", group.nodes.size()},
            {"core_count", group.cores()},
            {"tres", fmt::format("cpu={}", group.tres().cpus)},
            {"users", own_user_name()},
            {"flags", Json::array({"SPEC_NODES"})},
            {"core_specializations", Json::array()},
            {"max_start_delay", 0},
            {"watts", Json::object()}};
  json["purge_completed"]["time"] = json_number({});
  set_keys(json, "accounts burst_buffer features groups licenses partition", "");
  return json;
}

Json reservations_json(const proto::Listing& listing, sched::Time now) {
  Json list = Json::array();
  for (const proto::Reservation& each : listing.reservations())
    list.push_back(reservation_json(listing, each));
  return json_list("reservations", std::move(list), now);
}

Json sinfo_json(const proto::Listing& listing, std::span<const NodeGroup> rows) {
  std::vector<Json> partitions;
  for (const ListedPartition& partition : listing.partitions())
    partitions.push_back(partition_json(whole_partition(listing, partition)));
  Json list = Json::array();
  for (const NodeGroup& row : rows)
    list.push_back(sinfo_row_json(row, partitions.at(row.partition_index)));
  return {{"sinfo", std::move(list)}};
}

}  // namespace ramify::cmd::slurm
