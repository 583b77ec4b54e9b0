#pragma once

#include <string>
#include <string_view>
#include <vector>

// Formats the controller's JSON reports as text for people.
namespace ramify::cmd::native {

// Aligns rows in columns. A very long cell does not widen its column.
std::string tabulate(const std::vector<std::vector<std::string>>& rows,
                     std::string_view indent = "");

std::string draw_jobs(std::string_view json);
std::string draw_nodes(std::string_view json);
std::string draw_reservations(std::string_view json);
std::string draw_explanation(std::string_view json);
std::string draw_event_log(std::string_view json);
std::string draw_schedule(std::string_view json);

struct NodeSummary {
  std::size_t up = 0;
  std::vector<std::string> down_reasons;  // A line for each cause.
};
// Reads the JSON of 'ramify nodes'.
NodeSummary summarize_nodes(std::string_view json);

}  // namespace ramify::cmd::native
