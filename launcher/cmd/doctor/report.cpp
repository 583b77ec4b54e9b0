#include "launcher/cmd/doctor/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "base/host_list.h"
#include "base/text.h"

namespace ramify::cmd::doctor {
namespace {

using Json = nlohmann::ordered_json;

constexpr int report_version = 1;
constexpr std::size_t max_last_lines = 10;
constexpr std::size_t max_line_length = 400;
constexpr std::size_t max_problems_shown = 20;
constexpr std::size_t max_differences_shown = 20;

// Returns the last lines of the rank that failed, or of all ranks if that one printed nothing.
std::vector<OutputLine> last_output(const TestResult& result) {
  std::vector<OutputLine> lines = result.output;
  std::erase_if(lines, [](const OutputLine& line) { return trim(line.text).empty(); });
  if (std::ranges::find(lines, result.rank, &OutputLine::rank) != lines.end())
    std::erase_if(lines, [&](const OutputLine& line) { return line.rank != result.rank; });
  lines.erase(lines.begin(), lines.end() - std::min(lines.size(), max_last_lines));
  for (OutputLine& line : lines) {
    if (line.text.size() > max_line_length) line.text.replace(max_line_length, npos, "...");
  }
  return lines;
}

std::string format_problem(const Problem& problem) {
  const TestResult& result = problem.result;
  std::string text = printable(problem.summary) + '\n';
  if (!result.message.empty()) text += fmt::format("  {}\n", printable(result.message));
  if (const auto lines = last_output(result); !lines.empty()) {
    text += "  Last output, by rank:\n";
    for (const auto& [rank, line] : lines)
      text += fmt::format("    {}: {}\n", rank, printable(line));
  }
  return text + fmt::format("  To reproduce:\n    {}\n\n", result.command);
}

std::string format_differences(std::span<const Difference> differences) {
  if (differences.empty()) return "";
  std::string text = "What differs:\n";
  const std::size_t shown = std::min(differences.size(), max_differences_shown);
  for (const auto& [what, groups, expected] : differences.first(shown)) {
    std::vector<std::string> parts;
    parts.reserve(groups.size() + 1);
    for (const auto& [value, hosts] : groups)
      parts.push_back(fmt::format("{} on {}", value, fold_hosts(hosts)));
    if (expected) parts.push_back("the configuration says " + *expected);
    text += printable(fmt::format("  {}: {}", what, fmt::join(parts, "; "))) + '\n';
  }
  if (shown < differences.size())
    text += fmt::format("  And {} more, which --json lists.\n", differences.size() - shown);
  return text + '\n';
}

std::string format_startup(const StartupTiming& startup,
                           const std::optional<std::string>& program) {
  std::string text =
      fmt::format("Start-up with {} on {}: {} in the launcher, and {} in {}.\n",
                  count_of(startup.ranks, "rank"), startup.host, format_duration(startup.launcher),
                  format_duration(startup.mpi), program ? "MPI and the program" : "MPI");
  if (startup.variables.empty()) return text + '\n';
  text += fmt::format("  This cuts the latter to {}, by not probing for what no host has:\n",
                      format_duration(startup.mpi_with_variables));
  for (const std::string& variable : startup.variables)
    text += fmt::format("    export {}\n", shell_quote(variable));
  return text + '\n';
}

std::set<std::string> hosts_with_problems(const Report& report) {
  std::set<std::string> hosts;
  for (const Problem& each : report.problems) hosts.insert(each.hosts.begin(), each.hosts.end());
  return hosts;
}

std::string format_conclusion(const Report& report) {
  const std::string found = "Found " + count_of(report.problems.size(), "problem");
  if (report.interrupted_by)
    return fmt::format("Stopped by {}. {} so far.\n", signal_name(*report.interrupted_by), found);
  const TestRun everywhere{.host_ranks = report.hosts};
  const std::set<std::string> faulty = hosts_with_problems(report);
  HostNames healthy = everywhere.hosts();
  std::erase_if(healthy, [&](const std::string& host) { return faulty.contains(host); });
  if (!report.problems.empty())
    return found + (healthy.empty() ? "" : ". Fine: " + fold_hosts(healthy)) + ".\n";
  std::vector<std::string> passed{"the launcher", "PMI"};
  if (std::ranges::any_of(report.checks, [](const Report::Check& check) {
        return check.layer == Layer::network && check.state == Report::Check::State::passed;
      })) {
    passed.emplace_back("the network");
  }
  if (!report.why_no_mpi) passed.push_back(report.program ? quote(*report.program) : "MPI");
  return fmt::format("{}: {} work on {}, with up to {}.\n",
                     report.why_no_mpi ? "Incomplete" : "Healthy", list_of(passed),
                     fold_hosts(healthy), count_of(everywhere.ranks(), "rank"));
}

std::vector<std::string> notes_of(const Report& report) {
  std::vector<std::string> notes = report.notes;
  if (report.why_no_mpi) notes.push_back("MPI was not checked, since " + *report.why_no_mpi);
  if (report.is_healthy() && report.program && !report.program_uses_mpi) {
    notes.push_back(quote(*report.program) +
                    " never contacted the launcher, so this says nothing of MPI");
  }
  return notes;
}

template <class T>
Json value_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

double in_seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

Json to_document(const Problem& problem) {
  const TestResult& result = problem.result;
  Json output = Json::array();
  for (const auto& [rank, line] : last_output(result))
    output.push_back({{"rank", rank}, {"text", line}});
  constexpr std::array kinds{"passed",          "unreachable", "signal",     "exit",
                             "missing_library", "hang",        "singletons", "other"};
  return {{"summary", problem.summary},
          {"layer", info_of(problem.layer).name},
          {"kind", kinds.at(static_cast<std::size_t>(result.kind))},
          {"symptom", result.symptom},
          {"hosts", problem.hosts},
          {"blames_hosts", problem.blames_hosts},
          {"ranks", value_or_null(problem.ranks)},
          {"rank", value_or_null(result.rank)},
          {"message", result.message},
          {"output", output},
          {"command", result.command}};
}

Json to_document(const StartupTiming& startup) {
  return {{"host", startup.host},
          {"ranks", startup.ranks},
          {"launcher_seconds", in_seconds(startup.launcher)},
          {"mpi_seconds", in_seconds(startup.mpi)},
          {"settings", startup.variables},
          {"mpi_seconds_with_settings",
           startup.variables.empty() ? Json() : Json(in_seconds(startup.mpi_with_variables))}};
}

}  // namespace

std::string format_report(const Report& report) {
  std::string text;
  const std::size_t shown = std::min(report.problems.size(), max_problems_shown);
  for (const Problem& problem : std::span(report.problems).first(shown))
    text += format_problem(problem);
  if (shown < report.problems.size())
    text += fmt::format("And {} more, which --json lists.\n\n", report.problems.size() - shown);
  text += format_differences(report.differences);
  if (report.startup) text += format_startup(*report.startup, report.program);
  for (const std::string& note : notes_of(report)) text += printable(note) + ".\n";
  return text + format_conclusion(report);
}

std::string format_json(const Report& report) {
  Json all{{"version", report_version},
           {"healthy", report.is_healthy()},
           {"complete", report.is_complete()},
           {"program", value_or_null(report.program)}};
  for (const char* list : {"hosts", "checks", "problems", "differences"}) all[list] = Json::array();
  const std::set<std::string> faulty = hosts_with_problems(report);
  for (const auto& [name, slots] : report.hosts) {
    all["hosts"].push_back({{"name", name},
                            {"slots", slots > 0 ? Json(slots) : Json()},
                            {"healthy", !faulty.contains(name) && report.is_complete()}});
  }
  for (const auto& [layer, is_across, state] : report.checks) {
    constexpr std::array states{"passed", "failed", "skipped"};
    all["checks"].push_back({{"layer", info_of(layer).name},
                             {"across_hosts", is_across},
                             {"state", states.at(static_cast<std::size_t>(state))}});
  }
  for (const Problem& problem : report.problems) all["problems"].push_back(to_document(problem));
  for (const auto& [what, groups, expected] : report.differences) {
    Json values = Json::array();
    for (const auto& [value, hosts] : groups)
      values.push_back({{"value", value}, {"hosts", hosts}});
    all["differences"].push_back(
        {{"what", what}, {"values", values}, {"configured", value_or_null(expected)}});
  }
  all["startup"] = report.startup ? to_document(*report.startup) : Json();
  all["notes"] = notes_of(report);
  // Ranks' output need not be UTF-8.
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace ramify::cmd::doctor
