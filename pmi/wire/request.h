#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "pmi/wire/server.h"

// What the two wire engines have in common.

namespace ramify::pmi::wire {

inline constexpr std::size_t max_request_size = std::size_t{64} * 1024;
inline constexpr std::size_t max_spawn_programs = 4096;
inline constexpr std::size_t max_reason_size = 200;  // Clients read replies into small buffers.
inline constexpr std::string_view foreign_kvs_error =
    "a rank can read only its own world's dictionary";

enum class Version { pmi1, pmi2 };

// One rank, as an engine sees it.
struct Client {
  Rank rank;
  Server& server;
  const RankEvents& events;
  std::function<void(std::string_view)> send;
  Version version = Version::pmi1;                     // Every conversation opens in PMI-1.
  Result<proto::LauncherRequest::Spawn> spawn_so_far;  // PMI-1 sends each program by itself.
};

struct Field {
  std::string_view name;
  std::string_view value;
};

struct Request {
  std::string_view command;
  std::vector<Field> fields;

  std::optional<std::string_view> find(std::string_view name) const {
    const auto field = std::ranges::find(fields, name, &Field::name);
    return field == fields.end() ? std::nullopt : std::optional(field->value);
  }

  // Empty if the field is missing.
  std::string_view operator[](std::string_view name) const { return find(name).value_or(""); }

  Status require(std::initializer_list<std::string_view> names) const {
    for (const std::string_view name : names) {
      if (!find(name)) return fail("the field {} is missing", name);
    }
    return {};
  }
};

// Each serves the first request in `input`, and returns its length, or 0 if it is not complete. A
// request that cannot be granted gets an error reply. Only one that cannot be read is an Error.
namespace v1 {
Result<std::size_t> serve_next(Client& client, std::string_view input);
}
namespace v2 {
Result<std::size_t> serve_next(Client& client, std::string_view input);
}

}  // namespace ramify::pmi::wire
