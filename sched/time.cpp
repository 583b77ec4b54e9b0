#include "sched/time.h"

#include "base/text.h"

namespace ramify::sched {
namespace {

using namespace std::chrono_literals;

std::optional<Duration> parse_fields(std::string_view text) {
  const std::size_t dash = text.find('-');
  const auto days = dash == npos ? 0 : parse_number<std::uint32_t>(text.substr(0, dash));
  const auto fields = split(text.substr(dash + 1), ':');
  if (!days || fields.size() > 3) return std::nullopt;

  // The first field counts hours after a dash or before two others, and minutes otherwise.
  Duration unit = dash != npos || fields.size() == 3 ? Duration(1h) : Duration(1min);
  Duration total = *days * Duration(24h);
  for (const std::string_view field : fields) {
    const auto value = parse_number<std::uint32_t>(field);
    if (!value) return std::nullopt;
    total += *value * unit;
    unit /= 60;
  }
  return std::chrono::ceil<std::chrono::minutes>(total);
}

}  // namespace

Result<TimeLimit> parse_time_limit(std::string_view text) {
  const std::string word = lowercase(trim(text));
  if (word == "unlimited" || word == "infinite" || word == "-1") return TimeLimit();
  TimeLimit limit = parse_fields(word);
  if (!limit && word.find_first_of("dhms") != npos) {
    if (const auto exact = parse_duration(word)) limit = *exact;
  }
  if (!limit) {
    return fail("{} is not a time limit. Write it like 90 (minutes), 1:30:00, 2-12 or 45s",
                quote(text));
  }
  if (*limit > max_time_limit) return fail("{} is over 10 years. Write UNLIMITED", quote(text));
  return *limit == 0ms ? TimeLimit() : limit;
}

std::string format_time_limit(TimeLimit limit) {
  if (!limit) return "UNLIMITED";
  const auto total = std::chrono::ceil<std::chrono::seconds>(*limit);
  return fmt::format("{}{:02}:{:02}:{:02}", total >= 24h ? fmt::format("{}-", total / 24h) : "",
                     total % 24h / 1h, total % 1h / 1min, total % 1min / 1s);
}

}  // namespace ramify::sched
