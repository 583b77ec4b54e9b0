#include "pmi/launcher_rpc.h"

#include "base/text.h"

namespace ramify::pmi {

void LauncherRpc::call(Rank caller, proto::LauncherRequest request, Done done) {
  for (int i = 0; i < request.spawn().programs_size(); ++i) {
    proto::LauncherRequest::Spawn::Program& program = *request.mutable_spawn()->mutable_programs(i);
    auto& variables = *program.mutable_variables();
    const auto is_excluded = [this](const std::string& entry) {
      return std::ranges::count(excluded_, entry) > 0;
    };
    variables.erase(std::remove_if(variables.begin(), variables.end(), is_excluded),
                    variables.end());
    if (program.hosts() == "localhost") program.set_hosts(world_.host_names[number(world_.host)]);
  }
  has_spawned_ |= request.has_spawn();
  request.set_id(next_id_++);
  request.mutable_caller()->set_name_space(world_.name_space);
  request.mutable_caller()->set_rank(number(caller));
  pending_.emplace(request.id(), std::move(done));
  send_(serialize(request));
}

void LauncherRpc::on_reply(std::string_view bytes) {
  proto::LauncherReply reply;
  if (!deserialize(bytes, reply)) return;
  if (const auto request = pending_.extract(reply.id())) request.mapped()(reply);
}

Status apply_info_key(std::string_view key, std::string_view value,
                      proto::LauncherRequest::Spawn::Program& program) {
  if (key == "host" || key == "hosts") program.set_hosts(std::string(value));
  if (key == "wdir") program.set_directory(std::string(value));
  if (key == "path") program.set_search_path(std::string(value));
  // Ignoring these keys would start the ranks on the wrong hosts.
  if (key == "hostfile" || key == "add-host" || key == "add-hostfile") {
    return fail(
        "the info key {} is not supported. Give the hosts to the launcher, and choose among them "
        "with the key 'host'",
        quote(key));
  }
  return {};
}

}  // namespace ramify::pmi
