#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "launcher/cmd/timeline/model.h"

namespace ramify::cmd::timeline {
namespace {

using namespace std::chrono_literals;

// In pixels.
constexpr double page_width = 960;
constexpr double margin = 24;
constexpr double row_height = 20;
constexpr double bar_height = 14;
constexpr double plot_left = 200;
constexpr double plot_width = page_width - plot_left - 2 * margin;
constexpr double stage_bar_left = 340;
constexpr double stage_bar_width = 280;

// Okabe and Ito's colours, which the colour-blind can tell apart, for the work of the launch.
constexpr std::array<std::string_view, stage_names.size()> stage_colours{
    "#0072b2", "#56b4e9", "#009e73", "#e69f00", "#d0d4da", "#cc79a7", "#e6e2b8", "#6b7280"};

constexpr std::string_view svg_head = R"svg(<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}">
<title>{2}</title>
<style>
text {{ font: 12px sans-serif; fill: #1f2937 }}
.title {{ font-size: 16px; font-weight: bold }}
.head {{ font-weight: bold }}
.faint {{ fill: #6b7280 }}
.bad {{ fill: #b91c1c }}
.right {{ text-anchor: end }}
.centre {{ text-anchor: middle }}
.grid {{ stroke: #e5e7eb }}
.signal {{ stroke: #1f2937; stroke-dasharray: 2 3 }}
.failure {{ stroke: #b91c1c; stroke-width: 1.5 }}
.tail {{ fill-opacity: 0.35 }}
.unfinished {{ fill-opacity: 0.35; stroke: #b91c1c; stroke-dasharray: 3 2 }}
</style>
<rect width="100%" height="100%" fill="#ffffff"/>
)svg";

std::string escape_xml(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (std::string_view("<>&\"'").find(c) == npos) {
      escaped += c;
    } else {
      escaped += fmt::format("&#{};", int{c});
    }
  }
  return escaped;
}

// Removes as much from the front of `text` as fits across the page, since SVG does not wrap.
std::string_view take_line(std::string_view& text) {
  constexpr std::size_t columns = 120;
  std::size_t size = text.size() <= columns ? text.size() : text.rfind(' ', columns);
  if (size == npos || size == 0) {
    size = columns;
    while (continues_character(text[size])) --size;
  }
  const std::string_view line = text.substr(0, size);
  text = trim(text.substr(size));
  return line;
}

// Collects SVG elements in rows, from the top down.
class Canvas {
 public:
  double top() const { return top_; }
  void advance(double rows = 1) { top_ += rows * row_height; }

  void text(double x, std::string_view content, std::string_view style = "") {
    body_ += fmt::format(R"(<text x="{:.1f}" y="{}" class="{}">{}</text>{})", x, top_ + 14, style,
                         escape_xml(content), '\n');
  }

  void paragraph(double x, std::string_view content, std::string_view style = "") {
    do {
      text(x, take_line(content), style);
      advance();
    } while (!content.empty());
  }

  // A browser shows `tip` under the pointer.
  void bar(double x, double width, Stage stage, std::string_view tip, std::string_view style = "") {
    body_ += fmt::format(
        R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" fill="{}" class="{}">)"
        "<title>{}</title></rect>\n",
        x, top_ + 3, width, bar_height, stage_colours.at(number(stage)), style, escape_xml(tip));
  }

  void rule(double x, double from, double to, std::string_view style) {
    body_ += fmt::format(R"(<line x1="{0:.1f}" y1="{1}" x2="{0:.1f}" y2="{2}" class="{3}"/>{4})", x,
                         from, to, style, '\n');
  }

  std::string document(std::string_view title) const {
    return fmt::format(svg_head, page_width, top_ + margin, escape_xml(title)) + body_ + "</svg>\n";
  }

 private:
  std::string body_;
  double top_ = margin;
};

// The time axis. It ends soon after the launch, which a long run would otherwise make invisible.
class Axis {
 public:
  explicit Axis(const TimelineModel& model)
      : end_(std::max<Seconds>(std::min(model.end, model.launched.value_or(model.end) * 1.5),
                               1ms)) {}

  Seconds end() const { return end_; }
  double x(Seconds time) const { return plot_left + std::min(time / end_, 1.0) * plot_width; }

  // The spacing is 1, 2 or 5 times a power of ten, which gives four to ten ticks.
  Seconds tick() const {
    const Seconds decade(std::pow(10, std::floor(std::log10(end_.count()))));
    if (end_ < 2 * decade) return decade / 5;
    return end_ < 5 * decade ? decade / 2 : decade;
  }

  std::string label(Seconds time) const {
    return end_ < 1s ? fmt::format("{:g} ms", time / 1ms) : fmt::format("{:g} s", time.count());
  }

 private:
  Seconds end_;
};

void draw_stages(Canvas& canvas, const TimelineModel& model) {
  constexpr double median_right = stage_bar_left - 90;
  constexpr double slowest_right = stage_bar_left - 16;
  constexpr double hosts_left = stage_bar_left + stage_bar_width + 24;
  const auto width = [&](Seconds time) {
    return std::min(time / model.full_bar, 1.0) * stage_bar_width;
  };

  canvas.text(margin, "Stage", "head");
  canvas.text(median_right, "Median", "head right");
  canvas.text(slowest_right, "Slowest", "head right");
  canvas.text(stage_bar_left, "solid: median, pale: slowest", "faint");
  canvas.text(hosts_left, "Slowest hosts", "head");
  canvas.advance();
  for (const StageRow& row : model.stages) {
    canvas.text(margin, stage_names.at(number(row.stage)));
    canvas.text(median_right, format_seconds(row.median), "right");
    canvas.text(slowest_right, format_seconds(row.slowest), "right");
    canvas.bar(stage_bar_left, width(row.slowest), row.stage, "slowest", "tail");
    canvas.bar(stage_bar_left, width(row.median), row.stage, "median");
    if (row.slowest > model.full_bar) canvas.text(stage_bar_left + stage_bar_width + 3, "»");
    canvas.text(hosts_left, shorten(row.slowest_hosts, 44));
    canvas.advance();
  }
  canvas.advance();
}

void draw_host(Canvas& canvas, const Axis& axis, const HostTimeline& host, std::string_view label) {
  canvas.text(plot_left - 8, label, host.stuck_in() ? "right bad" : "right");
  for (const Span& span : host.spans) {
    if (span.from > axis.end()) break;
    const std::string tip =
        fmt::format("{}: {}, {}{}", shorten(host.name, 255), stage_names.at(number(span.stage)),
                    format_seconds(span.length()), span.finished ? "" : ", unfinished");
    canvas.bar(axis.x(span.from), axis.x(span.to) - axis.x(span.from), span.stage, tip,
               span.finished ? "" : "unfinished");
  }
  if (host.spans.back().to > axis.end()) canvas.text(axis.x(axis.end()) + 3, "»");
  canvas.advance();
}

void draw_hosts(Canvas& canvas, const TimelineModel& model) {
  const std::size_t shown = model.slowest_hosts.size();
  const std::string heading =
      model.median_host ? fmt::format("The {} slowest of {} hosts", shown, model.host_count)
                        : "Hosts, slowest first";
  canvas.paragraph(margin, heading, "head");

  const Axis axis(model);
  const double top = canvas.top() + row_height;
  const double bottom =
      top + row_height * (static_cast<double>(shown) + (model.median_host ? 1.5 : 0));
  for (int i = 0; i * axis.tick() <= axis.end(); ++i) {
    canvas.text(axis.x(i * axis.tick()), axis.label(i * axis.tick()), "faint centre");
    canvas.rule(axis.x(i * axis.tick()), top, bottom, "grid");
  }
  canvas.advance();

  for (const HostTimeline& host : model.slowest_hosts) {
    draw_host(canvas, axis, host, shorten(host.name, 24));
  }
  if (const auto& median = model.median_host) {
    canvas.advance(0.5);
    draw_host(canvas, axis, *median, "median: " + shorten(median->name, 16));
  }
  for (const eventlog::Marker& marker : model.markers) {
    if (marker.time > axis.end()) continue;
    canvas.rule(axis.x(marker.time), top, bottom, marker.is_failure() ? "failure" : "signal");
  }
  canvas.advance(0.5);
}

void draw_legend(Canvas& canvas) {
  constexpr std::size_t columns = 4;
  for (std::size_t i = 0; i < stage_names.size(); ++i) {
    const double x = plot_left + static_cast<double>(i % columns) * plot_width / columns;
    canvas.bar(x, bar_height, static_cast<Stage>(i), stage_names.at(i));
    canvas.text(x + bar_height + 6, stage_names.at(i));
    if (i % columns == columns - 1) canvas.advance();
  }
  canvas.paragraph(plot_left,
                   "Red outline: unfinished.  Red line: the failure.  Dotted line: a signal or "
                   "notice.  »: goes on.",
                   "faint");
}

}  // namespace

std::string draw_svg(const TimelineModel& model) {
  Canvas canvas;
  canvas.text(margin, shorten(model.title, 96), "title");
  canvas.advance(1.25);
  canvas.paragraph(margin, model.outcome);
  for (const std::string& remark : model.remarks) canvas.paragraph(margin, remark, "bad");
  canvas.advance();

  if (!model.stages.empty()) draw_stages(canvas, model);
  draw_hosts(canvas, model);
  draw_legend(canvas);

  if (!model.markers.empty()) canvas.advance();
  for (const eventlog::Marker& marker : model.markers) {
    canvas.text(margin + 56, format_seconds(marker.time), "faint right");
    canvas.paragraph(margin + 72, marker.text, marker.is_failure() ? "bad" : "");
  }
  return canvas.document(model.title);
}

}  // namespace ramify::cmd::timeline
