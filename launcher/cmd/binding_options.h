#pragma once

#include <string_view>

#include "cgroup/affinity/binding_map.h"
#include "launcher/cmd/parser.h"
#include "sched/messages.pb.h"

// The options of 'ramify run' that pin ranks to CPUs and memory.
namespace ramify::cmd {

void declare_binding_options(Parser& parser, cgroup::affinity::Binding& binding);
// Once all options have been read, adds what the request implies and refuses contradictions.
Status complete_binding(cgroup::affinity::Binding& binding, const proto::ResourceRequest& request);

// Such as "0-3,8".
Result<CpuSet> parse_cpu_list(std::string_view text);

}  // namespace ramify::cmd
