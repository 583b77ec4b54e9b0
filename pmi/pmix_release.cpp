#include "pmi/pmix_release.h"

#include "base/text.h"

namespace ramify::pmi {

std::optional<PmixRelease> PmixRelease::parse(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_of(digits), text.size()));
  const auto fields = split(text.substr(0, text.find_first_not_of("0123456789.")), '.');
  if (fields.size() < 3) return std::nullopt;
  const auto first = parse_number<std::uint8_t>(fields[0]);
  const auto second = parse_number<std::uint8_t>(fields[1]);
  const auto third = parse_number<std::uint8_t>(fields[2]);
  if (!first || !second || !third) return std::nullopt;
  return PmixRelease{*first, *second, *third};
}

std::string PmixRelease::to_string() const { return fmt::format("{}.{}.{}", major, minor, patch); }

PmixRelease::GroupFormat PmixRelease::group_format() const {
  if (major >= 6) return GroupFormat::member_info;
  return *this >= PmixRelease{4, 2, 4} ? GroupFormat::members : GroupFormat::context_id;
}

bool PmixRelease::exchanges_data_with(PmixRelease other) const {
  return major == other.major || (major < 6 && other.major < 6);
}

bool PmixRelease::times_groups() const { return *this < PmixRelease{4, 2, 3}; }

}  // namespace ramify::pmi
