#include "pmi/wire/server.h"

#include <algorithm>
#include <utility>

namespace ramify::pmi::wire {
namespace {

constexpr std::string_view mapping_key = "PMI_process_mapping";
constexpr std::string_view dead_key = "PMI_dead_processes";            // Hydra's.
constexpr std::string_view parent_port_key = "PARENT_ROOT_PORT_NAME";  // MPICH's.

std::string ring_key(Rank receiver, char side) {
  return fmt::format("{}{}", side, number(receiver));
}

Status check_limits(std::string_view key, std::string_view value) {
  if (key.size() > max_plain_key_size) return fail("the key is over {} bytes", max_plain_key_size);
  if (value.size() > store::max_value_size)
    return fail("the value is over {} bytes", store::max_value_size);
  return {};
}

}  // namespace

Server::Server(const LocalWorld& world, Collective& collective, LauncherRpc& rpc)
    : world_(world),
      rpc_(rpc),
      process_mapping_(process_mapping(world.layout)),
      universe_size_(world.hides_universe_size ? "-1" : std::to_string(world.universe_size)),
      living_(world.local_ranks),
      kvs_{{collective, world.fence_key_for("pmi"), world.in_step(world.host)}},
      ring_{{collective, world.fence_key_for("ring"), world.in_step(world.host)}} {}

Status Server::put(std::string_view key, std::string_view value) {
  return check_limits(key, value).map([&] { kvs_.store.put(key, value); });
}

Status Server::put_batch(std::string_view records) {
  const auto put_record = [this](const StoreRecord& record) {
    kvs_.store.put(store::key_of(record), store::value_of(record));
  };
  if (!store::for_each_record(records, put_record)) return fail("a batch of puts is damaged");
  return {};
}

std::optional<std::size_t> Server::copy_value(std::string_view key, std::span<char> out) const {
  return key == mapping_key || key == dead_key ? std::nullopt : kvs_.store.copy_value(key, out);
}

Server::Value Server::get(std::string_view key) const {
  if (key == mapping_key || key == dead_key) return job_attribute(key);
  const Value value = kvs_.store.get(key);
  if (value || !world_.parent) return value;
  const auto& inherited = world_.parent->inherited();
  const auto name = std::ranges::find(inherited, key, &proto::KeyValue::key);
  return name == inherited.end() ? Value() : name->value();
}

// The ids of a step's worlds differ only after an underscore.
Status Server::check_own_world(std::string_view world_id) const {
  const auto step_of = [](std::string_view id) { return id.substr(0, id.find('_')); };
  if (world_id == world_.id || step_of(world_id) != step_of(world_.id)) return {};
  return fail("a rank can read only its own world's dictionary");
}

Server::Value Server::job_attribute(std::string_view key) const {
  if (key == mapping_key) return process_mapping_;
  if (key == dead_key) return dead_list_;
  if (key == "universeSize") return universe_size_;
  return std::nullopt;
}

Status Server::enter(FencedStore& fenced, Rank rank, std::function<void(Status)> done) const {
  if (!fenced.waiting.emplace(rank, std::move(done)).second)
    return fail("this rank is in the fence already");
  fence_if_complete(fenced);
  return {};
}

void Server::fence_if_complete(FencedStore& fenced) const {
  const auto waits = [&](Rank rank) { return fenced.waiting.contains(rank); };
  if (fenced.is_fencing || living_.empty() || fenced.waiting.size() < living_.size() ||
      !std::ranges::all_of(living_, waits))
    return;
  fenced.is_fencing = true;
  fenced.store.fence([&fenced](const Status& status) {
    fenced.is_fencing = false;
    for (const auto& [member, release] : std::exchange(fenced.waiting, {})) release(status);
  });
}

// MPICH expects the list in the order of death, within one value, and reads ranges too.
void Server::on_deaths(const RankSet& ranks) {
  dead_ |= ranks;
  dead_list_ += (dead_list_.empty() ? "" : ",") + ranks.to_string();
  if (dead_list_.size() > store::max_value_size) dead_list_ = dead_.to_string();
  if (dead_list_.size() > store::max_value_size)
    dead_list_.resize(dead_list_.rfind(',', store::max_value_size));
  std::erase_if(living_, [&](Rank rank) { return ranks.contains(rank); });
  for (FencedStore* fenced : {&kvs_, &ring_}) fence_if_complete(*fenced);
}

Status Server::ring(Rank rank, std::string_view to_left, std::string_view to_right, RingDone done) {
  if (ring_.waiting.contains(rank)) return fail("this rank is in the ring already");
  for (const std::string_view value : {to_left, to_right}) {
    if (Status fits = check_limits("", value); !fits) return fits;
  }
  const auto send = [&](std::uint32_t position, char side, std::string_view value) {
    const Rank receiver{position % world_.size()};
    if (world_.layout.host_of(receiver) == world_.host) {
      local_ring_values_[ring_key(receiver, side)] = value;
    } else {
      ring_.store.put(ring_key(receiver, side), value);
    }
  };
  send(number(rank) + world_.size() - 1, '>', to_left);
  send(number(rank) + 1, '<', to_right);
  return enter(ring_, rank, [this, rank, done = std::move(done)](const Status& status) {
    const auto received = [&](const std::string& key) {
      return ring_.store.get(key).value_or(local_ring_values_[key]);
    };
    done(status, received(ring_key(rank, '<')), received(ring_key(rank, '>')));
  });
}

std::vector<PendingCollective> Server::pending_collectives() const {
  std::vector<PendingCollective> all;
  for (const FencedStore* fenced : {&kvs_, &ring_}) {
    if (fenced->waiting.empty() || fenced->store.has_entered_fence()) continue;
    RankSet& entered = all.emplace_back(PendingCollective{fenced->store.fence_key()}).entered;
    for (const auto& [rank, release] : fenced->waiting) entered.insert(world_.in_step(rank));
  }
  return all;
}

Status Server::put_node_attribute(std::string_view key, std::string_view value) {
  return check_limits(key, value).map([&] {
    node_attributes_.insert_or_assign(std::string(key), value);
    for (auto waiter = attribute_waiters_.find(key); waiter != attribute_waiters_.end();
         waiter = attribute_waiters_.find(key)) {
      attribute_waiters_.extract(waiter).mapped()(value);
    }
  });
}

void Server::get_node_attribute(std::string_view key, bool waits, std::function<void(Value)> done) {
  if (const auto found = node_attributes_.find(key); found != node_attributes_.end()) {
    done(found->second);
  } else if (waits) {
    attribute_waiters_.emplace(key, std::move(done));
  } else {
    done(std::nullopt);
  }
}

Status Server::call_launcher(Rank rank, proto::LauncherRequest request, Done done) {
  for (const proto::KeyValue& name : request.publish().names()) {
    if (Status fits = check_limits("", name.value()); !fits) return fits;
  }
  for (const proto::KeyValue& name : request.spawn().inherited()) {
    if (Status fits = check_limits(name.key(), name.value()); !fits) return fits;
    if (name.key() == parent_port_key) request.mutable_spawn()->set_awaits_mpi(true);
  }
  rpc_.call(rank, std::move(request), [done = std::move(done)](const proto::LauncherReply& reply) {
    if (reply.kind() != proto::LauncherReply::DONE) {
      done(fail("{}", reply.reason()));
    } else if (reply.names().empty()) {
      done(reply.world().id());
    } else if (const proto::KeyValue& name = reply.names(0);
               name.is_packed() || name.value().size() > store::max_value_size) {
      done(fail("only PMIx can carry that value"));
    } else {
      done(name.value());
    }
  });
  return {};
}

}  // namespace ramify::pmi::wire
