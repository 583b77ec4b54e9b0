#include "launcher/stacks/frames.h"

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

namespace ramify::stacks {
namespace {

constexpr std::size_t max_function_length = 240;
constexpr std::size_t max_file_length = 80;

// Any frame in an MPI library counts, since a call such as Open MPI's MPI_Finalize may leave none.
bool is_mpi(const proto::StackFrame& frame) {
  constexpr std::array libraries{"libmpi.", "libmpi_", "libmpich", "libmpifort.", "libmpicxx."};
  return frame.function().starts_with("MPI_") ||
         (!frame.function().empty() && std::ranges::any_of(libraries, [&](const char* library) {
           return frame.module().starts_with(library);
         }));
}

void shorten(std::string& text, std::size_t max_length) {
  if (text.size() > max_length) text.replace(max_length - 3, std::string::npos, "...");
}

proto::StackFrame normalized(proto::StackFrame frame) {
  // PMPI_X and MPI_X are aliases, and a symbol table may give either.
  if (frame.function().starts_with("PMPI_")) frame.mutable_function()->erase(0, 1);
  shorten(*frame.mutable_function(), max_function_length);
  shorten(*frame.mutable_module(), max_file_length);
  shorten(*frame.mutable_file(), max_file_length);
  return frame;
}

}  // namespace

proto::Stack choose_frames(std::size_t depth,
                           const std::function<proto::StackFrame(std::size_t)>& look_up,
                           bool mpi_frames) {
  std::deque<proto::StackFrame> frames;
  bool has_main = false;
  while (depth > 0) {
    proto::StackFrame frame = normalized(look_up(--depth));
    if (frame.function() == "main" && !std::exchange(has_main, true)) frames.clear();
    frames.push_front(std::move(frame));
    if (!mpi_frames && is_mpi(frames.front())) break;
  }

  proto::Stack stack;
  if (frames.size() > max_frames) {
    frames.resize(max_frames);
    stack.set_remark("the outer frames are left out");
  }
  stack.mutable_frames()->Add(frames.begin(), frames.end());
  return stack;
}

std::optional<std::string_view> mpi_call_of(const proto::Stack& stack) {
  for (int i = stack.frames_size(); i-- > 0;) {
    if (is_mpi(stack.frames(i))) return stack.frames(i).function();
  }
  return std::nullopt;
}

}  // namespace ramify::stacks
