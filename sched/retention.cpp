#include "sched/retention.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

#include "base/text.h"

namespace ramify::sched {

std::optional<Duration> parse_retention(std::string_view text) {
  constexpr auto units = std::to_array<std::pair<std::string_view, Duration>>({
      {"hour", std::chrono::hours(1)},
      {"day", std::chrono::days(1)},
      {"week", std::chrono::weeks(1)},
      {"month", std::chrono::months(1)},
      {"year", std::chrono::years(1)},
  });
  const std::size_t end = std::min(text.find_first_not_of(digits), text.size());
  const auto count = parse_number<std::uint16_t>(text.substr(0, end));
  const std::string unit = end == text.size() ? "month" : lowercase(trim(text.substr(end)));
  for (const auto& [name, length] : units) {
    if (count && (unit == name || unit == fmt::format("{}s", name))) return *count * length;
  }
  return std::nullopt;
}

}  // namespace ramify::sched
