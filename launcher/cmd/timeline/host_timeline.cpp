#include "launcher/cmd/timeline/host_timeline.h"

#include <algorithm>

namespace ramify::cmd::timeline {
namespace {

// When the last host reached a stage, and whether all did.
struct Arrivals {
  std::optional<eventlog::Seconds> last;
  bool all = true;
};

Arrivals arrivals(const eventlog::ParsedEvents& events, eventlog::HostStage stage) {
  Arrivals found;
  for (const eventlog::HostEvents& host : events.hosts) {
    found.last = std::max(found.last, host.at(stage));
    found.all = found.all && host.at(stage);
  }
  return found;
}

class Tracer {
 public:
  explicit Tracer(const eventlog::ParsedEvents& events)
      : events_(events),
        entries_(arrivals(events, eventlog::HostStage::fence_entered)),
        endings_(arrivals(events, eventlog::HostStage::ranks_ended)) {}

  HostTimeline trace(const eventlog::HostEvents& host) const {
    HostTimeline timeline{host.name};
    eventlog::Seconds now{};
    for (const auto& [stage, end] : stage_ends(host)) {
      // An agent can note two stages out of order, and no span may run backwards.
      const eventlog::Seconds stop = std::max(
          now, end.value_or(host.at(eventlog::HostStage::ranks_ended).value_or(events_.end)));
      if (stage == Stage::ending) now = std::max(now, *endings_.last);
      timeline.spans.push_back({stage, now, stop, end.has_value()});
      if (!end) break;
      now = stop;
    }
    return timeline;
  }

 private:
  struct StageEnd {
    Stage stage;
    std::optional<eventlog::Seconds> end;
  };

  std::vector<StageEnd> stage_ends(const eventlog::HostEvents& host) const {
    std::vector<StageEnd> ends{{Stage::agents, host.at(eventlog::HostStage::linked)},
                               {Stage::preparing, host.at(eventlog::HostStage::prepared)},
                               {Stage::spawning, host.at(eventlog::HostStage::spawned)}};
    // In a step that went well, a host that never came to the fence had no business there.
    const auto entered = host.at(eventlog::HostStage::fence_entered);
    if (entered || (entries_.last && events_.status != 0U)) {
      ends.push_back({Stage::start_up, entered});
      if (events_.hosts.size() > 1) ends.push_back({Stage::waiting, end_of_waiting(host)});
      ends.push_back({Stage::fence, host.at(eventlog::HostStage::fence_left)});
    }
    ends.push_back({Stage::running, host.at(eventlog::HostStage::ranks_ended)});
    if (events_.status) ends.push_back({Stage::ending, events_.end});
    return ends;
  }

  // Kept apart from the fence, or the host that came first would seem the slowest in it.
  std::optional<eventlog::Seconds> end_of_waiting(const eventlog::HostEvents& host) const {
    if (const auto left = host.at(eventlog::HostStage::fence_left))
      return std::min(left, entries_.last);
    return entries_.all ? entries_.last : std::nullopt;
  }

  const eventlog::ParsedEvents& events_;
  Arrivals entries_;
  Arrivals endings_;
};

}  // namespace

std::optional<Stage> HostTimeline::stuck_in() const {
  return spans.back().finished ? std::nullopt : std::optional(spans.back().stage);
}

std::optional<eventlog::Seconds> HostTimeline::through(Stage stage) const {
  std::optional<eventlog::Seconds> time;
  for (const Span& span : spans) {
    if (span.stage > stage) break;
    time = span.finished ? std::optional(span.to) : std::nullopt;
  }
  return time;
}

std::vector<HostTimeline> trace_hosts(const eventlog::ParsedEvents& events) {
  const Tracer tracer(events);
  std::vector<HostTimeline> timelines;
  timelines.reserve(events.hosts.size());
  for (const eventlog::HostEvents& host : events.hosts) timelines.push_back(tracer.trace(host));
  return timelines;
}

}  // namespace ramify::cmd::timeline
