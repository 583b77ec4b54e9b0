#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "launcher/cmd/timeline/model.h"

namespace ramify::cmd::timeline {
namespace {

constexpr std::size_t bar_columns = 24;

std::string text_bar(const StageRow& row, Seconds full_bar) {
  const auto columns = [&](Seconds time) {
    return static_cast<std::size_t>(std::lround(std::min(time / full_bar, 1.0) * bar_columns));
  };
  std::string bar(columns(row.median), '#');
  bar.resize(columns(row.slowest), '-');
  if (row.slowest > full_bar) bar.back() = '>';
  return bar;
}

std::string table_line(std::string_view stage, std::string_view median, std::string_view slowest,
                       std::string_view bar, std::string_view hosts) {
  const std::string line = fmt::format("{:<18} {:>8} {:>8}  {:<{}}  {}", stage, median, slowest,
                                       bar, bar_columns, hosts);
  return fmt::format("{}\n", trim(line));
}

}  // namespace

std::string draw_text(const TimelineModel& model) {
  std::string page = fmt::format("{}\n{}\n", model.title, model.outcome);
  if (!model.stages.empty()) {
    page += '\n' + table_line("Stage", "Median", "Slowest", "# median  - slowest", "Slowest hosts");
  }
  for (const StageRow& row : model.stages) {
    page +=
        table_line(stage_names.at(number(row.stage)), format_seconds(row.median),
                   format_seconds(row.slowest), text_bar(row, model.full_bar), row.slowest_hosts);
  }

  if (!model.remarks.empty()) page += '\n';
  for (const std::string& remark : model.remarks) page += remark + '\n';

  if (!model.markers.empty()) page += '\n';
  for (const eventlog::Marker& marker : model.markers) {
    page += fmt::format("{:>8}  {}{}\n", format_seconds(marker.time),
                        marker.is_failure() ? "failure: " : "", marker.text);
  }
  return page;
}

}  // namespace ramify::cmd::timeline
