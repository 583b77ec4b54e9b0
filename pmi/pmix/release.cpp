#include "pmi/pmix/release.h"

#include "base/text.h"

namespace ramify::pmi::pmix {

std::optional<Release> Release::parse(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_of(digits), text.size()));
  const auto fields = split(text.substr(0, text.find_first_not_of("0123456789.")), '.');
  if (fields.size() < 3) return std::nullopt;
  const auto first = parse_number<std::uint8_t>(fields[0]);
  const auto second = parse_number<std::uint8_t>(fields[1]);
  const auto third = parse_number<std::uint8_t>(fields[2]);
  if (!first || !second || !third) return std::nullopt;
  return Release{*first, *second, *third};
}

std::string Release::to_string() const { return fmt::format("{}.{}.{}", major, minor, patch); }

Release::GroupFormat Release::group_format() const {
  if (major >= 6) return GroupFormat::member_info;
  return *this >= Release{4, 2, 4} ? GroupFormat::members : GroupFormat::context_id;
}

bool Release::exchanges_data_with(Release other) const {
  return major == other.major || (major < 6 && other.major < 6);
}

bool Release::times_groups() const { return *this < Release{4, 2, 3}; }

}  // namespace ramify::pmi::pmix
