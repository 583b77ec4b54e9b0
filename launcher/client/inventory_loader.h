#pragma once

#include "launcher/client/job_record.h"
#include "launcher/spec/enclosing_job.h"
#include "sched/config.h"

// Where a cluster's inventory comes from.
namespace ramify::client {

inline constexpr std::string_view config_variable = "RAMIFY_CONFIG";

Result<sched::Config> load_config(const std::filesystem::path& path);

// The hardware that this process may use.
Result<sched::Node> detect_this_node(const std::string& name);

// A file's nodes, or another resource manager's hosts, or so many virtual copies of this machine,
// or this machine.
Result<sched::Inventory> load_inventory(const proto::ClusterConfig& cluster_config,
                                        const std::function<void(const std::string&)>& warn = {});

// Makes the hosts of another resource manager's job the nodes of a cluster.
void add_hosts(const spec::EnclosingJob& job, proto::ClusterConfig& setup);

}  // namespace ramify::client
