// PMI-1: lines of space-separated name=value fields, of which the first is cmd. Nothing is escaped.

#include <array>
#include <utility>

#include "base/text.h"
#include "pmi/wire/request.h"
#include "pmi/wire/spawn_fields.h"

namespace ramify::pmi::wire::v1 {
namespace {

constexpr std::size_t max_kvs_name_size = 256;
constexpr std::string_view has_newline = "the value has a newline, which only PMI-2 can carry";
constexpr SpawnFieldNames spawn_field_names{"execname",    "nprocs",    "arg",      "preput_key_",
                                            "preput_val_", "info_key_", "info_val_"};

// A value may hold spaces and '='. It ends only where a field begins that is yet to come.
std::size_t end_of_value(const Request& request, std::string_view name, std::string_view rest) {
  if (name == "service") return request.find("port") ? npos : rest.find(" port=");
  if (name == "port") return request.find("service") ? npos : rest.rfind(" service=");
  if (name != "value" && name != "message" && name != "error_msg") return rest.find(' ');
  std::size_t end = npos;
  if (name == "value" && !request.find("key")) end = rest.rfind(" key=");
  if (name == "value" && !request.find("kvsname")) end = std::min(end, rest.rfind(" kvsname="));
  return end;
}

Result<Request> parse(std::string_view line) {
  Request request;
  for (std::string_view rest = line; !trim(rest).empty();) {
    rest.remove_prefix(rest.find_first_not_of(whitespace));
    const std::string_view name = rest.substr(0, rest.find_first_of("= "));
    rest.remove_prefix(name.size());
    if (!rest.starts_with('=')) continue;  // A word that is no field.
    rest.remove_prefix(1);
    request.fields.push_back({name, rest.substr(0, end_of_value(request, name, rest))});
    rest.remove_prefix(request.fields.back().value.size());
  }
  request.command = trim(request["cmd"]);
  if (request.command.empty()) return fail("the PMI-1 request {} has no cmd=", quote(line));
  return request;
}

// The answer to one request. It may be given later.
struct Reply {
  Client* client;
  std::string_view command;

  void send_ok(std::string_view fields = {}) const {
    client->send(fmt::format("cmd={} rc=0{}{}\n", command, fields.empty() ? "" : " ", fields));
  }

  void send_error(std::string reason) const {
    reason.resize(std::min(reason.size(), max_reason_size));
    std::ranges::replace_if(reason, [](char c) { return c == ' ' || c == '='; }, '_');
    client->send(fmt::format("cmd={} rc=-1 msg={}\n", command, reason));
  }

