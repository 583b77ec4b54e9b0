// PMI-2: a length in six characters, then fields of the form name=value; in which ;; stands for ;.

#include <array>

#include "base/text.h"
#include "pmi/wire/request.h"
#include "pmi/wire/spawn_fields.h"

namespace ramify::pmi::wire::v2 {
namespace {

constexpr std::size_t length_width = 6;
constexpr SpawnFieldNames spawn_field_names{"subcmd", "maxprocs", "argv",   "ppkey",
                                            "ppval",  "infokey",  "infoval"};

// The request's views point into `storage`.
Result<Request> parse(std::string_view body, std::string& storage) {
  storage.reserve(body.size());
  Request request;
  for (std::string_view rest = body; !rest.empty();) {
    const std::size_t equals = rest.find_first_of("=;");
    if (equals == npos || rest[equals] != '=') {
      return fail("the PMI-2 request {} has a field with no '='", quote(body));
    }
    const std::string_view name = rest.substr(0, equals);
    rest.remove_prefix(equals + 1);

    const std::size_t start = storage.size();
    for (bool escaped = true; escaped;) {
      const std::size_t semicolon = rest.find(';');
      if (semicolon == npos) return fail("the PMI-2 request {} does not end in ';'", quote(body));
      escaped = rest.substr(semicolon).starts_with(";;");
      storage += rest.substr(0, semicolon + escaped);
      rest.remove_prefix(semicolon + escaped + 1);
    }
    request.fields.push_back({name, std::string_view(storage).substr(start)});
  }
  request.command = request["cmd"];
  if (request.command.empty()) return fail("the PMI-2 request {} has no cmd=", quote(body));
  return request;
}

void append_field(std::string& message, Field field) {
  message.append(field.name) += '=';
  bool first = true;
  for (const std::string_view part : split(field.value, ';')) {
    message.append(std::exchange(first, false) ? "" : ";;").append(part);
  }
  message += ';';
}

// The answer to one request. It may be given later.
class Reply {
 public:
  Reply(Client& client, const Request& request)
      : client_(&client), command_(request.command), thread_(request["thrid"]) {}

  void send_ok(const std::vector<Field>& fields = {}) const { send("0", fields); }

  void answer(Server::Value value) const {
    value ? send_ok({{"found", "TRUE"}, {"value", *value}}) : send_ok({{"found", "FALSE"}});
  }

  // Tells the user too, since clients rarely show the reason.
  void refuse(const Error& error) const {
    client_->events.on_refused(client_->rank, fmt::format("was refused the PMI-2 request {}: {}",
                                                          quote(command_), error.message));
    send_error(error);
  }

  void send_error(const Error& error) const {
    send("-1", {{"errmsg", std::string_view(error.message).substr(0, max_reason_size)}});
  }

 private:
  void send(std::string_view code, const std::vector<Field>& fields) const {
    std::string body;
    append_field(body, {"cmd", command_ + "-response"});
    if (!thread_.empty()) append_field(body, {"thrid", thread_});
    append_field(body, {"rc", code});
    for (const Field field : fields) append_field(body, field);
    client_->send(fmt::format("{:<{}}{}", body.size(), length_width, body));
  }

