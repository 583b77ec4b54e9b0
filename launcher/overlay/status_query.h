#pragma once

#include <functional>
#include <optional>
#include <set>

#include "launcher/overlay/reductions.h"
#include "tree/routing_table.h"

namespace ramify::overlay {

// A child of an overlay node, or unset for the node's own host.
using Member = std::optional<tree::Neighbour>;

// Merges the replies of one node's members to the latest status query.
class StatusQuery {
 public:
  // `done` gets the merged reply when no member is left to wait for.
  explicit StatusQuery(std::function<void(const proto::AgentReport&)> done)
      : done_(std::move(done)) {}

  // Abandons any earlier query. The node's own host is always expected to reply.
  void begin(std::uint32_t number) {
    merged_.Clear();
    merged().set_query_number(number);
    pending_ = {std::nullopt};
  }
  void expect(tree::Neighbour child) { pending_.insert(child); }
  void add_unstarted(HostId host) { merge(*merged().mutable_unstarted(), make_summary(host, {})); }

  void on_reply(Member member, const proto::StatusReply& reply) {
    if (reply.query_number() != merged().query_number() || !pending_.contains(member)) return;
    merge(merged(), reply);
    drop(member);
  }
  void on_silent(tree::Neighbour child, HostId host) {
    if (pending_.contains(child)) merge(*merged().mutable_silent(), make_summary(host, {}));
    drop(child);
  }
  void drop(Member member) {
    if (pending_.erase(member) > 0 && pending_.empty()) done_(proto::AgentReport(merged_));
  }

 private:
  proto::StatusReply& merged() { return *merged_.mutable_status_reply(); }

  std::function<void(const proto::AgentReport&)> done_;
  proto::AgentReport merged_;
  std::set<Member> pending_;
};

}  // namespace ramify::overlay
