#include "launcher/cmd/ramify/tables.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/host_list.h"
#include "base/size.h"
#include "base/text.h"
#include "launcher/client/job_record.h"

namespace ramify::cmd::native {
namespace {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;
using sched::Time;

// Names and reasons come from users, so control characters are removed.
std::string text_of(const Json& value, const char* otherwise = "") {
  if (value.is_null()) return otherwise;
  return printable(value.is_string() ? value.get<std::string>() : value.dump());
}

std::string join_all(const Json& list, std::string_view separator) {
  Row texts;
  for (const Json& value : list) texts.push_back(text_of(value));
  return join(texts, separator);
}

Duration duration_of(const Json& seconds) {
  return Duration(std::llround(seconds.get<double>() * 1000));
}
Time time_of(const Json& seconds) {
  return seconds.is_null() ? sched::never : Time(duration_of(seconds));
}
std::string date_of(const Json& seconds) {
  return seconds.is_null() ? "never" : client::format_time(time_of(seconds));
}
std::string roughly(Duration duration) {
  return format_duration(std::chrono::round<std::chrono::seconds>(duration));
}

// Nodes that `describe` cannot tell apart share a row, whose first column is their host list.
std::vector<Row> group_nodes(const Json& nodes, const std::function<Row(const Json&)>& describe) {
  std::map<Row, Row> names;
  std::vector<Row> rows;
  for (const Json& node : nodes) {
    const auto [group, is_new] = names.try_emplace(describe(node));
    if (is_new) rows.push_back(group->first);
    group->second.push_back(node["name"]);
  }
  for (Row& row : rows) row.insert(row.begin(), fold_hosts(names[row]));
  return rows;
}

Row row_of_job(const Json& job) {
  Time end = job["ended"].is_null() ? client::wall_clock() : time_of(job["ended"]);
  // An older controller does not send this field.
  if (const Json suspended = job.value("time_suspended", Json()); !suspended.is_null())
    end -= duration_of(suspended);
  const bool says_more = job["state"] != "running" && job["state"] != "completed";
  return {
      job["label"],
      text_of(job["name"]),
      job["state"],
      job["started"].is_null() ? "-" : roughly(std::max(end - time_of(job["started"]), Duration())),
      job["time_limit"].is_null() ? "-" : format_duration(duration_of(job["time_limit"])),
      text_of(job["nodes"], "-"),
      says_more ? text_of(job["why"]) : ""};
}

std::string draw_obstacles(const Json& job) {
  std::string text;
  for (const auto& [field, heading] :
       {std::pair("blocking_jobs", "Running on nodes that it could use"),
        std::pair("jobs_ahead", "Ahead of it, and keeping such nodes")}) {
    Row names;
    for (const Json& label : job[field]) names.push_back("job " + text_of(label));
    if (!names.empty()) text += fmt::format("{}: {}.\n", heading, list_of(names));
  }
  for (const Json& each : job["reservations"]) {
    text += fmt::format("Reservation {} has {} from {}{}.\n", text_of(each["name"]),
                        text_of(each["nodes"]), date_of(each["start"]),
                        each["end"].is_null() ? " on" : " until " + date_of(each["end"]));
  }
  for (const Json& group : job["unavailable_nodes"]) {
    text += fmt::format("Out of service, of the nodes that it could use: {} ({}).\n",
                        text_of(group["nodes"]), text_of(group["why"]));
  }
  return text;
}

std::string draw_expected_start(const Json& job) {
  std::string text;
  if (!job["expected_start"].is_null()) {
    text = fmt::format(
        "It should start by {} (in {}), on {}.\n", date_of(job["expected_start"]),
        roughly(std::max(time_of(job["expected_start"]) - client::wall_clock(), Duration())),
        text_of(job["expected_nodes"]));
  } else if (!job["expected_nodes"].is_null()) {
    text = "Its start cannot be foreseen, since a job in its way has no time limit.\n";
  } else {
    text = "It has no expected start yet.\n";
  }
  if (!job.contains("suggestions")) return text;
  if (job["suggestions"].empty())
    return text + "No one change to its request would start it now.\n";
  return text + "It would start now:\n  " + join_all(job["suggestions"], "\n  ") + '\n';
}

// The chart of 'ramify jobs --plan' shows nodes against time. Each bar is a job or a reservation.
struct ChartBar {
  enum Kind : char { running = '#', planned = '=', reserved = '/' };

