#include "launcher/cmd/failure_options.h"

#include "launcher/cmd/parser.h"
#include "launcher/spec/job_spec.h"

namespace ramify::cmd {
namespace {

Result<std::uint32_t> parse_from_zero(std::string_view text, std::uint32_t max) {
  const auto count = parse_number<std::uint32_t>(text);
  if (!count || *count > max) return fail("{} is not a number from 0 to {}", quote(text), max);
  return *count;
}

}  // namespace

Result<std::uint32_t> parse_restarts(std::string_view text) {
  return parse_from_zero(text, spec::max_restarts);
}

Result<std::uint32_t> parse_spares(std::string_view text) {
  return parse_from_zero(text, max_hosts);
}

Result<std::set<int>> parse_exit_statuses(std::string_view text) {
  constexpr std::uint32_t max_status = 255;
  std::set<int> statuses;
  for (const std::string_view word : split(text, ',')) {
    const auto status = parse_count(trim(word), max_status);
    if (!status) return fail(status.error());
    statuses.insert(static_cast<int>(*status));
  }
  return statuses;
}

}  // namespace ramify::cmd
