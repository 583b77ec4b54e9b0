#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "pmi/wire/server.h"

// Requests and replies of the PMI-1 and PMI-2 wire protocols. Both are lists of NAME=VALUE fields,
// which pmi1.cpp and pmi2.cpp parse and encode.

namespace ramify::pmi::wire {

inline constexpr std::size_t max_request_size = std::size_t{64} * 1024;
inline constexpr std::size_t max_spawn_programs = 4096;
inline constexpr std::size_t max_reason_size = 200;  // Clients read replies into small buffers.

enum class Version { pmi1, pmi2 };

// The state of one rank's connection.
struct Client {
  Rank rank;
  Server& server;
  const RankEvents& events;
  std::function<void(std::string_view)> send;
  Version version = Version::pmi1;                      // Every connection starts in PMI-1.
  Result<proto::LauncherRequest::Spawn> partial_spawn;  // PMI-1 sends each program separately.
};

struct Field {
  std::string_view name;
  std::string_view value;
};

using Fields = std::vector<Field>;

struct Request {
  std::string_view command;
  Fields fields;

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

// serve_next() serves the first request in `input` and returns its length, or 0 if it is not
// complete. A request that is refused gets an error reply. Only one that cannot be parsed is an
// Error.
namespace v1 {
Result<std::size_t> serve_next(Client& client, std::string_view input);
std::string encode(const Fields& fields);
}  // namespace v1
namespace v2 {
Result<std::size_t> serve_next(Client& client, std::string_view input);
std::string encode(const Fields& fields);
}  // namespace v2

// The reply to one request, in that request's protocol. It may be copied and sent later.
class Reply {
 public:
  // `command` is the reply's own cmd field.
  Reply(Client& client, const Request& request, std::string command)
      : client_(&client),
        version_(client.version),
        request_(request.command),
        command_(std::move(command)),
        thread_(version_ == Version::pmi2 ? request["thrid"] : "") {}

  void send_ok(const Fields& fields = {}) const { send("0", fields); }
  // For an ordinary outcome, such as a key that is not found.
  void send_error(std::string reason) const;
  // Sends an error, and reports it to the user.
  void refuse(const Error& error) const;

 private:
  void send(std::string_view code, const Fields& fields) const;

  Client* client_;
  Version version_;
  std::string request_;
  std::string command_;
  std::string thread_;
};

}  // namespace ramify::pmi::wire
