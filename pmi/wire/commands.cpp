#include "pmi/wire/commands.h"

#include <map>

#include "base/text.h"

namespace ramify::pmi::wire {
namespace {

// The values of a list's fields by index. Clients differ in whether they count from 0 or 1, and in
// where they put the list's length.
std::map<std::uint32_t, std::string_view> numbered(std::span<const Field> fields,
                                                   std::string_view prefix) {
  std::map<std::uint32_t, std::string_view> values;
  for (const auto& [name, value] : fields) {
    if (!name.starts_with(prefix)) continue;
    if (const auto index = parse_number<std::uint32_t>(name.substr(prefix.size())))
      values[*index] = value;
  }
  return values;
}

std::string_view service_field(const Client& client) {
  return client.version == Version::pmi1 ? "service" : "name";
}

// A name that is missing or taken is an ordinary outcome, so the user is not told.
Server::Done acknowledge(const Reply& reply) {
  return [reply](const Result<std::string>& done) {
    done ? reply.send_ok() : reply.send_error(done.error().message);
  };
}

}  // namespace

void Reply::send_error(std::string reason) const {
  reason.resize(std::min(reason.size(), max_reason_size));
  const bool is_pmi1 = version_ == Version::pmi1;
  if (is_pmi1) std::ranges::replace_if(reason, [](char c) { return c == ' ' || c == '='; }, '_');
  send("-1", {{is_pmi1 ? "msg" : "errmsg", reason}});
}

void Reply::refuse(const Error& error) const {
  client_->events.report_refusal(client_->rank, version_ == Version::pmi1 ? "PMI-1" : "PMI-2",
                                 request_, error.message);
  send_error(error.message);
}

void Reply::send(std::string_view code, const Fields& fields) const {
  const auto has_newline = [](const Field& field) { return field.value.find('\n') != npos; };
  if (version_ == Version::pmi1 && code == "0" && std::ranges::any_of(fields, has_newline)) {
    refuse({"the value has a newline, which only PMI-2 can carry"});
    return;
  }
  Fields all;
  all.reserve(fields.size() + 3);
  all.push_back({"cmd", command_});
  if (!thread_.empty()) all.push_back({"thrid", thread_});
  all.push_back({"rc", code});
  all.insert(all.end(), fields.begin(), fields.end());
  client_->send(version_ == Version::pmi1 ? v1::encode(all) : v2::encode(all));
}

bool accept_own_library(Client& client, const Request& request, Fields& fields) {
  client.is_own_library = parse_number<int>(request["ramify"]) == STORE_VERSION;
  if (!client.is_own_library) return false;
  fields.push_back({"ramify", request["ramify"]});
  if (const Fd& memory = client.server.share_dictionary()) client.attach(memory.get());
  return true;
}

Status put(Client& client, const Request& request, const Reply& reply) {
  return request.require({"key", "value"})
      .and_then([&] { return client.server.put(request["key"], request["value"]); })
      .map([&] { reply.send_ok(); });
}

Status fence(Client& client, const Request&, const Reply& reply) {
  return client.server.fence(client.rank, [reply](const Status& status) {
    status ? reply.send_ok() : reply.refuse(status.error());
  });
}

Status finalize(Client& client, const Request&, const Reply& reply) {
  client.events.on_finalize(client.rank);
  reply.send_ok();
  client.version = Version::pmi1;  // A script may run another program on the same descriptor.
  return {};
}

Status publish(Client& client, const Request& request, const Reply& reply) {
  if (Status complete = request.require({service_field(client), "port"}); !complete)
    return complete;
  proto::LauncherRequest call;
  proto::KeyValue& name = *call.mutable_publish()->add_names();
  name.set_key(std::string(request[service_field(client)]));
  name.set_value(std::string(request["port"]));
  return client.server.call_launcher(client.rank, std::move(call), acknowledge(reply));
}

Status unpublish(Client& client, const Request& request, const Reply& reply) {
  if (Status complete = request.require({service_field(client)}); !complete) return complete;
  proto::LauncherRequest call;
  call.mutable_unpublish()->add_keys(std::string(request[service_field(client)]));
  return client.server.call_launcher(client.rank, std::move(call), acknowledge(reply));
}

Status lookup(Client& client, const Request& request, const Reply& reply) {
  if (Status complete = request.require({service_field(client)}); !complete) return complete;
  const auto done = [reply, version = client.version](const Result<std::string>& port) {
    if (!port) {
      reply.send_error(port.error().message);
    } else if (version == Version::pmi1) {
      reply.send_ok({{"port", *port}});
    } else {  // Slurm's client reads `value`, and MPICH's reads `port`.
      reply.send_ok({{"found", "TRUE"}, {"value", *port}, {"port", *port}});
    }
  };
  proto::LauncherRequest call;
  call.mutable_lookup()->add_keys(std::string(request[service_field(client)]));
  return client.server.call_launcher(client.rank, std::move(call), done);
}

Status read_spawn(std::span<const Field> fields, const SpawnFieldNames& names,
                  proto::LauncherRequest& call) {
  const Request request{.fields = {fields.begin(), fields.end()}};
  if (Status complete = request.require({names.program, names.ranks}); !complete) return complete;
  const auto ranks = parse_number<std::uint32_t>(trim(request[names.ranks]));
  if (!ranks) return fail("{} is not a number of ranks", quote(request[names.ranks]));

  proto::LauncherRequest::Spawn::Program& program = *call.mutable_spawn()->add_programs();
  program.set_ranks(*ranks);
  program.add_command(std::string(request[names.program]));
  for (const auto& [index, argument] : numbered(fields, names.argument))
    program.add_command(std::string(argument));

  auto values = numbered(fields, names.inherited_value);
  for (const auto& [index, key] : numbered(fields, names.inherited_key)) {
    proto::KeyValue& name = *call.mutable_spawn()->add_inherited();
    name.set_key(std::string(key));
    name.set_value(std::string(values[index]));
  }
  values = numbered(fields, names.info_value);
  for (const auto& [index, key] : numbered(fields, names.info_key)) {
    if (Status applied = apply_info_key(key, values[index], program); !applied) return applied;
  }
  return {};
}

}  // namespace ramify::pmi::wire
