#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/cmd/timeline/host_timeline.h"

namespace ramify::cmd::timeline {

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

// "0.4 ms", "312 ms", "1.25 s", "2m5s".
std::string format_seconds(Seconds time);
// Whether UTF-8 text must not be cut before this byte.
constexpr bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }
// Returns at most `max_size` bytes, with "..." at the end if it was cut.
std::string shorten(std::string_view text, std::size_t max_size);

}  // namespace ramify::cmd::timeline
