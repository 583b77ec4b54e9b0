#include "launcher/spec/label.h"

#include <fmt/format.h>

#include <array>
#include <ctime>

namespace ramify::spec {
namespace {

std::string format_local_time(std::chrono::system_clock::time_point time, bool is_in_digits) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  localtime_r(&seconds, &parts);
  std::array<char, 64> text{};
  std::strftime(text.data(), text.size(), is_in_digits ? "%F %T" : "%a %b %e %T %Y", &parts);
  return text.data();
}

}  // namespace

std::string Label::of(const LineOrigin& origin) const {
  std::string text;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '%' || i + 1 == pattern.size()) {
      text += pattern[i];
      continue;
    }
    switch (pattern[++i]) {
      case 't': text += fmt::format("{:>{}}", number(origin.rank), width); break;
      case 'N': text += origin.host_name; break;
      case 'n': text += std::to_string(number(origin.host)); break;
      case 'p': text += std::to_string(origin.pid); break;
      case 'c': text += format_local_time(origin.time, false); break;
      case 'd': text += format_local_time(origin.time, true); break;
      case 'e': text += std::to_string(origin.elapsed.count()); break;
      default: text += pattern[i]; break;
    }
  }
  return text;
}

}  // namespace ramify::spec
