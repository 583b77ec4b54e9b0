#pragma once

#include <string>

#include "cgroup/affinity/binding_map.h"

namespace ramify::cgroup::affinity {

// A line about the machine, a picture of its cores with the ranks on each, and a table of the
// seats. It has no final newline, and always fits into one message.
std::string draw_bindings(const BindingInput& input, const BindingMap& bindings);

}  // namespace ramify::cgroup::affinity
