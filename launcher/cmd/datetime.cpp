#include "launcher/cmd/datetime.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <optional>
#include <string>
#include <utility>

#include "base/text.h"

namespace ramify::cmd {
namespace {

using namespace std::chrono_literals;
using sched::Time;
using Date = std::chrono::year_month_day;

constexpr auto named_hours = std::to_array<std::pair<std::string_view, std::chrono::hours>>(
    {{"midnight", 0h}, {"elevenses", 11h}, {"noon", 12h}, {"fika", 15h}, {"teatime", 16h}});
constexpr auto named_units = std::to_array<std::pair<std::string_view, std::chrono::seconds>>(
    {{"seconds", 1s}, {"minutes", 1min}, {"hours", 1h}, {"days", 24h}, {"weeks", 7 * 24h}});

// Reads "90minutes" or "1 week" as Slurm does, and otherwise a duration such as "1h30m".
Result<Duration> parse_offset(std::string_view text) {
  const std::size_t end = std::min(text.find_first_not_of(digits), text.size());
  const auto count = parse_number<std::uint32_t>(text.substr(0, end));
  const std::string_view unit = trim(text.substr(end));
  for (const auto& [name, length] : named_units) {
    if (!count || unit.size() < 3 || !name.starts_with(unit)) continue;
    if (*count * length > std::chrono::years(100)) return fail("{} is over 100 years", quote(text));
    return *count * length;
  }
  return parse_duration(text);
}

Date local_date(Time time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  localtime_r(&seconds, &parts);
  return std::chrono::year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday;
}

Date day_after(Date date) { return std::chrono::sys_days(date) + std::chrono::days(1); }

Time local_time(Date date, std::chrono::seconds clock) {
  std::tm parts{};
  parts.tm_year = int{date.year()} - 1900;
  parts.tm_mon = static_cast<int>(unsigned{date.month()}) - 1;
  parts.tm_mday = static_cast<int>(unsigned{date.day()});
  parts.tm_hour = static_cast<int>(clock / 1h);
  parts.tm_min = static_cast<int>(clock % 1h / 1min);
  parts.tm_sec = static_cast<int>(clock % 1min / 1s);
  parts.tm_isdst = -1;
  return Time(std::chrono::seconds(std::mktime(&parts)));
}

// Reads a date and a time of day, in either order, from text in lower case.
class DatetimeReader {
 public:
  DatetimeReader(std::string_view text, Time now) : rest_(text), now_(now) {}

  std::optional<Time> read(Tense tense) {
    while (!rest_.empty()) {
      if (!read_word() && !skip_any(" -t") && !(is_at_clock() ? read_clock() : read_date()))
        return std::nullopt;
    }
    if (!date_ && !clock_) return std::nullopt;
    const Date date = complete_date(tense);
    return date.ok() ? std::optional(time_on(date)) : std::nullopt;
  }

 private:
  bool skip(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }
  bool skip_any(std::string_view characters) {
    return !rest_.empty() && characters.find(rest_.front()) != npos && skip(rest_.substr(0, 1));
  }
  std::optional<int> read_number(std::size_t min_digits, std::size_t max_digits) {
    const std::string_view figures =
        rest_.substr(0, std::min(rest_.find_first_not_of(digits), max_digits));
    if (figures.size() < min_digits) return std::nullopt;
    skip(figures);
    return parse_number<int>(figures);
  }

  bool read_word() {
    const std::size_t before = rest_.size();
    if (skip("today")) date_ = today_;
    if (skip("tomorrow")) date_ = day_after(today_);
    for (const auto& [name, hour] : named_hours) {
      if (skip(name)) clock_ = hour;
    }
    return rest_.size() < before;
  }

  bool is_at_clock() const { return rest_.find(':') <= 2; }

  bool read_clock() {
    auto hour = read_number(1, 2);
    const auto minute = skip(":") ? read_number(1, 2) : std::nullopt;
    const auto second = skip(":") ? read_number(1, 2) : 0;
    if (clock_ || !hour || !minute || !second) return false;
    rest_ = trim(rest_);
    if (const bool is_pm = skip("pm"); is_pm || skip("am")) {
      if (*hour > 12) return false;
      hour = *hour % 12 + (is_pm ? 12 : 0);
    }
    clock_ = *hour * 1h + *minute * 1min + *second * 1s;
    return *hour < 24 && *minute < 60 && *second < 60;
  }

  bool read_date() {
    // "0131-18:00" also has a dash after four digits.
    const bool is_iso = rest_.find('-') == 4 && rest_.find('-', 5) <= 7;
    const std::string_view separators = is_iso ? "-" : "./";
    int year = is_iso ? read_number(4, 4).value_or(0) : 0;
    if (is_iso && (year < 1970 || !skip("-"))) return false;
    const auto month = read_number(1, 2);
    skip_any(separators);
    const auto day = read_number(1, 2);
    if (date_ || !month || !day) return false;
    if (!is_iso) {
      skip_any(separators);
      if (const auto in_century = read_number(2, 2)) year = 2000 + *in_century;
    }
    lacks_year_ = year == 0;
    date_ = (lacks_year_ ? today_.year() : std::chrono::year(year)) / *month / *day;
    return true;
  }

  Time time_on(Date date) const { return local_time(date, clock_.value_or(0s)); }

  Date complete_date(Tense tense) const {
    const Date date = date_.value_or(today_);
    const std::chrono::years year(1);
    if (tense == Tense::past)
      return lacks_year_ && date.month() > today_.month() ? date - year : date;
    if (time_on(date) >= now_) return date;
    if (!date_) return day_after(today_);
    return lacks_year_ ? date + year : date;
  }

  std::string_view rest_;
  const Time now_;
  const Date today_ = local_date(now_);
  std::optional<Date> date_;
  bool lacks_year_ = false;
  std::optional<std::chrono::seconds> clock_;
};

}  // namespace

Result<Time> parse_datetime(std::string_view text, Time now, Tense tense) {
  const std::string lower = lowercase(trim(text));
  if (lower == "now") return now;
  const auto offset = trim(std::string_view(lower).substr(lower.starts_with("now") ? 3 : 0));
  if (offset.starts_with('+') || offset.starts_with('-')) {
    return parse_offset(trim(offset.substr(1))).map([&](Duration time) {
      return offset.starts_with('+') ? now + time : now - time;
    });
  }
  if (lower.starts_with("uts")) {
    if (const auto seconds = parse_number<std::uint32_t>(lower.substr(3)))
      return Time(std::chrono::seconds(*seconds));
  }
  if (const auto time = DatetimeReader(lower, now).read(tense)) return *time;
  return fail("{} is not a time such as +2h, 18:00 or 2030-01-31T18:00", quote(text));
}

}  // namespace ramify::cmd
