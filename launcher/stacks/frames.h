#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "launcher/stacks/messages.pb.h"

// Chooses which of a thread's stack frames are shown. It does no I/O.
namespace ramify::stacks {

inline constexpr int max_frames = 100;

// The stack from `main` to the call into MPI. Ranks that wait in one call spin through dozens of
// MPI's own functions, and would seldom look alike.
//
// Frames count from the innermost, and are looked up only if they matter, since that can mean
// reading a library's debugging information.
proto::Stack choose_frames(std::size_t depth,
                           const std::function<proto::StackFrame(std::size_t)>& look_up,
                           bool mpi_frames);

// The function by which the stack enters MPI.
std::optional<std::string_view> mpi_call_of(const proto::Stack& stack);

}  // namespace ramify::stacks
