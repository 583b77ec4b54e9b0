#include "base/size.h"

#include <cmath>

#include "base/text.h"

namespace ramify {
namespace {

constexpr std::string_view size_prefixes = "KMGTP";
constexpr double max_mebibytes = 1e12;

}  // namespace

Result<std::uint64_t> parse_size(std::string_view text) {
  const std::string_view whole = trim(text);
  const std::string_view numeral = whole.substr(0, whole.find_first_not_of("0123456789."));
  const std::string unit = lowercase(trim(whole.substr(numeral.size())));
  const std::size_t prefix = lowercase(size_prefixes).find(unit.empty() ? 'm' : unit.front());
  const std::string_view suffix = std::string_view(unit).substr(unit.empty() ? 0 : 1);

  const auto amount = parse_number<double>(numeral);
  if (!amount || prefix == npos || (!suffix.empty() && suffix != "b" && suffix != "ib")) {
    return fail("{} is not a size. Write it as 500M or 2G", quote(text));
  }
  const double mebibytes = std::ceil(std::ldexp(*amount, 10 * (static_cast<int>(prefix) - 1)));
  if (mebibytes > max_mebibytes) return fail("{} is too large a size", quote(text));
  return static_cast<std::uint64_t>(mebibytes) * mebibyte;
}

std::string format_size_option(std::uint64_t bytes) {
  if (bytes == 0) return "0";
  std::uint64_t amount = (bytes + mebibyte - 1) / mebibyte;
  std::size_t prefix = 1;
  for (; amount % kibibyte == 0 && prefix + 1 < size_prefixes.size(); ++prefix) amount /= kibibyte;
  return fmt::format("{}{}", amount, size_prefixes[prefix]);
}

std::string format_size(std::uint64_t bytes) {
  double amount = static_cast<double>(bytes) / kibibyte;
  std::size_t prefix = 0;
  for (; amount >= kibibyte && prefix + 1 < size_prefixes.size(); ++prefix) amount /= kibibyte;
  return fmt::format("{:g} {}iB", std::round(amount * 10) / 10, size_prefixes[prefix]);
}

}  // namespace ramify
