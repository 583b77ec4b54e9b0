#include "pmi/wire/server.h"

#include <utility>

namespace ramify::pmi::wire {
namespace {

constexpr std::string_view mapping_key = "PMI_process_mapping";
constexpr std::string_view parent_port_key = "PARENT_ROOT_PORT_NAME";  // MPICH's.

Status check_limits(std::string_view key, std::string_view value) {
  if (key.size() > store::max_key_size)
    return fail("the key is over {} bytes", store::max_key_size);
  if (value.size() > store::max_value_size)
    return fail("the value is over {} bytes", store::max_value_size);
  return {};
}

}  // namespace

Server::Server(const LocalWorld& world, Collective& collective, LauncherRpc& rpc)
    : world_(world),
      rpc_(rpc),
      process_mapping_(process_mapping(world.layout)),
      universe_size_(std::to_string(world.universe_size)),
      store_(collective, world.fence_key_for("pmi"), world.in_step(world.host)),
      ring_(world, collective) {}

Status Server::put(std::string_view key, std::string_view value) {
  return check_limits(key, value).map([&] { store_.put(key, value); });
}

Server::Value Server::get(std::string_view key) const {
  if (key == mapping_key) return job_attribute(key);
  const Value value = store_.get(key);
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
  if (key == "universeSize") return universe_size_;
  return std::nullopt;
}

Status Server::fence(Rank rank, std::function<void(Status)> done) {
  if (!in_fence_.emplace(rank, std::move(done)).second)
    return fail("this rank is in the fence already");
  if (in_fence_.size() < world_.local_ranks.size()) return {};
  store_.fence([this](const Status& status) {
    for (const auto& [member, release] : std::exchange(in_fence_, {})) release(status);
  });
  return {};
}

Status Server::ring(Rank rank, Ring::Values offered, Ring::Done done) {
  return check_limits("", offered.left)
      .and_then([&] { return check_limits("", offered.right); })
      .and_then([&] { return ring_.enter(rank, std::move(offered), std::move(done)); });
}

std::vector<PendingCollective> Server::pending_collectives() const {
  std::vector<PendingCollective> all{{store_.fence_key()}, ring_.pending()};
  for (const auto& [rank, release] : in_fence_) all.front().entered.insert(world_.in_step(rank));
  std::erase_if(all, [&](const PendingCollective& pending) {
    return pending.entered.empty() || pending.entered.size() == world_.local_ranks.size();
  });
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

Status Server::spawn(Rank rank, proto::LauncherRequest::Spawn spawn, Done done) {
  for (const proto::KeyValue& name : spawn.inherited()) {
    if (Status fits = check_limits(name.key(), name.value()); !fits) return fits;
    if (name.key() == parent_port_key) spawn.set_awaits_mpi(true);
  }
  proto::LauncherRequest request;
  *request.mutable_spawn() = std::move(spawn);
  call_launcher(rank, std::move(request), std::move(done));
  return {};
}

Status Server::publish(Rank rank, std::string_view name, std::string_view value, Done done) {
  proto::LauncherRequest request;
  proto::KeyValue& entry = *request.mutable_publish()->add_names();
  entry.set_key(std::string(name));
  entry.set_value(std::string(value));
  return check_limits("", value).map(
      [&] { call_launcher(rank, std::move(request), std::move(done)); });
}

void Server::unpublish(Rank rank, std::string_view name, Done done) {
  proto::LauncherRequest request;
  request.mutable_unpublish()->add_keys(std::string(name));
  call_launcher(rank, std::move(request), std::move(done));
}

void Server::lookup(Rank rank, std::string_view name, Done done) {
  proto::LauncherRequest request;
  request.mutable_lookup()->add_keys(std::string(name));
  call_launcher(rank, std::move(request), std::move(done));
}

void Server::call_launcher(Rank rank, proto::LauncherRequest request, Done done) {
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
}

}  // namespace ramify::pmi::wire
