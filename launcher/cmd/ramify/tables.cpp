#include "launcher/cmd/ramify/tables.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/host_list.h"
#include "base/size.h"
#include "base/text.h"
#include "launcher/client/job_record.h"
#include "launcher/cmd/ramify/schedule_chart.h"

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
  std::map<Row, std::size_t> places;
  std::vector<std::pair<Row, Row>> groups;
  for (const Json& node : nodes) {
    const auto [place, is_new] = places.try_emplace(describe(node), groups.size());
    if (is_new) groups.emplace_back(Row(), place->first);
    groups[place->second].first.push_back(node["name"]);
  }
  std::vector<Row> rows;
  for (auto& [names, row] : groups) {
    row.insert(row.begin(), fold_hosts(names));
    rows.push_back(std::move(row));
  }
  return rows;
}

Row row_of_job(const Json& job) {
  const Time end = job["ended"].is_null() ? client::wall_clock() : time_of(job["ended"]);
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
            text_of(node["reason"])};
  });
  rows.insert(rows.begin(), {"NODES", "STATE", "FREE CPUS", "FREE MEMORY", "FREE GPUS",
                             "PARTITIONS", "FEATURES", "WHY"});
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
  const auto add = [&](ChartBar::Kind kind, const Json& label, const Json& hosts, const Json& start,
                       const Json& end) {
    bars.push_back({kind, text_of(label), text_of(hosts), time_of(start), time_of(end)});
  };
  for (const Json& each : plan["reservations"])
    add(ChartBar::reserved, each["name"], each["nodes"], each["start"], each["end"]);
  Row unplanned;
  for (const Json& job : plan["jobs"]) {
    if (job["state"] == "running") {
      add(ChartBar::running, job["label"], job["nodes"], job["started"], job["expected_end"]);
    } else if (!job["expected_start"].is_null()) {
      add(ChartBar::planned, job["label"], job["expected_nodes"], job["expected_start"],
          job["expected_end"]);
    } else if (job["state"] == "pending") {
      unplanned.push_back("job " + text_of(job["label"]));
    }
  }
  const ScheduleChart chart = draw_chart(bars, time_of(plan["now"]));
  const std::vector<Row> groups = group_nodes(plan["nodes"], [&](const Json& node) {
    const std::string name = node["name"];
    Row lanes = chart.lanes.at(chart.lanes.contains(name) ? name : "");
    if (node["state"] == "down" || node["state"] == "drained")
      lanes.front() += fmt::format(" {}: {}", text_of(node["state"]), text_of(node["reason"]));
    return lanes;
  });
  std::size_t margin = 0;
  for (const Row& group : groups) margin = std::max(margin, group.front().size());
  std::string text = fmt::format("{:{}}  {}\n", "", margin, chart.axis);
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
                          nodes, [](const Json& node) { return node["state"] != "down"; }))};
  const auto why_down = [](const Json& node) {
    return node["state"] == "down" ? Row{text_of(node["reason"])} : Row();
  };
  constexpr std::size_t max_reasons = 10;
  for (const Row& group : group_nodes(nodes, why_down)) {
    if (group.size() == 1 || summary.down_reasons.size() > max_reasons) continue;
    summary.down_reasons.push_back(summary.down_reasons.size() == max_reasons
                                       ? "more are down, and 'ramify nodes' says why"
                                       : fmt::format("{} is down: {}", group[0], group[1]));
  }
  return summary;
}

std::string draw_config(std::string_view path, const sched::Config& config) {
  const sched::Inventory& inventory = config.inventory;
  std::vector<Row> partitions;
  for (const sched::Partition& partition : inventory.partitions()) {
    partitions.push_back({partition.name + (partition.is_default ? " (default)" : ""),
                          count_of(partition.nodes.size(), "node"),
                          inventory.fold(partition.nodes)});
  }
  std::string text =
      fmt::format("{} has no errors: {} in {}.\n{}", path, count_of(inventory.size(), "node"),
                  count_of(partitions.size(), "partition"), tabulate(partitions, "  "));
  for (const std::string& warning : config.warnings) text += "Warning: " + warning + '\n';
  std::vector<Row> ignored;
  ignored.reserve(config.ignored.size());
  for (const sched::Setting& setting : config.ignored)
    ignored.push_back({setting.key, setting.place});
  return ignored.empty()
             ? text
             : text + "Ignored, since Ramify has no use for them:\n" + tabulate(ignored, "  ");
}

std::string config_as_json(const Result<sched::Config>& config) {
  Json json{
      {"errors", config ? std::vector<std::string_view>() : words(config.error().message, "\n")},
      {"warnings", config ? config->warnings : Row()},
      {"nodes", config ? config->inventory.size() : 0},
      {"partitions", Json::array()},
      {"ignored", Json::array()}};
  if (config) {
    for (const sched::Partition& each : config->inventory.partitions()) {
      json["partitions"].push_back({{"name", each.name},
                                    {"nodes", config->inventory.fold(each.nodes)},
                                    {"default", each.is_default}});
    }
    for (const sched::Setting& each : config->ignored)
      json["ignored"].push_back({{"key", each.key}, {"place", each.place}});
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace ramify::cmd::native
