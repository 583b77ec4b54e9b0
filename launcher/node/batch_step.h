#pragma once

#include <string>

#include "launcher/node/resource_map.h"

// A job's batch step, which runs its script.
namespace ramify::node {

// The body of a keeper that runs one script after another, as its daemon commands.
int keep_scripts(const ResourceMap& resource_map);

// What the keeper is to write to the script's standard error when the job is ended.
std::string end_notice(const proto::JobStart& start, const std::string& node,
                       const proto::JobResult& result);

}  // namespace ramify::node
