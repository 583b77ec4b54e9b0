#include "launcher/cmd/slurm/time_format.h"

#include <array>
#include <chrono>
#include <cstdlib>
#include <ctime>

#include "base/environment.h"
#include "base/text.h"
#include "launcher/client/job_record.h"

namespace ramify::cmd::slurm {
namespace {

std::tm local_parts(sched::Time time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  localtime_r(&seconds, &parts);
  return parts;
}

std::chrono::sys_days day_of(const std::tm& parts) {
  return std::chrono::year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday;
}

// The nearer a time is to today, the less of its date is shown.
const char* relative_format(const std::tm& time, const std::tm& now) {
  const auto days = (day_of(time) - day_of(now)).count();
  if (days == 0) return "%H:%M:%S";
  if (time.tm_year != now.tm_year) return "%-d %b %Y";
  if (std::abs(days) == 1) return days < 0 ? "Ystday %H:%M" : "Tomorr %H:%M";
  return days > 0 && days < 7 ? "%a %H:%M" : "%-d %b %H:%M";
}

}  // namespace

std::string format_timestamp(sched::Time time, std::string_view format, sched::Time now) {
  const std::tm parts = local_parts(time);
  std::string pattern(format.find('%') == npos ? "%FT%T" : format);
  if (format == "relative") pattern = relative_format(parts, local_parts(now));
  std::array<char, 256> text{};
  return {text.data(), std::strftime(text.data(), text.size(), pattern.c_str(), &parts)};
}

std::string format_timestamp(std::int64_t stored, std::string_view otherwise) {
  if (stored == 0) return std::string(otherwise);
  return format_timestamp(client::load_time(stored), getenv_or("SLURM_TIME_FORMAT"),
                          client::wall_clock());
}

std::string format_briefly(Duration time) {
  std::string text = sched::format_time_limit(time);
  if (text.starts_with("00:")) text.erase(0, 3);
  return text.starts_with('0') ? text.substr(1) : text;
}

}  // namespace ramify::cmd::slurm
