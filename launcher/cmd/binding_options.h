#pragma once

#include <string_view>

#include "cgroup/affinity/cpu_binding.h"
#include "launcher/cmd/parser.h"

namespace ramify::cmd {

void declare_binding_options(Parser& parser, cgroup::affinity::Binding& binding);
// Refuses options that contradict each other, once all have been read.
Status check_binding_options(const cgroup::affinity::Binding& binding);

// Such as "0-3,8".
Result<CpuSet> parse_cpu_list(std::string_view text);

}  // namespace ramify::cmd
