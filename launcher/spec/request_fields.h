#pragma once

#include <initializer_list>

#include "sched/messages.pb.h"

namespace ramify::spec {

// Whether a message sets no field but these, which are given by number. A caller thus lists what it
// can handle, and a field that is added to the schema later is not overlooked.
bool sets_only(const google::protobuf::MessageLite& message, std::initializer_list<int> fields);

// Clears the fields with these numbers, and then sets those that `from` has.
void replace_fields(google::protobuf::MessageLite& message,
                    const google::protobuf::MessageLite& from,
                    const google::protobuf::RepeatedField<int>& fields);

}  // namespace ramify::spec
