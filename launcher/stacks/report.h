#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/range_set.h"
#include "launcher/stacks/messages.pb.h"

// Chooses which frames of a stack are shown, finds the outliers among merged stacks, and formats
// them as text. It does no I/O.
namespace ramify::stacks {

inline constexpr int max_frames = 100;
inline constexpr const char* outer_frames_remark = "the outer frames are left out";
inline constexpr const char* kernel_module = "kernel";

// The stack from `main` to the call into MPI. Ranks that wait in one call spin through dozens of
// MPI's own functions, and would seldom look alike.
//
// Frames count from the innermost, and are looked up only if they matter, since that can mean
// reading a library's debugging information.
proto::Stack choose_frames(std::size_t depth,
                           const std::function<proto::StackFrame(std::size_t)>& look_up,
                           bool mpi_frames);

// Shortens the frame's texts, and gives each MPI function one name.
proto::StackFrame normalized(proto::StackFrame frame);
bool is_mpi(const proto::StackFrame& frame);
// Whether the frame is in the C or C++ library, the vDSO or the kernel.
bool is_system(const proto::StackFrame& frame);

// The function by which the stack enters MPI.
std::optional<std::string_view> mpi_call_of(const proto::Stack& stack);
// The same for MPI, or else for PyTorch's c10d, Gloo or NCCL.
std::optional<std::string_view> communication_call_of(const proto::Stack& stack);
bool is_finalize(std::string_view call);

// The ranks that are not where most are.
struct Outliers {
  RankSet ranks;
  HostSet hosts;
  std::uint32_t others = 0;
  std::string others_call;  // Empty unless the others are in a communication call.
};

// Ranks in one communication call count as alike, from wherever they called it, unless all are in
// it. Without a majority there are no outliers.
Outliers find_outliers(const proto::QueryResult& result);

// "ranks 0-4,6 on n[1-2]".
std::string describe_ranks(const RankSet& ranks, const HostSet& hosts,
                           const proto::InspectResponse& response);
// "solver.c:14", or else the module.
std::string location_of_frame(const proto::StackFrame& frame);
std::string draw_group(const proto::StackGroup& group, const proto::InspectResponse& response);
std::string draw_stacks(const proto::InspectResponse& response);
// Empty if every host has answered.
std::string describe_silent_hosts(const proto::InspectResponse& response);

// Each name once, though spawned ranks give a host several numbers.
std::vector<std::string> names_of(const HostSet& hosts, const proto::InspectResponse& response);

}  // namespace ramify::stacks
