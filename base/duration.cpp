#include "base/duration.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "base/text.h"

namespace ramify {
namespace {

using namespace std::chrono_literals;
using Exact = std::chrono::duration<double, std::milli>;

constexpr std::chrono::years max_duration{10};
constexpr std::string_view number_characters = "0123456789.";

struct Unit {
  std::string_view name;
  Duration length;
};
constexpr std::array units{Unit{"d", 24h}, Unit{"h", 1h}, Unit{"m", 1min}, Unit{"s", 1s},
                           Unit{"ms", 1ms}};

// Unlike from_chars, this accepts no sign, exponent or "inf".
std::optional<double> parse_decimal(std::string_view text) {
  if (text.find_first_not_of(number_characters) != std::string_view::npos) return std::nullopt;
  return parse_number<double>(text);
}

std::optional<Exact> parse_with_colons(std::string_view text) {
  const auto fields = split(text, ':');
  if (fields.size() > 3) return std::nullopt;
  Exact total{};
  for (const std::string_view field : fields) {
    const auto value = parse_decimal(field);
    if (!value) return std::nullopt;
    total = total * 60 + *value * 1s;
  }
  return total;
}

std::optional<Exact> parse_with_units(std::string_view text) {
  const auto amounts = words(text, "abcdefghijklmnopqrstuvwxyz");
  const auto names = words(text, number_characters);
  if (amounts.empty() || amounts.size() != names.size() || !text.starts_with(amounts.front())) {
    return std::nullopt;
  }
  Exact total{};
  for (std::size_t i = 0; i < amounts.size(); ++i) {
    const auto amount = parse_decimal(amounts[i]);
    const auto* unit = std::ranges::find(units, names[i], &Unit::name);
    if (!amount || unit == units.end()) return std::nullopt;
    total += *amount * unit->length;
  }
  return total;
}

}  // namespace

Result<Duration> parse_duration(std::string_view text) {
  auto exact = parse_with_colons(text);
  if (!exact) exact = parse_with_units(lowercase(text));
  if (!exact) return fail("{} is not a time. Write it like 90s, 1h30m or 1:30:00", quote(text));
  if (*exact > max_duration) return fail("{} is longer than the limit of 10 years", quote(text));
  return Duration(std::llround(exact->count()));
}

std::string format_duration(Duration duration) {
  std::string text;
  for (const Unit& unit : units) {
    if (duration >= unit.length) text += fmt::format("{}{}", duration / unit.length, unit.name);
    duration %= unit.length;
  }
  return text.empty() ? "0s" : text;
}

}  // namespace ramify
