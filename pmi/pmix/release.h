#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ramify::pmi::pmix {

// A release of libpmix, and how releases differ on the wire. All have the same soname, so only the
// version number tells them apart.
struct Release {
  // What follows the status in the reply to PMIx_Group_construct.
  enum class GroupFormat {
    context_id,   // The context id. A request to destruct names no members.
    members,      // The members, then the context id.
    member_info,  // The members, whether there is a context id, that id, and the members' info.
  };

  std::uint8_t major = 0;
  std::uint8_t minor = 0;
  std::uint8_t patch = 0;

  // Reads "5.0.8rc1" or "OpenPMIx 5.0.8 (PMIx Standard: 5.1, ...)".
  static std::optional<Release> parse(std::string_view text);
  std::string to_string() const;

  GroupFormat group_format() const;
  // Whether two servers can read each other's fence data, whose format changed with 6.0.
  bool exchanges_data_with(Release other) const;
  // Whether the library, and not its host, enforces the timeout of a group's construction.
  bool times_groups() const;
  // Whether a client refreshes its cache with a separate request, and not as part of a get.
  bool has_refresh_request() const { return major >= 5; }

  auto operator<=>(const Release&) const = default;
};

// The variable that names a libpmix to use instead of the one that Ramify was installed with.
inline constexpr const char* libpmix_variable = "RAMIFY_LIBPMIX";

inline constexpr Release min_server_release{4, 2, 0};
inline constexpr Release first_unknown_release{7, 0, 0};

}  // namespace ramify::pmi::pmix
