#include "launcher/cmd/ramify/schedule_chart.h"

#include <algorithm>

#include "base/host_list.h"
#include "base/text.h"

namespace ramify::cmd::native {
namespace {

constexpr std::size_t chart_width = 60;
constexpr std::size_t axis_marks = 4;
constexpr std::size_t max_lanes = 6;  // For the jobs that share a node.
constexpr char vacant = '.';

std::string draw_axis(Duration span) {
  std::string axis;
  for (std::size_t mark = 0; mark < axis_marks; ++mark) {
    const std::string label = mark == 0 ? "now" : "+" + format_duration(span * mark / axis_marks);
    axis += fmt::format("|{:{}}", label, chart_width / axis_marks - 1);
  }
  return axis + "|+" + format_duration(span);
}

// The span shows where each job begins and ends, and puts the marks at round times. A distant
// reservation must not squeeze the jobs into one column.
Duration span_of(const std::vector<ChartBar>& bars, sched::Time now) {
  using namespace std::chrono_literals;
  std::map<bool, Duration> latest;
  for (const ChartBar& bar : bars) {
    const Duration reach = bar.end != sched::never ? bar.end - now : (bar.start - now) * 5 / 4;
    if (reach > 0s)
      latest[bar.kind == ChartBar::reserved] =
          std::max(latest[bar.kind == ChartBar::reserved], reach);
  }
  const Duration mark = (latest.empty() ? 1h : latest.begin()->second) / axis_marks;
  Duration unit = mark > 1min ? 1min : 1s;
  if (mark > 2h) unit = 1h;
  return (mark / unit + (mark % unit > 0s || mark == 0s ? 1 : 0)) * unit * axis_marks;
}

std::vector<std::string> draw_lanes(const std::vector<ChartBar>& bars, sched::Time now,
                                    Duration span) {
  const auto column = [&](sched::Time time) -> std::size_t {
    return (std::clamp(time, now, now + span) - now) * chart_width / span;
  };
  std::vector<std::string> lanes(1, std::string(chart_width, vacant));
  std::size_t hidden = 0;
  for (const ChartBar& bar : bars) {
    const std::size_t first = column(bar.start);
    if (first == chart_width) continue;
    std::string mark(std::max(column(bar.end), first + 1) - first, static_cast<char>(bar.kind));
    if (bar.label.size() <= mark.size()) mark.replace(0, bar.label.size(), bar.label);
    if (bar.end > now + span) mark.back() = '>';

    auto lane = std::ranges::find_if(lanes, [&](const std::string& each) {
      return each.find_first_not_of(vacant, first) >= first + mark.size();
    });
    if (lane == lanes.end() && lanes.size() < max_lanes)
      lane = lanes.emplace(lane, chart_width, vacant);
    lane == lanes.end() ? void(++hidden) : void(lane->replace(first, mark.size(), mark));
  }
  if (hidden > 0) lanes.push_back(fmt::format("and {} more", hidden));
  return lanes;
}

}  // namespace

ScheduleChart draw_chart(const std::vector<ChartBar>& bars, sched::Time now) {
  std::map<std::string, std::vector<ChartBar>> by_node{{"", {}}};
  for (const ChartBar& bar : bars) {
    for (const std::string& node : expand_hosts(bar.hosts).value_or(std::vector<std::string>()))
      by_node[node].push_back({bar.kind, bar.label, "", bar.start, bar.end});
  }
  const Duration span = span_of(bars, now);
  ScheduleChart chart{draw_axis(span)};
  for (const auto& [node, own] : by_node) chart.lanes[node] = draw_lanes(own, now, span);
  return chart;
}

}  // namespace ramify::cmd::native
