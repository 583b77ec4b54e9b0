#pragma once

#include <array>
#include <string_view>

#include "base/ids.h"
#include "launcher/eventlog/event_log.h"

// What the writer and the reader of events share.

namespace ramify::eventlog {

// docs/events.md says which changes need a new one.
inline constexpr std::uint32_t events_version = 1;

// The cause of a notice that says that each rank runs as an MPI job of its own.
inline constexpr std::string_view singletons_cause = "singletons";

inline constexpr std::array<std::string_view, number(HostStage::ranks_ended) + 1> host_stage_names{
    "linked", "prepared", "spawned", "fence_entered", "fence_left", "ranks_ended"};

}  // namespace ramify::eventlog
