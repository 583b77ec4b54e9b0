#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "base/bytes.h"
#include "base/error.h"
#include "pmi/local_world.h"

namespace ramify::pmi {

// Takes to the launcher what no host can do alone: spawning, and the name service.
class LauncherRpc {
 public:
  using Done = std::function<void(const proto::LauncherReply&)>;

  LauncherRpc(const LocalWorld& world, std::function<void(Bytes)> send)
      : world_(world), send_(std::move(send)) {}

  void call(Rank caller, proto::LauncherRequest request, Done done);
  // NAME=VALUE entries that are true only of this agent's ranks. Open MPI would pass them on.
  void exclude_from_spawns(std::vector<std::string> variables) { excluded_ = std::move(variables); }
  void on_reply(std::string_view bytes);

 private:
  const LocalWorld& world_;
  std::function<void(Bytes)> send_;
  std::map<std::uint64_t, Done> pending_;
  std::vector<std::string> excluded_;
  std::uint64_t next_id_ = 0;
};

// Follows one of the info keys of MPI_Comm_spawn. As MPI allows, an unknown one is ignored.
Status apply_info_key(std::string_view key, std::string_view value,
                      proto::LauncherRequest::Spawn::Program& program);

}  // namespace ramify::pmi