  // Tells the user too, since clients rarely show the reason.
  void refuse(std::string_view request, const std::string& reason) const {
    client->events.on_refused(
        client->rank, fmt::format("was refused the PMI-1 request {}: {}", quote(request), reason));
    send_error(reason);
  }
};

Status init(Client& client, const Request& request, Reply reply) {
  if (request["pmi_version"] == "2") {
    client.send("cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0\n");
    client.version = Version::pmi2;
  } else if (request["pmi_version"] == "1") {
    reply.send_ok("pmi_version=1 pmi_subversion=1");
  } else {
    return fail("pmi_version must be 1 or 2");
  }
  client.events.on_init(client.rank);
  return {};
}

Status get_maxes(Client&, const Request&, Reply reply) {
  reply.send_ok(fmt::format("kvsname_max={} keylen_max={} vallen_max={}", max_kvs_name_size,
                            store::max_key_size, store::max_value_size));
  return {};
}

Status get_appnum(Client& client, const Request&, Reply reply) {
  reply.send_ok(fmt::format("appnum={}", client.server.world().program_of(client.rank)));
  return {};
}

Status get_my_kvsname(Client& client, const Request&, Reply reply) {
  reply.send_ok("kvsname=" + client.server.world().id);
  return {};
}

Status get_universe_size(Client& client, const Request&, Reply reply) {
  reply.send_ok(fmt::format("size={}", client.server.world().universe_size));
  return {};
}

Status put(Client& client, const Request& request, Reply reply) {
  return request.require({"key", "value"})
      .and_then([&] { return client.server.put(request["key"], request["value"]); })
      .map([&] { reply.send_ok(); });
}

Status get(Client& client, const Request& request, Reply reply) {
  if (Status complete = request.require({"key"}); !complete) return complete;
  if (client.server.is_foreign(request["kvsname"])) return fail("{}", foreign_kvs_error);
  const auto value = client.server.get(request["key"]);
  if (!value) {
    reply.send_error("key not found");
  } else if (value->find('\n') != npos) {
    return fail("{}", has_newline);
  } else {
    reply.send_ok(fmt::format("value={}", *value));
  }
  return {};
}

Status barrier(Client& client, const Request&, Reply reply) {
  client.server.fence(client.rank, [reply](const Status& status) {
    status ? reply.send_ok() : reply.refuse("barrier_in", status.error().message);
  });
  return {};
}

Status abort_job(Client& client, const Request& request, Reply) {
  const std::string_view message = request.find("message").value_or(request["error_msg"]);
  client.events.on_abort(client.rank, parse_number<int>(request["exitcode"]).value_or(1),
                         std::string(message));
  return {};
}

Status finalize(Client& client, const Request&, Reply reply) {
  client.events.on_finalize(client.rank);
  reply.send_ok();
  return {};
}

// That a name is absent, or taken, is an answer like any other.
Server::Done acknowledge(Reply reply) {
  return [reply](const Result<std::string>& done) {
    done ? reply.send_ok() : reply.send_error(done.error().message);
  };
}

Status publish(Client& client, const Request& request, Reply reply) {
  return request.require({"service", "port"}).map([&] {
    client.server.publish(client.rank, request["service"], request["port"], acknowledge(reply));
  });
}

Status unpublish(Client& client, const Request& request, Reply reply) {
  return request.require({"service"}).map([&] {
    client.server.unpublish(client.rank, request["service"], acknowledge(reply));
  });
}

Status look_up(Client& client, const Request& request, Reply reply) {
  const auto answer = [reply](const Result<std::string>& port) {
    if (!port) {
      reply.send_error(port.error().message);
    } else if (port->find('\n') != npos) {
      reply.refuse("lookup_name", std::string(has_newline));
    } else {
      reply.send_ok("port=" + *port);
    }
  };
  return request.require({"service"}).map([&] {
    client.server.look_up(client.rank, request["service"], answer);
  });
}

struct Command {
  std::string_view request;
  std::string_view reply;
  Status (*serve)(Client&, const Request&, Reply);
};

constexpr std::array commands{
    Command{"put", "put_result", put},
    Command{"get", "get_result", get},
    Command{"barrier_in", "barrier_out", barrier},
    Command{"init", "response_to_init", init},
    Command{"get_maxes", "maxes", get_maxes},
    Command{"get_appnum", "appnum", get_appnum},
    Command{"get_my_kvsname", "my_kvsname", get_my_kvsname},
    Command{"get_universe_size", "universe_size", get_universe_size},
    Command{"finalize", "finalize_ack", finalize},
    Command{"abort", "", abort_job},
    Command{"publish_name", "publish_result", publish},
    Command{"unpublish_name", "unpublish_result", unpublish},
    Command{"lookup_name", "lookup_result", look_up},
};

void serve(Client& client, const Request& request) {
  const auto* command = std::ranges::find(commands, request.command, &Command::request);
  if (command == commands.end()) {
    Reply{&client, "error"}.refuse(request.command, "there is no such command");
    return;
  }
  const Reply reply{&client, command->reply};
  if (const Status served = command->serve(client, request, reply); !served) {
    reply.refuse(request.command, served.error().message);
  }
}

// A spawn is one field a line. Several may make one request, which is answered after the last.
void serve_spawn(Client& client, std::string_view lines) {
  Request request;
  for (const std::string_view line : split(lines, '\n')) {
    const std::size_t equals = line.find('=');
    if (equals != npos) request.fields.push_back({line.substr(0, equals), line.substr(equals + 1)});
  }
  const auto count = [&](std::string_view name) { return parse_number<int>(trim(request[name])); };
  auto& so_far = client.spawn_so_far;
  if (so_far && std::cmp_greater_equal(so_far->programs_size(), max_spawn_programs))
    so_far = fail("a spawn can have at most {} programs", max_spawn_programs);
  if (so_far) {
    if (const Status read = read_spawn(request.fields, spawn_field_names, *so_far); !read)
      so_far = fail(read.error());
  }
  if (count("spawnssofar").value_or(1) < count("totspawns").value_or(1)) return;

  const auto answer = [reply = Reply{&client, "spawn_result"}](const Result<std::string>& world) {
    world ? reply.send_ok() : reply.refuse("spawn", world.error().message);
  };
  auto spawn = std::exchange(so_far, {});
  spawn ? client.server.spawn(client.rank, std::move(*spawn), answer) : answer(fail(spawn.error()));
}

}  // namespace

Result<std::size_t> serve_next(Client& client, std::string_view input) {
  const bool is_spawn = input.starts_with("mcmd=");
  const std::size_t last_line = is_spawn ? input.find("\nendcmd") : 0;
  const std::size_t end = last_line == npos ? npos : input.find('\n', last_line + is_spawn);
  if (std::min(end, input.size()) > max_request_size) {
    return fail("the PMI-1 request {} is over {} bytes long", quote(input), max_request_size);
  }
  if (end == npos) return 0;

  const std::string_view text = input.substr(0, end);
  if (is_spawn) {
    serve_spawn(client, text);
  } else if (!trim(text).empty()) {
    const auto request = parse(text);
    if (!request) return fail(request.error());
    serve(client, *request);
  }
  return end + 1;
}

}  // namespace ramify::pmi::wire::v1
