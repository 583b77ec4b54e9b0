// PMI-2: a length in six characters, then fields of the form name=value; in which ;; stands for ;.

#include <array>
#include <utility>

#include "base/text.h"
#include "pmi/wire/commands.h"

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

void send_value(const Reply& reply, Server::Value value) {
  reply.send_ok(value ? Fields{{"found", "TRUE"}, {"value", *value}} : Fields{{"found", "FALSE"}});
}

Status full_init(Client& client, const Request& request, const Reply& reply) {
  const LocalWorld& world = client.server.world();
  const std::string rank = std::to_string(number(client.rank));
  const std::string size = std::to_string(world.size());
  const std::string program = std::to_string(world.program_of(client.rank));
  Fields fields{{"pmi-version", "2"},   {"pmi-subversion", "0"}, {"rank", rank},
                {"size", size},         {"appnum", program},     {"debugged", "FALSE"},
                {"pmiverbose", "FALSE"}};
  if (world.parent) fields.push_back({"spawner-jobid", world.parent->world_id()});
  accept_own_library(client, request, fields);
  reply.send_ok(fields);
  return {};
}

Status get_job_id(Client& client, const Request&, const Reply& reply) {
  reply.send_ok({{"jobid", client.server.world().id}});
  return {};
}

Status get(Client& client, const Request& request, const Reply& reply) {
  if (Status is_own = client.server.check_own_world(request["jobid"]); !is_own) return is_own;
  return request.require({"key"}).map(
      [&] { send_value(reply, client.server.get(request["key"])); });
}

Status get_job_attribute(Client& client, const Request& request, const Reply& reply) {
  return request.require({"key"}).map(
      [&] { send_value(reply, client.server.job_attribute(request["key"])); });
}

Status put_node_attribute(Client& client, const Request& request, const Reply& reply) {
  return request.require({"key", "value"})
      .and_then([&] { return client.server.put_node_attribute(request["key"], request["value"]); })
      .map([&] { reply.send_ok(); });
}

Status get_node_attribute(Client& client, const Request& request, const Reply& reply) {
  return request.require({"key"}).map([&] {
    client.server.get_node_attribute(request["key"], lowercase(request["wait"]) == "true",
                                     std::bind_front(send_value, reply));
  });
}

Status ring(Client& client, const Request& request, const Reply& reply) {
  if (Status complete = request.require({"ring-left", "ring-right"}); !complete) return complete;
  const auto done = [reply, position = std::to_string(number(client.rank))](
                        const Status& status, std::string_view left, std::string_view right) {
    status ? reply.send_ok({{"ring-count", position}, {"ring-left", left}, {"ring-right", right}})
           : reply.refuse(status.error());
  };
  return client.server.ring(client.rank, request["ring-left"], request["ring-right"], done);
}

// The request has no field for it, but MPICH and Intel MPI write "MPI_Abort(COMM, CODE)".
std::optional<int> exit_code_in(std::string_view message) {
  const std::size_t call = message.find("MPI_Abort(");
  if (call == npos) return std::nullopt;
  const std::string_view arguments = message.substr(call, message.find(')', call) - call);
  return parse_number<int>(arguments.substr(arguments.rfind(' ') + 1));
}

Status abort_job(Client& client, const Request& request, const Reply&) {
  const std::string_view message = request["msg"];
  client.events.on_abort(client.rank, exit_code_in(message).value_or(1), std::string(message));
  return {};
}

// Each program's fields begin at its subcmd. The keys that the new world inherits precede the
// first.
Status spawn(Client& client, const Request& request, const Reply& reply) {
  proto::LauncherRequest call;
  const auto end = request.fields.end();
  for (auto first = request.fields.begin(); first != end;) {
    const auto own = std::ranges::find(first, end, spawn_field_names.program, &Field::name);
    const auto next =
        std::ranges::find(own == end ? end : own + 1, end, spawn_field_names.program, &Field::name);
    if (Status read = read_spawn({first, next}, spawn_field_names, call); !read) return read;
    first = next;
  }
  return client.server.call_launcher(
      client.rank, std::move(call), [reply](const Result<std::string>& world) {
        world ? reply.send_ok({{"jobid", *world}}) : reply.refuse(world.error());
      });
}

struct Command {
  std::string_view name;
  CommandHandler serve;
};

constexpr std::array commands{
    Command{"kvs-put", put},
    Command{"kvs-get", get},
    Command{"kvs-fence", fence},
    Command{"fullinit", full_init},
    Command{"job-getid", get_job_id},
    Command{"info-getjobattr", get_job_attribute},
    Command{"info-putnodeattr", put_node_attribute},
    Command{"info-getnodeattr", get_node_attribute},
    Command{"ring", ring},
    Command{"finalize", finalize},
    Command{"abort", abort_job},
    Command{"spawn", spawn},
    Command{"name-publish", publish},
    Command{"name-unpublish", unpublish},
    Command{"name-lookup", lookup},
};

void serve(Client& client, const Request& request) {
  const Reply reply(client, request, std::string(request.command) + "-response");
  const auto* command = std::ranges::find(commands, request.command, &Command::name);
  const Status served = command == commands.end() ? fail("there is no such command")
                                                  : command->serve(client, request, reply);
  if (!served) reply.refuse(served.error());
}

}  // namespace

std::string encode(const Fields& fields) {
  std::string body;
  for (const auto& [name, value] : fields)
    body.append(name).append("=").append(join(split(value, ';'), ";;")) += ';';
  return fmt::format("{:<{}}{}", body.size(), length_width, body);
}

Result<std::optional<std::string_view>> next_body(std::string_view input) {
  if (input.size() < length_width) return std::optional<std::string_view>();
  const auto length = parse_number<std::size_t>(trim(input.substr(0, length_width)));
  if (!length) return fail("the PMI-2 request {} does not begin with its length", quote(input));
  if (*length > max_request_size) {
    return fail("the PMI-2 request {} is over {} bytes long", quote(input), max_request_size);
  }
  if (input.size() < length_width + *length) return std::optional<std::string_view>();
  return std::optional(input.substr(length_width, *length));
}

Result<std::size_t> serve_next(Client& client, std::string_view input) {
  const auto body = next_body(input);
  if (!body) return fail(body.error());
  if (!*body) return 0;

  std::string storage;
  return parse(**body, storage).map([&](const Request& request) {
    serve(client, request);
    return length_width + (*body)->size();
  });
}

}  // namespace ramify::pmi::wire::v2
