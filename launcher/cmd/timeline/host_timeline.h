#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "launcher/eventlog/parsed_events.h"

// Divides each host's time among the stages of a launch.
namespace ramify::cmd::timeline {

using eventlog::HostStage;
using eventlog::Seconds;

enum class Stage : std::uint8_t {
  agents,
  preparing,
  spawning,
  start_up,
  waiting,  // In the first fence, until the last host enters it.
  fence,
  running,
  ending,  // From when the last host's ranks ended.
};

inline constexpr std::array<std::string_view, number(Stage::ending) + 1> stage_names{
    "starting agents",    "preparing",   "spawning", "rank start-up",
    "waiting for others", "first fence", "running",  "ending"};

struct Span {
  Stage stage;
  Seconds from;
  Seconds to;
  bool finished;

  Seconds length() const { return to - from; }
};

// The time that one host spent in each stage of a step.
struct HostTimeline {
  std::string name;
  std::vector<Span> spans;  // In order. Only the last can be unfinished.

  std::optional<Stage> stuck_in() const;
  // When it finished the last stage up to `stage`, if it got through them all.
  std::optional<Seconds> through(Stage stage) const;
};

std::vector<HostTimeline> trace_hosts(const eventlog::ParsedEvents& events);

}  // namespace ramify::cmd::timeline
