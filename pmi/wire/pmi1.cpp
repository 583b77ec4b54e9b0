// PMI-1: lines of space-separated name=value fields, of which the first is cmd. Nothing is escaped.

#include <array>
#include <utility>

#include "base/text.h"
#include "pmi/wire/commands.h"

namespace ramify::pmi::wire::v1 {
namespace {

constexpr std::size_t max_kvs_name_size = 256;
constexpr SpawnFieldNames spawn_field_names{"execname",    "nprocs",    "arg",      "preput_key_",
                                            "preput_val_", "info_key_", "info_val_"};

// A value may hold spaces and '='. It ends only at the name of a field that has not been seen yet.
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
  constexpr std::size_t usual_fields = 4;
  Request request;
  request.fields.reserve(usual_fields);
  for (std::string_view rest = line; !trim(rest).empty();) {
    rest.remove_prefix(rest.find_first_not_of(whitespace));
    const std::string_view name = rest.substr(0, rest.find_first_of("= "));
    rest.remove_prefix(name.size());
    if (!rest.starts_with('=')) continue;  // Skip a word that is not a field.
    rest.remove_prefix(1);
    request.fields.push_back({name, rest.substr(0, end_of_value(request, name, rest))});
    rest.remove_prefix(request.fields.back().value.size());
  }
  request.command = trim(request["cmd"]);
  if (request.command.empty()) return fail("the PMI-1 request {} has no cmd=", quote(line));
  return request;
}

Status init(Client& client, const Request& request, const Reply& reply) {
  if (request["pmi_version"] == "2") {
    client.send(v2::init_reply);
    client.version = Version::pmi2;
  } else if (request["pmi_version"] == "1") {
    reply.send_ok({{"pmi_version", "1"}, {"pmi_subversion", "1"}});
  } else {
    return fail("pmi_version must be 1 or 2");
  }
  client.events.on_init(client.rank);
  return {};
}

// A client of PMI_PORT opens with this. The reply is four messages.
Status init_from_port(Client& client, const Request&, const Reply&) {
  client.send(fmt::format("cmd=initack\ncmd=set size={}\ncmd=set rank={}\ncmd=set debug=0\n",
                          client.server.world().size(), number(client.rank)));
  return {};
}

Status get_maxes(Client& client, const Request& request, const Reply& reply) {
  const std::string name_size = std::to_string(max_kvs_name_size);
  const std::string key_size = std::to_string(max_plain_key_size);
  const std::string value_size = std::to_string(store::max_value_size);
  const std::string rank = std::to_string(number(client.rank));
  const std::string size = std::to_string(client.server.world().size());
  Fields fields{{"kvsname_max", name_size}, {"keylen_max", key_size}, {"vallen_max", value_size}};
  // 'srun --mpi=none' sets no PMI_RANK, and Slurm's libpmi works there.
  if (accept_own_library(client, request, fields))
    fields.insert(fields.end(), {{"rank", rank}, {"size", size}});
  reply.send_ok(fields);
  return {};
}

// Ramify's libpmi asks for this, since a large PMI_process_mapping is left out.
Status get_clique(Client& client, const Request&, const Reply& reply) {
  const LocalWorld& world = client.server.world();
  reply.send_ok({{"ranks", world.layout.ranks_on(world.host).to_string()}});
  return {};
}

Status get_appnum(Client& client, const Request&, const Reply& reply) {
  reply.send_ok({{"appnum", std::to_string(client.server.world().program_of(client.rank))}});
  return {};
}

Status get_my_kvsname(Client& client, const Request&, const Reply& reply) {
  reply.send_ok({{"kvsname", client.server.world().id}});
  return {};
}

Status get_universe_size(Client& client, const Request&, const Reply& reply) {
  reply.send_ok({{"size", client.server.universe_size()}});
  return {};
}

Status get(Client& client, const Request& request, const Reply& reply) {
  if (Status complete = request.require({"key"}); !complete) return complete;
  return client.server.check_own_world(request["kvsname"]).map([&] {
    const auto value = client.server.get(request["key"]);
    value ? reply.send_ok({{"value", *value}}) : reply.send_error("key not found");
  });
}

// Only Ramify's libpmi sends this. Its key and the reply's value are in hexadecimal.
Status get_hex(Client& client, const Request& request, const Reply& reply) {
  const std::optional<std::string> key = from_hex(request["key"]);
  if (!key) return fail("the key {} is not hexadecimal", quote(request["key"]));
  return client.server.check_own_world(request["kvsname"]).map([&] {
    const auto value = client.server.get(*key);
    value ? reply.send_ok({{"value", to_hex(*value)}}) : reply.send_error("key not found");
  });
}

Status abort_job(Client& client, const Request& request, const Reply&) {
  const std::string_view message = request.find("message").value_or(request["error_msg"]);
  client.events.on_abort(client.rank, parse_number<int>(request["exitcode"]).value_or(1),
                         std::string(message));
  return {};
}

struct Command {
  std::string_view request;
  std::string_view reply;
  CommandHandler serve;
};

constexpr std::array commands{
    Command{"put", "put_result", put},
    Command{"get", "get_result", get},
    Command{"get_hex", "get_result", get_hex},
    Command{"barrier_in", "barrier_out", fence},
    Command{"init", "response_to_init", init},
    Command{"initack", "initack", init_from_port},
    Command{"get_maxes", "maxes", get_maxes},
    Command{"get_appnum", "appnum", get_appnum},
    Command{"get_my_kvsname", "my_kvsname", get_my_kvsname},
    Command{"get_universe_size", "universe_size", get_universe_size},
    Command{"get_clique", "clique", get_clique},
    Command{"finalize", "finalize_ack", finalize},
    Command{"abort", "", abort_job},
    Command{"publish_name", "publish_result", publish},
    Command{"unpublish_name", "unpublish_result", unpublish},
    Command{"lookup_name", "lookup_result", lookup},
};

void serve(Client& client, const Request& request) {
  const auto* command = std::ranges::find(commands, request.command, &Command::request);
  const bool is_known = command != commands.end();
  const Reply reply(client, request, std::string(is_known ? command->reply : "error"));
  const Status served =
      is_known ? command->serve(client, request, reply) : fail("there is no such command");
  if (!served) reply.refuse(served.error());
}

// A spawn message has one field on each line, and describes one program. A request may consist of
// several messages, and is answered after the last.
void serve_spawn(Client& client, std::string_view lines) {
  Request request{.command = "spawn"};
  for (const std::string_view line : split(lines, '\n')) {
    const std::size_t equals = line.find('=');
    if (equals != npos) request.fields.push_back({line.substr(0, equals), line.substr(equals + 1)});
  }
  const auto count = [&](std::string_view name) { return parse_number<int>(trim(request[name])); };
  auto& partial = client.partial_spawn;
  if (partial && std::cmp_greater_equal(partial->spawn().programs_size(), max_spawn_programs))
    partial = fail("a spawn can have at most {} programs", max_spawn_programs);
  if (partial) {
    if (const Status read = read_spawn(request.fields, spawn_field_names, *partial); !read)
      partial = fail(read.error());
  }
  if (count("spawnssofar").value_or(1) < count("totspawns").value_or(1)) return;

  const Reply reply(client, request, "spawn_result");
  const auto done = [reply](const Result<std::string>& world) {
    world ? reply.send_ok() : reply.refuse(world.error());
  };
  const Status sent = std::exchange(partial, {}).and_then([&](proto::LauncherRequest call) {
    return client.server.call_launcher(client.rank, std::move(call), done);
  });
  if (!sent) reply.refuse(sent.error());
}

}  // namespace

std::string encode(const Fields& fields) {
  std::string line;
  for (const auto& [name, value] : fields) line.append(name).append("=").append(value) += ' ';
  line.back() = '\n';
  return line;
}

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
