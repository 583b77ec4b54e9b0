#include <algorithm>

#include "launcher/cmd/timeline/model.h"

namespace ramify::cmd::timeline {
namespace {

// When the last host reached a stage, and whether all did.
struct Arrivals {
  std::optional<Seconds> last;
  bool all = true;
};

Arrivals arrivals(const eventlog::ParsedEvents& events, HostStage stage) {
  Arrivals found;
  for (const eventlog::HostEvents& host : events.hosts) {
    found.last = std::max(found.last, host.at(stage));
    found.all = found.all && host.at(stage);
  }
  return found;
}

using StageEnds = std::vector<std::pair<Stage, std::optional<Seconds>>>;

// Lists the host's stages, each with its end if the host got that far.
StageEnds stage_ends(const eventlog::ParsedEvents& events, const eventlog::HostEvents& host,
                     const Arrivals& fence_entries) {
  StageEnds ends{{Stage::agents, host.at(HostStage::linked)},
                 {Stage::preparing, host.at(HostStage::prepared)},
                 {Stage::spawning, host.at(HostStage::spawned)}};
  // If the step succeeded, a host that never entered the fence was not a member of it.
  const auto entered = host.at(HostStage::fence_entered);
  if (entered || (fence_entries.last && events.status != 0U)) {
    ends.emplace_back(Stage::start_up, entered);
    // Waiting is a stage of its own, or the first host to enter would seem the slowest in the
    // fence.
    const auto left = host.at(HostStage::fence_left);
    const auto all_entered = fence_entries.all ? fence_entries.last : std::nullopt;
    if (events.hosts.size() > 1)
      ends.emplace_back(Stage::waiting, left ? std::min(left, fence_entries.last) : all_entered);
    ends.emplace_back(Stage::fence, left);
  }
  ends.emplace_back(Stage::running, host.at(HostStage::ranks_ended));
  if (events.status) ends.emplace_back(Stage::ending, events.end);
  return ends;
}

}  // namespace

std::optional<Stage> HostTimeline::stuck_in() const {
  return spans.back().finished ? std::nullopt : std::optional(spans.back().stage);
}

std::optional<Seconds> HostTimeline::through(Stage stage) const {
  std::optional<Seconds> time;
  for (const Span& span : spans) {
    if (span.stage > stage) break;
    time = span.finished ? std::optional(span.to) : std::nullopt;
  }
  return time;
}

std::vector<HostTimeline> trace_hosts(const eventlog::ParsedEvents& events) {
  const Arrivals fence_entries = arrivals(events, HostStage::fence_entered);
  const Arrivals endings = arrivals(events, HostStage::ranks_ended);
  std::vector<HostTimeline> timelines;
  for (const eventlog::HostEvents& host : events.hosts) {
    std::vector<Span>& spans = timelines.emplace_back(HostTimeline{host.name}).spans;
    Seconds now{};
    for (const auto& [stage, end] : stage_ends(events, host, fence_entries)) {
      // An agent can record two stages out of order, and no span may run backwards.
      const Seconds stop =
          std::max(now, end.value_or(host.at(HostStage::ranks_ended).value_or(events.end)));
      if (stage == Stage::ending) now = std::max(now, *endings.last);
      spans.push_back({stage, now, stop, end.has_value()});
      if (!end) break;
      now = stop;
    }
  }
  return timelines;
}

}  // namespace ramify::cmd::timeline
