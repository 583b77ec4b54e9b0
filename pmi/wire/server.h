#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "pmi/launcher_rpc.h"
#include "pmi/local_world.h"
#include "pmi/store/store.h"
#include "pmi/wire/ring.h"

namespace ramify::pmi::wire {

// What PMI-1 and PMI-2 offer on one host, apart from how they spell it. Ranks of either kind share
// one dictionary and one fence. An error is a short phrase for the reply to carry.
class Server {
 public:
  using Value = std::optional<std::string_view>;

  Server(const LocalWorld& world, Collective& collective, LauncherRpc& rpc);

  const LocalWorld& world() const { return world_; }

  Status put(std::string_view key, std::string_view value);
  Value get(std::string_view key) const;
  // Whether a client means another world's dictionary. Any other name stands for its own.
  bool is_foreign(std::string_view world_id) const;
  Value job_attribute(std::string_view key) const;
  void fence(Rank rank, std::function<void(Status)> done);
  void ring(Rank rank, Ring::Values offered, const Ring::Done& done);
  std::vector<PendingCollective> pending_collectives() const;

  Status put_node_attribute(std::string_view key, std::string_view value);
  Value node_attribute(std::string_view key) const;
  // Answers as soon as some rank of this host has put the attribute.
  void await_node_attribute(std::string_view key, std::function<void(std::string_view)> found);

  using Done = std::function<void(const Result<std::string>&)>;
  // The first gives the new world's id, and the last the value.
  void spawn(Rank rank, proto::LauncherRequest::Spawn spawn, Done done);
  void publish(Rank rank, std::string_view name, std::string_view value, Done done);
  void unpublish(Rank rank, std::string_view name, Done done);
  void look_up(Rank rank, std::string_view name, Done done);

 private:
  void call_launcher(Rank rank, proto::LauncherRequest request, Done done);

  const LocalWorld& world_;
  LauncherRpc& rpc_;
  std::optional<std::string> process_mapping_;
  std::string universe_size_;
  store::Store store_;
  Ring ring_;
  std::map<Rank, std::function<void(Status)>> in_fence_;
  std::map<std::string, std::string, std::less<>> node_attributes_;
  std::multimap<std::string, std::function<void(std::string_view)>, std::less<>> awaiting_;
};

}  // namespace ramify::pmi::wire
