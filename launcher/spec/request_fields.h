#pragma once

#include <initializer_list>

#include "sched/messages.pb.h"

namespace ramify::spec {

// Whether a request sets no field but these, which are given by number. A caller thus lists what it
// can handle, and a field that is added to the schema later is not overlooked.
bool sets_only(const proto::ResourceRequest& request, std::initializer_list<int> fields);

}  // namespace ramify::spec