  Client* client_;
  std::string command_;
  std::string thread_;
};

Status full_init(Client& client, const Request&, const Reply& reply) {
  const LocalWorld& world = client.server.world();
  const std::string rank = std::to_string(number(client.rank));
  const std::string size = std::to_string(world.size());
  const std::string program = std::to_string(world.program_of(client.rank));
  std::vector<Field> fields{{"pmi-version", "2"},   {"pmi-subversion", "0"}, {"rank", rank},
                            {"size", size},         {"appnum", program},     {"debugged", "FALSE"},
                            {"pmiverbose", "FALSE"}};
  if (world.parent) fields.push_back({"spawner-jobid", world.parent->world_id()});
  reply.send_ok(fields);
  return {};
}

Status get_job_id(Client& client, const Request&, const Reply& reply) {
  reply.send_ok({{"jobid", client.server.world().id}});
  return {};
}

template <Status (Server::*Put)(std::string_view, std::string_view)>
Status put(Client& client, const Request& request, const Reply& reply) {
  return request.require({"key", "value"})
      .and_then([&] { return (client.server.*Put)(request["key"], request["value"]); })
      .map([&] { reply.send_ok(); });
}

template <Server::Value (Server::*Get)(std::string_view) const>
Status get(Client& client, const Request& request, const Reply& reply) {
  return request.require({"key"}).map([&] { reply.answer((client.server.*Get)(request["key"])); });
}

Status get_value(Client& client, const Request& request, const Reply& reply) {
  if (client.server.is_foreign(request["jobid"])) return fail("{}", foreign_kvs_error);
  return get<&Server::get>(client, request, reply);
}

Status get_node_attribute(Client& client, const Request& request, const Reply& reply) {
  if (lowercase(request["wait"]) != "true" || !request.find("key")) {
    return get<&Server::node_attribute>(client, request, reply);
  }
  client.server.await_node_attribute(request["key"],
                                     [reply](std::string_view value) { reply.answer(value); });
  return {};
}

Status fence(Client& client, const Request&, const Reply& reply) {
  client.server.fence(client.rank, [reply](const Status& status) {
    status ? reply.send_ok() : reply.refuse(status.error());
  });
  return {};
}

Status ring(Client& client, const Request& request, const Reply& reply) {
  if (Status complete = request.require({"ring-left", "ring-right"}); !complete) return complete;
  const auto answer = [reply, position = number(client.rank)](const Result<Ring::Values>& values) {
    if (!values) {
      reply.refuse(values.error());
      return;
    }
    reply.send_ok({{"ring-count", std::to_string(position)},
                   {"ring-left", values->left},
                   {"ring-right", values->right}});
  };
  client.server.ring(
      client.rank, {std::string(request["ring-left"]), std::string(request["ring-right"])}, answer);
  return {};
}

Status abort_job(Client& client, const Request& request, const Reply&) {
  client.events.on_abort(client.rank, 1, std::string(request["msg"]));
  return {};
}

Status finalize(Client& client, const Request&, const Reply& reply) {
  client.events.on_finalize(client.rank);
  reply.send_ok();
  client.version = Version::pmi1;  // A script may run another program on the same descriptor.
  return {};
}

// Each program's fields begin at its subcmd. What the new world inherits comes before the first.
Status spawn(Client& client, const Request& request, const Reply& reply) {
  proto::LauncherRequest::Spawn wanted;
  const auto end = request.fields.end();
  for (auto first = request.fields.begin(); first != end;) {
    const auto own = std::ranges::find(first, end, spawn_field_names.program, &Field::name);
    const auto next =
        std::ranges::find(own == end ? end : own + 1, end, spawn_field_names.program, &Field::name);
    if (Status read = read_spawn({first, next}, spawn_field_names, wanted); !read) return read;
    first = next;
  }
  client.server.spawn(client.rank, std::move(wanted), [reply](const Result<std::string>& world) {
    world ? reply.send_ok({{"jobid", *world}}) : reply.refuse(world.error());
  });
  return {};
}

// That a name is absent, or taken, is an answer like any other.
Server::Done acknowledge(const Reply& reply) {
  return [reply](const Result<std::string>& done) {
    done ? reply.send_ok() : reply.send_error(done.error());
  };
}

Status publish(Client& client, const Request& request, const Reply& reply) {
  return request.require({"name", "port"}).map([&] {
    client.server.publish(client.rank, request["name"], request["port"], acknowledge(reply));
  });
}

Status unpublish(Client& client, const Request& request, const Reply& reply) {
  return request.require({"name"}).map(
      [&] { client.server.unpublish(client.rank, request["name"], acknowledge(reply)); });
}

// Slurm's client reads `value`, and MPICH's `port`.
Status look_up(Client& client, const Request& request, const Reply& reply) {
  const auto answer = [reply](const Result<std::string>& port) {
    port ? reply.send_ok({{"found", "TRUE"}, {"value", *port}, {"port", *port}})
         : reply.send_error(port.error());
  };
  return request.require({"name"}).map(
      [&] { client.server.look_up(client.rank, request["name"], answer); });
}

struct Command {
  std::string_view name;
  Status (*serve)(Client&, const Request&, const Reply&);
};

constexpr std::array commands{
    Command{"kvs-put", put<&Server::put>},
    Command{"kvs-get", get_value},
    Command{"kvs-fence", fence},
    Command{"fullinit", full_init},
    Command{"job-getid", get_job_id},
    Command{"info-getjobattr", get<&Server::job_attribute>},
    Command{"info-putnodeattr", put<&Server::put_node_attribute>},
    Command{"info-getnodeattr", get_node_attribute},
    Command{"ring", ring},
    Command{"finalize", finalize},
    Command{"abort", abort_job},
    Command{"spawn", spawn},
    Command{"name-publish", publish},
    Command{"name-unpublish", unpublish},
    Command{"name-lookup", look_up},
};

void serve(Client& client, const Request& request) {
  const Reply reply(client, request);
  const auto* command = std::ranges::find(commands, request.command, &Command::name);
  const Status served = command == commands.end() ? fail("there is no such command")
                                                  : command->serve(client, request, reply);
  if (!served) reply.refuse(served.error());
}

}  // namespace

Result<std::size_t> serve_next(Client& client, std::string_view input) {
  if (input.size() < length_width) return 0;
  const auto length = parse_number<std::size_t>(trim(input.substr(0, length_width)));
  if (!length) return fail("the PMI-2 request {} does not begin with its length", quote(input));
  if (*length > max_request_size) {
    return fail("the PMI-2 request {} is over {} bytes long", quote(input), max_request_size);
  }
  if (input.size() < length_width + *length) return 0;

  std::string storage;
  return parse(input.substr(length_width, *length), storage).map([&](const Request& request) {
    serve(client, request);
    return length_width + *length;
  });
}

}  // namespace ramify::pmi::wire::v2
