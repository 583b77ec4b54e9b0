#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "launcher/eventlog/parsed_events.h"

// The timeline of a launch: how each host's time divides among the stages, and its drawings.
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

// How long a stage took on the hosts that finished it.
struct StageRow {
  Stage stage;
  Seconds median;
  Seconds slowest;
  std::string slowest_hosts;  // Empty for stages in which hosts only wait for others.
};

// What the text and the SVG both show. Its size does not grow with the number of hosts.
struct TimelineModel {
  std::string title;
  std::string outcome;
  std::vector<StageRow> stages;
  // The length of a full bar: the longest stage of the launch, which running would dwarf.
  Seconds full_bar;
  std::vector<std::string> remarks;  // Hosts that did not finish, and what the file lacks.
  std::vector<eventlog::Marker> markers;

  std::size_t host_count;
  std::vector<HostTimeline> slowest_hosts;  // The last to be ready comes first.
  std::optional<HostTimeline> median_host;  // Set if not all hosts are shown.
  std::optional<Seconds> launched;          // When the last host began running, if all did.
  Seconds end;
};

TimelineModel make_model(const eventlog::ParsedEvents& events);
std::string draw_text(const TimelineModel& model);
std::string draw_svg(const TimelineModel& model);  // The document is self-contained.

// "0.4 ms", "312 ms", "1.25 s", "2m5s".
std::string format_seconds(Seconds time);
// Whether UTF-8 text must not be cut before this byte.
constexpr bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }
// Returns at most `max_size` bytes, with "..." at the end if it was cut.
std::string shorten(std::string_view text, std::size_t max_size);

}  // namespace ramify::cmd::timeline
