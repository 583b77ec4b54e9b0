#include "launcher/stacks/hang_report.h"

#include <algorithm>
#include <ranges>

#include "base/host_list.h"
#include "base/text.h"
#include "launcher/stacks/python_frames.h"
#include "launcher/stacks/report.h"

namespace ramify::stacks {
namespace {

using proto::Stack;
using proto::StackGroup;

constexpr std::size_t max_groups_shown = 4;  // Of the culprits, and again of the other ranks.

// Some groups of equal stacks, the largest first.
struct Selection {
  std::vector<const StackGroup*> groups;
  RankSet ranks;
  HostSet hosts;

  void add(const StackGroup& group) {
    groups.push_back(&group);
    ranks |= load_ranges<Rank>(group.ranks());
    hosts |= load_ranges<HostId>(group.hosts());
  }

  Selection where(const std::function<bool(const Stack&)>& test) const {
    Selection chosen;
    for (const StackGroup* group : groups) {
      if (test(group->stack())) chosen.add(*group);
    }
    return chosen;
  }

  Selection within(const RankSet& some) const {
    Selection chosen;
    for (const StackGroup* group : groups) {
      if ((load_ranges<Rank>(group->ranks()) - some).empty()) chosen.add(*group);
    }
    return chosen;
  }

  bool empty() const { return groups.empty(); }
  const Stack& commonest() const { return groups.front()->stack(); }
};

bool is_held(const Stack& stack) {
  return stack.condition() == Stack::STOPPED || stack.condition() == Stack::UNINTERRUPTIBLE;
}

bool awaits_peers(const Stack& stack) { return communication_call_of(stack).has_value(); }

// Returns the call if every rank is in it.
std::optional<std::string_view> common_call(const Selection& selection) {
  if (selection.empty()) return std::nullopt;
  const auto call = communication_call_of(selection.commonest());
  const auto others =
      selection.where([&](const Stack& stack) { return communication_call_of(stack) != call; });
  return others.empty() ? call : std::nullopt;
}

RankSet outliers_of(const Selection& selection) {
  proto::QueryResult result;
  for (const StackGroup* group : selection.groups) *result.add_groups() = *group;
  return find_outliers(result).ranks;
}

// A rank that waits for its peers is a victim, however few are with it. So numbers decide only
// among ranks that all do so, or of which none does.
Selection find_culprits(const Selection& living) {
  if (Selection held = living.where(is_held); !held.empty())
    return held.ranks == living.ranks && living.ranks.size() > 1 ? Selection() : held;
  const Selection traced = living.where([](const Stack& stack) {
    return stack.condition() == Stack::NORMAL && !stack.frames().empty();
  });
  Selection untraced =
      living.where([](const Stack& stack) { return stack.condition() == Stack::UNTRACED; });
  const Selection waiting = traced.where(awaits_peers);
  if (waiting.empty())
    return living.ranks.size() == 1
               ? living
               : living.within(outliers_of(traced.empty() ? untraced : traced));
  if (waiting.ranks != traced.ranks) return traced.within(traced.ranks - waiting.ranks);
  // An untraced rank that spun in MPI as the others do would have counted as working.
  if (!untraced.empty() && mpi_call_of(waiting.commonest())) return untraced;
  return common_call(waiting) ? Selection() : waiting.within(outliers_of(waiting));
}

// Returns the index of the frame that the user is most likely to know. There must be a frame.
int telling_frame(const Stack& stack) {
  const auto& frames = stack.frames();
  const std::array<bool (*)(const proto::StackFrame&), 4> tests{
      [](const auto& frame) {
        return frame.module() == python_module && !frame.is_python_library();
      },
      [](const auto& frame) { return frame.module() == python_module; },
      [](const auto& frame) {
        return !frame.function().empty() && !is_system(frame) && !is_mpi(frame) &&
               !is_python_interpreter(frame.module());
      },
      [](const auto& frame) { return !frame.function().empty(); }};
  for (const auto test : tests) {
    if (const auto frame = std::ranges::find_if(frames, test); frame != frames.end())
      return static_cast<int>(frame - frames.begin());
  }
  return 0;
}

// "solve (solver.c:14)", or "MPI_Recv, called from solve (solver.c:14)".
std::string place_of(const Stack& stack) {
  const proto::StackFrame& frame = stack.frames(telling_frame(stack));
  const std::string name = frame.function().empty() ? "an unnamed function" : frame.function();
  const auto call = communication_call_of(stack);
  if (call && name.starts_with(*call)) return std::string(*call);
  return fmt::format("{}{} ({})", call ? fmt::format("{}, called from ", *call) : "", name,
                     location_of_frame(frame));
}

// Idle workers are deep in a library, so this takes the child that is nearest to the user's code.
std::string describe_child(const Selection& children) {
  if (children.empty()) return "";
  const StackGroup* nearest = std::ranges::min(
      children.groups, {}, [](const StackGroup* group) { return telling_frame(group->stack()); });
  return ", with a child process in " + place_of(nearest->stack());
}

// "rank 2 on n2 is in solve (solver.c:14)".
std::string describe_culprits(const Selection& culprits, const proto::InspectResponse& response) {
  const std::string who =
      fmt::format("{} {}", describe_ranks(culprits.ranks, culprits.hosts, response),
                  culprits.ranks.size() == 1 ? "is" : "are");
  const Stack& stack = culprits.commonest();
  if (culprits.groups.size() > 1) return who + " stuck in different places";
  if (stack.frames().empty()) return fmt::format("{} stuck ({})", who, stack.remark());
  return fmt::format("{} {}in {}", who,
                     stack.condition() == Stack::STOPPED ? "stopped by a signal " : "",
                     place_of(stack));
}

std::string describe_victims(const Selection& victims) {
  if (victims.empty()) return "";
  const std::uint32_t count = victims.ranks.size();
  const auto call = common_call(victims);
  return fmt::format(", while the other {}{}",
                     count == 1 ? "rank waits" : fmt::format("{} wait", count),
                     call ? fmt::format(" in {}", *call) : "");
}

std::string describe_deadlock(const Selection& living, const Selection& exited,
                              const proto::InspectResponse& response) {
  std::string text = living.groups.size() > 1 ? "no rank stands out" : "all ranks look alike";
  if (const auto call = common_call(living)) text = fmt::format("all ranks wait in {}", *call);
  text += ", so Ramify cannot tell which is to blame";
  if (exited.empty()) return text;
  return fmt::format("{}. They may wait for {}, which exited earlier", text,
                     describe_ranks(exited.ranks, exited.hosts, response));
}

bool lacks_python_frames(const Stack& stack) {
  return std::ranges::any_of(stack.frames(), is_python_interpreter, &proto::StackFrame::module);
}

std::string draw_some(const Selection& selection, const proto::InspectResponse& response) {
  std::string text;
  for (const StackGroup* group : selection.groups | std::views::take(max_groups_shown))
    text += draw_group(*group, response) + '\n';
  if (selection.groups.size() <= max_groups_shown) return text;
  return text + fmt::format("and {}\n\n",
                            count_of(selection.groups.size() - max_groups_shown, "other stack"));
}

}  // namespace

HangReport explain_hang(const proto::InspectResponse& response, Duration timeout) {
  Selection all;
  for (const StackGroup& group : response.result().groups()) all.add(group);
  const Selection exited =
      all.where([](const Stack& stack) { return stack.condition() == Stack::EXITED; });
  const Selection living = all.where([](const Stack& stack) {
    return !stack.is_side_thread() && stack.condition() != Stack::EXITED;
  });
  // The ranks that answer may all be waiting for those of a silent host.
  const HostSet silent = load_ranges<HostId>(response.silent_hosts());
  const Selection culprits = silent.empty() ? find_culprits(living) : Selection();
  const Selection victims = living.within(living.ranks - culprits.ranks);
  const Selection children = all.where(&Stack::is_child_process).within(culprits.ranks);

  StepResult result{.status = status::timed_out, .reason = EndReason::hung};
  if (!silent.empty()) {
    result.detail = fmt::format("{} did not answer, and the other hosts' ranks wait",
                                fold_hosts(names_of(silent, response)));
    if (silent.size() == 1) result.host = silent.members().front();
  } else if (culprits.empty()) {
    result.detail = describe_deadlock(living, exited, response);
  } else {
    result.detail = describe_culprits(culprits, response) + describe_child(children) +
                    describe_victims(victims);
    if (culprits.hosts.size() == 1) {
      result.rank = Rank{culprits.ranks.ranges().front().first};
      result.host = culprits.hosts.members().front();
    }
  }
  result.detail = printable(result.detail);
  result.message =
      fmt::format("the step hung for {}: {}. If such a wait is normal, raise --hang-timeout",
                  format_duration(timeout), result.detail);
  if (!living.where(lacks_python_frames).empty())
    result.message +=
        ". To see Python's functions, put a py-spy that knows this Python on the ranks' PATH";
  const std::string stacks =
      draw_some(victims, response) + draw_some(culprits, response) + draw_some(children, response);
  return {std::string(trim(stacks)), std::move(result)};
}

}  // namespace ramify::stacks
