#pragma once

// The requests, replies and commands that PMI-1 and PMI-2 have in common. A message of either is a
// list of NAME=VALUE fields, which pmi1.cpp and pmi2.cpp parse and encode.

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pmi/wire/connection.h"

namespace ramify::pmi::wire {

inline constexpr std::size_t max_request_size = std::size_t{64} * 1024;
inline constexpr std::size_t max_spawn_programs = 4096;
inline constexpr std::size_t max_reason_size = 200;  // Clients read replies into small buffers.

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
// The reply to the init, in PMI-1's syntax, with which a client asks for PMI-2.
inline constexpr std::string_view init_reply =
    "cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0\n";
// The fields of the first request in `input`, or nothing if it is not complete.
Result<std::optional<std::string_view>> next_body(std::string_view input);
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
        thread_(request["thrid"]),
        pending_(client.pending_replies) {}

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
  std::shared_ptr<const int> pending_;
};

// A command sends its reply, now or later, or returns an error with which it is then refused.
using CommandHandler = Status (*)(Client&, const Request&, const Reply&);

// Ramify's own libraries name their STORE_VERSION in a field that other servers ignore. If it is
// ours, this confirms that in `fields`, and attaches the dictionary's memory to the reply.
bool accept_own_library(Client& client, const Request& request, Fields& fields);

Status put(Client& client, const Request& request, const Reply& reply);
Status fence(Client& client, const Request& request, const Reply& reply);
Status finalize(Client& client, const Request& request, const Reply& reply);
Status publish(Client& client, const Request& request, const Reply& reply);
Status unpublish(Client& client, const Request& request, const Reply& reply);
Status lookup(Client& client, const Request& request, const Reply& reply);

// A protocol's names for the fields of a spawn. The name of a list's field is followed by an index.
struct SpawnFieldNames {
  std::string_view program, ranks, argument;
  std::string_view inherited_key, inherited_value;
  std::string_view info_key, info_value;
};

// Adds to `call` the one program that `fields` describe, and the keys that the new world inherits.
Status read_spawn(std::span<const Field> fields, const SpawnFieldNames& names,
                  proto::LauncherRequest& call);

}  // namespace ramify::pmi::wire
