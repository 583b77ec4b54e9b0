#include "launcher/cmd/datetime.h"

#include <array>
#include <ctime>

#include "base/text.h"

namespace ramify::cmd {
namespace {

// Slurm accepts units as words, as in "90minutes".
Result<Duration> parse_offset(std::string_view text) {
  const std::size_t unit = std::min(text.find_first_not_of(digits), text.size());
  for (const std::string_view word : {"seconds", "minutes", "hours", "days"}) {
    if (text.size() - unit > 2 && word.starts_with(text.substr(unit)))
      return parse_duration(text.substr(0, unit + 1));
  }
  return parse_duration(text);
}

}  // namespace

Result<sched::Time> parse_datetime(std::string_view text, sched::Time now) {
  const std::string lower = lowercase(trim(text));
  const std::string_view offset = std::string_view(lower).substr(lower.starts_with("now") ? 3 : 0);
  if (lower == "now") return now;
  if (lower == "midnight" || lower == "tomorrow") return parse_datetime("00:00", now);
  if (lower == "noon") return parse_datetime("12:00", now);
  if (offset.starts_with('+') || offset.starts_with('-')) {
    return parse_offset(offset.substr(1)).map([&](Duration time) {
      return offset.starts_with('+') ? now + time : now - time;
    });
  }

  const std::time_t seconds = std::chrono::system_clock::to_time_t(now);
  for (const std::string_view format :
       {"%Y-%m-%dt%T", "%Y-%m-%dt%R", "%Y-%m-%d %T", "%Y-%m-%d %R", "%Y-%m-%d", "%T", "%R"}) {
    std::tm parts{};
    localtime_r(&seconds, &parts);
    parts.tm_hour = parts.tm_min = parts.tm_sec = 0;
    const char* rest = strptime(lower.c_str(), std::string(format).c_str(), &parts);
    if (!rest || *rest) continue;
    const auto convert = [](std::tm& day) {
      day.tm_isdst = -1;
      return sched::Time(std::chrono::seconds(std::mktime(&day)));
    };
    const int day = parts.tm_mday;
    if (convert(parts) < now && !format.starts_with("%Y")) {
      ++parts.tm_mday;
    } else if (parts.tm_mday != day || parts.tm_year < 71) {
      break;  // There is no such date, as with February 30th.
    }
    return convert(parts);
  }
  return fail("{} is not a time such as +2h, 18:00 or 2030-01-31T18:00", quote(text));
}

}  // namespace ramify::cmd
