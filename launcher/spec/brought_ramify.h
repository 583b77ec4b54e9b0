#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "launcher/spec/messages.pb.h"

// A Ramify that was brought to its host. It runs from an entry of that host's cache, and so from
// another path than the launcher's.
namespace ramify::spec {

inline constexpr std::string_view bring_variable = "RAMIFY_BRING_SELF";
inline constexpr std::string_view brought_key_prefix = "ramify-";
// A command that cannot bring Ramify exits with this, and its last line of errors says why.
inline constexpr int not_brought_status = 121;

// The folder of the cache entry that holds this executable, if one does.
std::optional<std::filesystem::path> entry_of(const std::filesystem::path& executable);
bool is_brought();

// If this Ramify or the launcher's was brought, puts this one's paths in place of the launcher's.
proto::LaunchPlan with_own_paths(proto::LaunchPlan plan);

}  // namespace ramify::spec
