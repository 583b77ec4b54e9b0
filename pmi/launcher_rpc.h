#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "base/bytes.h"
#include "base/error.h"
#include "pmi/local_world.h"

namespace ramify::pmi {

// The agent's client for requests that only the launcher can serve: spawn, publish and lookup.
class LauncherRpc {
 public:
  using Done = std::function<void(const proto::LauncherReply&)>;

  LauncherRpc(const LocalWorld& world, std::function<void(Bytes)> send)
      : world_(world), send_(std::move(send)) {}

  void call(Rank caller, proto::LauncherRequest request, Done done);
  // Removes these NAME=VALUE entries from spawn requests. They apply only to this host's ranks, but
  // Open MPI copies them into its requests.
  void exclude_from_spawns(std::vector<std::string> variables) { excluded_ = std::move(variables); }
  void on_reply(std::string_view bytes);
  bool has_spawned() const { return has_spawned_; }

 private:
  const LocalWorld& world_;
  std::function<void(Bytes)> send_;
  std::map<std::uint64_t, Done> pending_;
  std::vector<std::string> excluded_;
  std::uint64_t next_id_ = 0;
  bool has_spawned_ = false;
};

// Applies one info key of MPI_Comm_spawn. An unknown key is ignored, as MPI allows.
Status apply_info_key(std::string_view key, std::string_view value,
                      proto::LauncherRequest::Spawn::Program& program);

}  // namespace ramify::pmi
