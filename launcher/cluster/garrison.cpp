#include "launcher/cluster/garrison.h"

#include "launcher/step/starter.h"

namespace ramify::cluster {
namespace {

using Presence = Roster::Presence;

constexpr std::chrono::seconds revival_interval{15};
// After a restart. A daemon that lives redials within the first; a new one cannot start beside it.
constexpr std::chrono::seconds time_to_redial{1};
constexpr std::chrono::seconds time_to_return{20};

bool is_loopback(std::string_view address) {
  return address.starts_with("127.") || address == "::1";
}

}  // namespace

Garrison::Garrison(Cluster& cluster, wire::Boot pattern, sched::NodeSet local, Actions actions)
    : cluster_(cluster),
      inventory_(cluster.inventory()),
      pattern_(std::move(pattern)),
      local_(std::move(local)),
      actions_(std::move(actions)),
      recruiter_([this](Recruiter::Sower sower, NodeId node) { sow(sower, node); }),
      posts_(inventory_.size()),
      next_revival_(cluster.now()),
      doubt_expected_at_(cluster.now() + time_to_redial),
      give_up_expected_at_(cluster.now() + time_to_return) {
  for (const NodeId node : inventory_.in_file_order(local_)) {
    posts_[number(node)].cpus_before = local_cpus_;
    local_cpus_ += inventory_[node].cpus();
  }
}

void Garrison::join(Client client, const wire::Hello& hello, const Route& route) {
  const auto node = inventory_.find(hello.node());
  if (!node) {
    dismiss(client);
    return;
  }
  Post& post = posts_[number(*node)];
  if (post.client) nodes_.erase(*post.client);  // It has noticed a break before we have.
  nodes_[client] = *node;
  post.client = client;
  post.address = is_loopback(route.daemon) ? "" : route.daemon;
  post.port = hello.port();
  post.machine = hello.machine();
  if (!post.address.empty()) own_address_ = route.controller;

  actions_.send(client, answer::done());
  cluster_.join(*node, hello);
  recruiter_.discharge(*node);
  if (!local_.contains(*node) && !daemons_are_tasks()) recruiter_.enlist(*node);
  if (is_dismissing_) dismiss(client);
}

bool Garrison::daemons_are_tasks() const {
  return !contact().setup().srun().empty() || starts_tasks(pattern_.tree());
}

std::optional<NodeId> Garrison::node_of(Client client) const {
  const auto found = nodes_.find(client);
  return found == nodes_.end() ? std::nullopt : std::optional(found->second);
}

void Garrison::sown(Recruiter::Sower sower, const wire::Sown& sown) {
  const auto node = inventory_.find(sown.node());
  if (!node || !recruiter_.sown(sower, *node, sown.error().empty())) return;
  if (!sown.error().empty() && cluster_.roster()[*node].presence == Presence::down) {
    cluster_.lose(*node, sown.error());
  }
}

void Garrison::hung_up(Client client, const std::string& why) {
  const auto gone = nodes_.extract(client);
  if (!gone) return;
  posts_[number(gone.mapped())].client.reset();
  recruiter_.discharge(gone.mapped());
  if (cluster_.roster()[gone.mapped()].presence == Presence::up) {
    cluster_.lose(gone.mapped(),
                  is_dismissing_ ? "the cluster went down" : "its daemon is gone: " + why);
  }
  next_revival_ = std::max(next_revival_, cluster_.now() + revival_interval / 3);
}

sched::NodeSet Garrison::nodes_that_are(Presence presence) const {
  return inventory_.all().where(
      [&](NodeId node) { return cluster_.roster()[node].presence == presence; });
}

void Garrison::revive(const sched::NodeSet& nodes) {
  if (is_dismissing_) return;
  for (const NodeId node : nodes& nodes_that_are(Presence::down)) {
    recruiter_.want(node, local_.contains(node));
  }
}

Time Garrison::review() {
  const auto is_due = [&](Time& time, Time next) {
    return time <= cluster_.now() && (time = next, true);
  };
  if (is_due(next_revival_, cluster_.now() + revival_interval)) revive(inventory_.in_service());
  if (is_due(doubt_expected_at_, never)) {
    for (const NodeId node : nodes_that_are(Presence::expected)) {
      recruiter_.want(node, local_.contains(node));
    }
  }
  if (is_due(give_up_expected_at_, never)) {
    for (const NodeId node : nodes_that_are(Presence::expected)) {
      cluster_.lose(node,
                    fmt::format("its daemon did not report within {} of the controller's restart",
                                format_duration(time_to_return)));
    }
  }
  return std::min({next_revival_, doubt_expected_at_, give_up_expected_at_});
}

sched::NodeSet Garrison::awaited() const {
  sched::NodeSet nodes = nodes_that_are(Presence::expected);
  for (const NodeId node : recruiter_.wanted()) nodes.insert(node);
  return nodes;
}

void Garrison::sow(Recruiter::Sower sower, NodeId node) const {
  const sched::Node& facts = inventory_[node];
  wire::Order task;
  wire::Boot& boot = *task.mutable_sow() = pattern_;
  boot.set_node(facts.name);
  if (!local_.contains(node)) boot.set_address(facts.address);
  boot.set_cpus_before(posts_[number(node)].cpus_before);
  boot.set_cpus_in_all(local_.contains(node) ? local_cpus_ : facts.cpus());
  boot.set_threads(facts.threads);
  boot.set_has_gpus(facts.size.gpus > 0);
  sower ? order(*sower, task) : actions_.sow(boot);
}

void Garrison::order(NodeId node, const wire::Order& order) const {
  if (const auto client = posts_[number(node)].client) send(*client, order);
}

void Garrison::send(Client client, const wire::Order& order) const {
  wire::Answer answer;
  *answer.mutable_order() = order;
  actions_.send(client, answer);
}

ramify::wire::Lease::Door Garrison::door_of(NodeId node) const {
  const Post& post = posts_[number(node)];
  ramify::wire::Lease::Door door;
  door.set_address(post.address.empty() ? own_address_ : post.address);
  door.set_port(post.port);
  return door;
}

void Garrison::dismiss(Client client) const {
  wire::Order order;
  order.mutable_leave();
  send(client, order);
}

void Garrison::dismiss_all() {
  if (std::exchange(is_dismissing_, true)) return;
  for (const auto& [client, node] : nodes_) dismiss(client);
}

}  // namespace ramify::cluster
