#pragma once

#include "launcher/client/job_record.h"
#include "launcher/spec/enclosing_job.h"
#include "sched/config.h"

// Loads a cluster's inventory from a file, from another resource manager, or from this machine.
namespace ramify::client {

inline constexpr std::string_view config_variable = "RAMIFY_CONFIG";

Result<std::string> read_config_file(const std::filesystem::path& path);
Result<sched::Config> load_config(const std::filesystem::path& path);

// Describes the hardware that this process may use.
Result<sched::Node> detect_this_node(const std::string& name);

// With neither a file nor hosts, the nodes are this machine or virtual copies of it.
Result<sched::Inventory> load_inventory(const proto::ClusterConfig& config,
                                        const std::function<void(const std::string&)>& warn = {},
                                        const sched::FileReader& read = read_config_file);

// Makes the hosts of another resource manager's job the nodes of a cluster.
void add_hosts(const spec::EnclosingJob& job, proto::ClusterConfig& config);

}  // namespace ramify::client
