#include "launcher/stacks/report.h"

#include <algorithm>
#include <array>
#include <deque>
#include <set>
#include <utility>

#include "base/host_list.h"
#include "base/text.h"

namespace ramify::stacks {
namespace {

constexpr std::size_t max_ranges_shown = 32;
constexpr std::size_t max_function_width = 48;
constexpr std::size_t max_function_length = 240;
constexpr std::size_t max_file_length = 80;

void shorten(std::string& text, std::size_t max_length) {
  if (text.size() > max_length) text.replace(max_length - 3, std::string::npos, "...");
}

struct RankGroup {
  RankSet ranks;
  HostSet hosts;
  std::string call;
  bool has_frames = false;
};

std::vector<RankGroup> group_ranks(const proto::QueryResult& result, bool by_call) {
  std::vector<RankGroup> groups;
  for (const proto::StackGroup& entry : result.groups()) {
    if (entry.stack().is_side_thread()) continue;
    // A rank that has been stopped within the call is not waiting in it.
    const std::string call(
        entry.stack().remark().empty() ? communication_call_of(entry.stack()).value_or("") : "");
    auto group =
        by_call && !call.empty() ? std::ranges::find(groups, call, &RankGroup::call) : groups.end();
    if (group == groups.end())
      group = groups.insert(group, {.call = call, .has_frames = !entry.stack().frames().empty()});
    group->ranks |= load_ranges<Rank>(entry.ranks());
    group->hosts |= load_ranges<HostId>(entry.hosts());
  }
  return groups;
}

std::string label_of_frame(const proto::StackFrame& frame) {
  const std::string name = frame.function().empty() ? "??" : frame.function();
  return frame.offset() > 0 ? fmt::format("{}+{:#x}", name, frame.offset()) : name;
}

std::string draw_outliers(const Outliers& outliers, const proto::InspectResponse& response) {
  const bool is_pair = outliers.others == 1;
  return fmt::format(
      "The odd {} {}: the other {} {}.\n",
      outliers.ranks.size() == 1 ? "one out is" : "ones out are",
      describe_ranks(outliers.ranks, outliers.hosts, response),
      is_pair ? "is" : fmt::format("{} are", outliers.others),
      outliers.others_call.empty() ? "at one place" : "in " + printable(outliers.others_call));
}

// Ranks in MPI_Finalize have given up on whatever the others wait for.
bool is_waiting(const RankGroup& group) { return !group.call.empty() && !is_finalize(group.call); }

}  // namespace

proto::StackFrame normalized(proto::StackFrame frame) {
  // PMPI_X and MPI_X are aliases, and a symbol table may give either.
  if (frame.function().starts_with("PMPI_")) frame.mutable_function()->erase(0, 1);
  shorten(*frame.mutable_function(), max_function_length);
  shorten(*frame.mutable_module(), max_file_length);
  shorten(*frame.mutable_file(), max_file_length);
  return frame;
}

// Any frame in an MPI library counts, since a call such as Open MPI's MPI_Finalize may leave none.
bool is_mpi(const proto::StackFrame& frame) {
  constexpr std::array libraries{"libmpi.", "libmpi_", "libmpich", "libmpifort.", "libmpicxx."};
  return frame.function().starts_with("MPI_") ||
         (!frame.function().empty() && std::ranges::any_of(libraries, [&](const char* library) {
           return frame.module().starts_with(library);
         }));
}

bool is_system(const proto::StackFrame& frame) {
  constexpr std::array libraries{"libc.",     "libc-", "libpthread", "librt",
                                 "libstdc++", "ld-",   "vdso"};
  return frame.module() == kernel_module ||
         std::ranges::any_of(
             libraries, [&](const char* library) { return frame.module().starts_with(library); });
}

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
    stack.set_remark(outer_frames_remark);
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

std::optional<std::string_view> communication_call_of(const proto::Stack& stack) {
  if (const auto call = mpi_call_of(stack)) return call;
  for (int i = stack.frames_size(); i-- > 0;) {
    const std::string_view function = stack.frames(i).function();
    if (function.starts_with("c10d::") || function.starts_with("gloo::") ||
        (function.starts_with("nccl") && stack.frames(i).module().starts_with("lib")))
      return function.substr(0, function.find('('));
  }
  return std::nullopt;
}

bool is_finalize(std::string_view call) { return lowercase(call).find("mpi_finalize") != npos; }

Outliers find_outliers(const proto::QueryResult& result) {
  std::vector<RankGroup> groups = group_ranks(result, true);
  if (groups.size() == 1) groups = group_ranks(result, false);
  if (groups.size() < 2) return {};
  std::ranges::stable_sort(groups, std::greater(), [](const RankGroup& group) {
    return std::pair(group.ranks.size(), is_waiting(group));
  });

  const RankGroup& majority = groups.front();
  Outliers outliers{.others = majority.ranks.size(), .others_call = majority.call};
  bool others_wait_alone = is_waiting(majority);
  for (const RankGroup& group : std::span(groups).subspan(1)) {
    outliers.ranks |= group.ranks;
    outliers.hosts |= group.hosts;
    others_wait_alone &= !is_waiting(group);
  }
  // If the ranks are split evenly, the outliers are those that keep the others waiting.
  const bool is_clear = outliers.others + (others_wait_alone ? 1 : 0) > outliers.ranks.size();
  return majority.has_frames && is_clear ? outliers : Outliers();
}

std::string describe_ranks(const RankSet& ranks, const HostSet& hosts,
                           const proto::InspectResponse& response) {
  RankSet shown;
  for (const Range range : ranks.ranges().first(std::min(ranks.ranges().size(), max_ranges_shown)))
    shown.insert(range);
  const std::uint32_t hidden = ranks.size() - shown.size();
  return fmt::format("{} {}{} on {}", ranks.size() == 1 ? "rank" : "ranks", shown.to_string(),
                     hidden > 0 ? fmt::format(" and {} more", hidden) : "",
                     fold_hosts(names_of(hosts, response)));
}

std::string location_of_frame(const proto::StackFrame& frame) {
  return frame.file().empty() ? frame.module() : fmt::format("{}:{}", frame.file(), frame.line());
}

std::string draw_group(const proto::StackGroup& group, const proto::InspectResponse& response) {
  const proto::Stack& stack = group.stack();
  const RankSet ranks = load_ranges<Rank>(group.ranks());
  std::string text = describe_ranks(ranks, load_ranges<HostId>(group.hosts()), response);
  if (ranks.size() > 1) text += fmt::format(" ({} ranks)", ranks.size());
  if (stack.is_side_thread())
    text += stack.is_child_process() ? ", in a child process" : ", in another thread";
  if (stack.frames().empty()) return fmt::format("{}\n  no stack: {}\n", text, stack.remark());
  if (!stack.remark().empty()) text += ": " + stack.remark();
  text += '\n';

  std::size_t width = 0;
  for (const proto::StackFrame& frame : stack.frames())
    width = std::clamp(label_of_frame(frame).size(), width, max_function_width);
  for (const proto::StackFrame& frame : stack.frames()) {
    const std::string line =
        fmt::format("{:{}}  {}", label_of_frame(frame), width, location_of_frame(frame));
    text += fmt::format("  {}\n", printable(trim(line)));
  }
  return text;
}

// The rarest stacks and the conclusion come last, where they stay on the screen.
std::string draw_stacks(const proto::InspectResponse& response) {
  std::string text;
  for (const bool side_threads : {true, false}) {
    for (const proto::StackGroup& group : response.result().groups()) {
      if (group.stack().is_side_thread() != side_threads) continue;
      text += (text.empty() ? "" : "\n") + draw_group(group, response);
    }
  }
  const Outliers outliers = find_outliers(response.result());
  return outliers.ranks.empty() ? text : text + '\n' + draw_outliers(outliers, response);
}

std::string describe_silent_hosts(const proto::InspectResponse& response) {
  if (response.silent_hosts().empty()) return "";
  return fmt::format(
      "{} did not answer, so some ranks are missing. An agent may be starting, stopped or cut off",
      fold_hosts(names_of(load_ranges<HostId>(response.silent_hosts()), response)));
}

std::vector<std::string> names_of(const HostSet& hosts, const proto::InspectResponse& response) {
  const HostSet known({0, static_cast<std::uint32_t>(response.host_names_size())});
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const HostId host : (hosts & known).members()) {
    const std::string& name = response.host_names(static_cast<int>(host));
    if (seen.insert(name).second) names.push_back(name);
  }
  return names;
}

}  // namespace ramify::stacks
