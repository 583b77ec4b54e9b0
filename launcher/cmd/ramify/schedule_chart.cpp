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

}  // namespace

void ScheduleChart::add_node(const std::string& name, std::string unavailable_reason) {
  by_name_[name] = nodes_.size();
  nodes_.push_back({name, std::move(unavailable_reason)});
}

void ScheduleChart::add(const Bar& bar, std::string_view hosts) {
  for (const std::string& name : expand_hosts(hosts).value_or(std::vector<std::string>())) {
    nodes_[by_name_.at(name)].bars.push_back(bars_.size());
  }
  bars_.push_back(bar);
}

// The span shows where each job begins and ends, and puts the marks at round times. A distant
// reservation must not squeeze the jobs into one column.
Duration ScheduleChart::span() const {
  using namespace std::chrono_literals;
  std::map<bool, Duration> latest;
  for (const Bar& bar : bars_) {
    const Duration reach = bar.end != sched::never ? bar.end - now_ : (bar.start - now_) * 5 / 4;
    if (reach > 0s)
      latest[bar.kind == Kind::reserved] = std::max(latest[bar.kind == Kind::reserved], reach);
  }
  const Duration mark = (latest.empty() ? 1h : latest.begin()->second) / axis_marks;
  Duration unit = mark > 1min ? 1min : 1s;
  if (mark > 2h) unit = 1h;
  return (mark / unit + (mark % unit > 0s || mark == 0s ? 1 : 0)) * unit * axis_marks;
}

std::vector<std::string> ScheduleChart::draw_lanes(const Node& node, Duration span) const {
  const auto column = [&](sched::Time time) -> std::size_t {
    return (std::clamp(time, now_, now_ + span) - now_) * chart_width / span;
  };
  std::vector<std::string> lanes(1, std::string(chart_width, vacant));
  std::size_t hidden = 0;
  for (const std::size_t index : node.bars) {
    const Bar& bar = bars_[index];
    const std::size_t first = column(bar.start);
    if (first == chart_width) continue;
    std::string mark(std::max(column(bar.end), first + 1) - first, static_cast<char>(bar.kind));
    if (bar.label.size() <= mark.size()) mark.replace(0, bar.label.size(), bar.label);
    if (bar.end > now_ + span) mark.back() = '>';

    auto lane = std::ranges::find_if(lanes, [&](const std::string& each) {
      return each.find_first_not_of(vacant, first) >= first + mark.size();
    });
    if (lane == lanes.end() && lanes.size() < max_lanes)
      lane = lanes.emplace(lane, chart_width, vacant);
    lane == lanes.end() ? void(++hidden) : void(lane->replace(first, mark.size(), mark));
  }
  if (hidden > 0) lanes.push_back(fmt::format("and {} more", hidden));
  if (!node.unavailable_reason.empty()) lanes.front() += " " + node.unavailable_reason;
  return lanes;
}

std::string ScheduleChart::draw() const {
  const Duration whole = span();
  std::map<std::vector<std::string>, std::size_t> places;
  std::vector<std::pair<std::vector<std::string>, std::vector<std::string>>> groups;
  for (const Node& node : nodes_) {
    const auto [place, is_new] = places.try_emplace(draw_lanes(node, whole), groups.size());
    if (is_new) groups.emplace_back(std::vector<std::string>(), place->first);
    groups[place->second].first.push_back(node.name);
  }

  std::size_t margin = 0;
  for (const auto& [names, lanes] : groups) margin = std::max(margin, fold_hosts(names).size());
  std::string text = fmt::format("{:{}}  {}\n", "", margin, draw_axis(whole));
  for (const auto& [names, lanes] : groups) {
    for (const std::string& lane : lanes) {
      text +=
          fmt::format("{:{}}  {}\n", &lane == lanes.data() ? fold_hosts(names) : "", margin, lane);
    }
  }
  return text + "# running   = planned   / reserved   > goes on\n";
}

}  // namespace ramify::cmd::native
