#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "pmi/launcher_rpc.h"
#include "pmi/local_world.h"
#include "pmi/store/store.h"

namespace ramify::pmi::wire {

// Larger keys crash MPICH. Only a batch from Ramify's libpmi may have them.
inline constexpr std::size_t max_plain_key_size = 64;

// The PMI-1 and PMI-2 server of one host, independent of the wire format. Ranks of both protocols
// share one key-value store and one fence. An error is a short phrase that fits in a reply. A
// function that returns an error does not call its callback.
class Server {
 public:
  using Value = std::optional<std::string_view>;

  Server(const LocalWorld& world, Collective& collective, LauncherRpc& rpc);

  const LocalWorld& world() const { return world_; }

  Status put(std::string_view key, std::string_view value);
  Status put_batch(std::string_view records);
  Value get(std::string_view key) const;
  // Like Dictionary's, it is for any thread. It finds only the keys that ranks have put.
  std::optional<std::size_t> copy_value(std::string_view key, std::span<char> out) const;
  const Fd& share_dictionary() { return kvs_.store.share(); }
  // Fails if the id is that of another world of the step. Any other id means the client's own.
  Status check_own_world(std::string_view world_id) const;
  Value job_attribute(std::string_view key) const;
  const std::string& universe_size() const { return universe_size_; }  // -1 if there is none.
  Status fence(Rank rank, std::function<void(Status)> done) {
    return enter(kvs_, rank, std::move(done));
  }
  // PMI-2's ring exchange (PMIX_Ring): each rank gives a value to its left and right neighbours,
  // and receives theirs. A rank's position is its rank.
  using RingDone = std::function<void(Status, std::string_view left, std::string_view right)>;
  Status ring(Rank rank, std::string_view to_left, std::string_view to_right, RingDone done);
  std::vector<PendingCollective> pending_collectives() const;
  // Fences go on without these ranks of the world, and PMI_dead_processes lists them.
  void on_deaths(const RankSet& ranks);

  Status put_node_attribute(std::string_view key, std::string_view value);
  // If `waits`, a missing attribute is answered when some rank of this host puts it.
  void get_node_attribute(std::string_view key, bool waits, std::function<void(Value)> done);

  // `done` gets the id of a spawned world, or the value that was looked up.
  using Done = std::function<void(const Result<std::string>&)>;
  Status call_launcher(Rank rank, proto::LauncherRequest request, Done done);

 private:
  // A store, and the local ranks that are waiting in its fence.
  struct FencedStore {
    store::Store store;
    std::map<Rank, std::function<void(Status)>> waiting;
    bool is_fencing = false;
  };

  Status enter(FencedStore& fenced, Rank rank, std::function<void(Status)> done) const;
  void fence_if_complete(FencedStore& fenced) const;

  const LocalWorld& world_;
  LauncherRpc& rpc_;
  std::optional<std::string> process_mapping_;
  std::string universe_size_;
  std::vector<Rank> living_;  // Of this host.
  RankSet dead_;
  std::string dead_list_;
  FencedStore kvs_;
  FencedStore ring_;  // Holds only the values for neighbours on other hosts.
  std::map<std::string, std::string> local_ring_values_;
  std::map<std::string, std::string, std::less<>> node_attributes_;
  std::multimap<std::string, std::function<void(Value)>, std::less<>> attribute_waiters_;
};

}  // namespace ramify::pmi::wire