  Kind kind;
  std::string label;
  Time start;
  Time end;
};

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
Duration span_of(const std::vector<ChartBar>& bars, Time now) {
  using namespace std::chrono_literals;
  std::map<bool, Duration> latest;  // By whether the bar is a reservation.
  for (const ChartBar& bar : bars) {
    const Duration reach = bar.end != sched::never ? bar.end - now : (bar.start - now) * 5 / 4;
    const bool is_reserved = bar.kind == ChartBar::reserved;
    if (reach > 0s) latest[is_reserved] = std::max(latest[is_reserved], reach);
  }
  const Duration mark = (latest.empty() ? 1h : latest.begin()->second) / axis_marks;
  Duration unit = mark > 1min ? 1min : 1s;
  if (mark > 2h) unit = 1h;
  return (mark / unit + (mark % unit > 0s || mark == 0s ? 1 : 0)) * unit * axis_marks;
}

Row draw_lanes(const std::vector<ChartBar>& bars, Time now, Duration span) {
  const auto column = [&](Time time) -> std::size_t {
    return (std::clamp(time, now, now + span) - now) * chart_width / span;
  };
  Row lanes(1, std::string(chart_width, vacant));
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

bool responds(const Json& node) {
  return node["state"] != "down" && node["state"] != "not_responding";
}

}  // namespace

std::string tabulate(const std::vector<Row>& rows, std::string_view indent) {
  constexpr std::size_t max_column_width = 48;
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::clamp(row[i].size(), widths[i], max_column_width);
  }
  std::string text;
  for (const Row& row : rows) {
    text += indent;
    for (std::size_t i = 0; i < row.size(); ++i) text += fmt::format("{:{}}  ", row[i], widths[i]);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string draw_jobs(std::string_view json) {
  std::vector<Row> rows{{"JOB", "NAME", "STATE", "TIME", "LIMIT", "NODES", "WHY"}};
  for (const Json& job : Json::parse(json)) rows.push_back(row_of_job(job));
  return tabulate(rows);
}

std::string draw_nodes(std::string_view json) {
  std::vector<Row> rows = group_nodes(Json::parse(json), [](const Json& node) -> Row {
    const auto share = [&](const std::string& field) {
      return text_of(node["free_" + field]) + '/' + text_of(node[field]);
    };
    return {node["state"],
            share("cpus"),
            node["memory"].is_null()
                ? "-"
                : format_size(node["free_memory"]) + '/' + format_size(node["memory"]),
            node["gpus"] == 0 ? "-" : share("gpus"),
            join_all(node["partitions"], ","),
            node["features"].empty() ? "-" : join_all(node["features"], ","),
            text_of(node.value("version", Json()), "-"),
            text_of(node["reason"])};
  });
  rows.insert(rows.begin(), {"NODES", "STATE", "FREE CPUS", "FREE MEMORY", "FREE GPUS",
                             "PARTITIONS", "FEATURES", "VERSION", "WHY"});
  return tabulate(rows);
}

std::string draw_reservations(std::string_view json) {
  std::vector<Row> rows{{"NAME", "NODES", "START", "END"}};
  for (const Json& each : Json::parse(json)) {
    rows.push_back(
        {text_of(each["name"]), each["nodes"], date_of(each["start"]), date_of(each["end"])});
  }
  return tabulate(rows);
}

std::string draw_explanation(std::string_view json) {
  const Json job = Json::parse(json);
  std::string headline = fmt::format("job {} {}.\n", text_of(job["label"]), text_of(job["why"]));
  if (job.contains("advice")) return headline + text_of(job["advice"]) + ".\n";
  if (!job.contains("needs")) return headline;

  std::vector<Row> filters;
  for (const Json& filter : job["requirements"]) {
    filters.push_back({text_of(filter["requirement"]), "removes " + text_of(filter["removed"]),
                       "leaves " + text_of(filter["left"])});
  }
  return fmt::format("{}\nIt needs {}. Of the cluster's nodes:\n{}\n{}{}", headline,
                     text_of(job["needs"]), tabulate(filters, "  "), draw_obstacles(job),
                     draw_expected_start(job));
}

std::string draw_event_log(std::string_view json) {
  std::vector<Row> rows;
  for (const Json& line : Json::parse(json))
    rows.push_back({date_of(line["time"]), line["subject"], text_of(line["text"])});
  return tabulate(rows);
}

std::string draw_schedule(std::string_view json) {
  const Json plan = Json::parse(json);
  std::vector<ChartBar> bars;
  std::map<std::string, std::vector<ChartBar>> by_node;
  const auto add = [&](ChartBar::Kind kind, const Json& label, const Json& hosts, const Json& start,
                       const Json& end) {
    bars.push_back({kind, text_of(label), time_of(start), time_of(end)});
    for (const std::string& node : expand_hosts(text_of(hosts)).value_or(Row()))
      by_node[node].push_back(bars.back());
  };
  for (const Json& each : plan["reservations"])
    add(ChartBar::reserved, each["name"], each["nodes"], each["start"], each["end"]);
  Row unplanned;
  for (const Json& job : plan["jobs"]) {
    if (job["state"] == "running" || job["state"] == "suspended") {
      add(ChartBar::running, job["label"], job["nodes"], job["started"], job["expected_end"]);
    } else if (!job["expected_start"].is_null()) {
      add(ChartBar::planned, job["label"], job["expected_nodes"], job["expected_start"],
          job["expected_end"]);
    } else if (job["state"] == "pending") {
      unplanned.push_back("job " + text_of(job["label"]));
    }
  }
  const Time now = time_of(plan["now"]);
  const Duration span = span_of(bars, now);
  const std::vector<Row> groups = group_nodes(plan["nodes"], [&](const Json& node) {
    Row lanes = draw_lanes(by_node[node["name"].get<std::string>()], now, span);
    if (!responds(node) || node["state"] == "drained")
      lanes.front() += fmt::format(" {}: {}", text_of(node["state"]), text_of(node["reason"]));
    return lanes;
  });
  std::size_t margin = 0;
  for (const Row& group : groups) margin = std::max(margin, group.front().size());
  std::string text = fmt::format("{:{}}  {}\n", "", margin, draw_axis(span));
  for (const Row& group : groups) {
    for (std::size_t i = 1; i < group.size(); ++i)
      text += fmt::format("{:{}}  {}\n", i == 1 ? group.front() : "", margin, group[i]);
  }
  return text + "# running   = planned   / reserved   > goes on\n" +
         (unplanned.empty() ? "" : "With no expected start: " + list_of(unplanned) + ".\n");
}

NodeSummary summarize_nodes(std::string_view json) {
  const Json nodes = Json::parse(json);
  NodeSummary summary{.up = static_cast<std::size_t>(std::ranges::count_if(
                          nodes, [](const Json& node) { return responds(node); }))};
  const auto why_down = [](const Json& node) {
    if (node["state"] == "incompatible" || node["state"] == "not_responding")
      return Row{"takes no jobs", text_of(node["reason"])};
    return responds(node) ? Row() : Row{"is down", text_of(node["reason"])};
  };
  constexpr std::size_t max_reasons = 10;
  for (const Row& group : group_nodes(nodes, why_down)) {
    if (group.size() == 1 || summary.down_reasons.size() > max_reasons) continue;
    summary.down_reasons.push_back(summary.down_reasons.size() == max_reasons
                                       ? "more are down, and 'ramify nodes' says why"
                                       : fmt::format("{} {}: {}", group[0], group[1], group[2]));
  }
  return summary;
}

}  // namespace ramify::cmd::native
