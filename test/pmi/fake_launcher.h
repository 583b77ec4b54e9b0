#pragma once

#include "pmi/launcher_rpc.h"
#include "pmi/name_service.h"

namespace ramify::pmi {

// Answers a host's requests to the launcher at once. Names go to the real NameService, and a spawn
// gets a world that has only an id.
class FakeLauncher {
 public:
  explicit FakeLauncher(const LocalWorld& world)
      : rpc(world, [this](const Bytes& bytes) { serve(bytes); }) {}

  LauncherRpc rpc;
  std::vector<proto::LauncherRequest::Spawn> spawns;

 private:
  void serve(const Bytes& bytes) {
    proto::LauncherRequest request;
    if (!deserialize(bytes.view(), request)) return;
    const auto answer = [this, id = request.id()](proto::LauncherReply reply) {
      reply.set_id(id);
      rpc.on_reply(serialize(reply).view());
    };
    if (!request.has_spawn()) {
      names_.serve(request, answer, {});
      return;
    }
    spawns.push_back(request.spawn());
    proto::LauncherReply reply;
    reply.mutable_world()->set_id(fmt::format("17_{}", spawns.size()));
    answer(reply);
  }

  NameService names_{nullptr};
};

}  // namespace ramify::pmi
