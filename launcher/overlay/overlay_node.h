#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "base/duration.h"
#include "launcher/overlay/reductions.h"
#include "launcher/spec/messages.pb.h"
#include "tree/allgather.h"
#include "tree/router.h"
#include "tree/routing_table.h"

namespace ramify::overlay {

// One node of a step's overlay tree, in the launcher or in an agent. It starts its children, passes
// commands and input down, and merges reports and output on the way up. It does no I/O.
//
// In a tree that heals, only the launcher merges reports, and it adopts the children of a lost
// host.
class OverlayNode {
 public:
  // Commands that a child acknowledges at once. So a silent host is named by its own parent, and
  // the hosts above it, however many, still answer in time.
  enum class AckedCommand { status_query, kill };

  struct Actions {
    std::function<void(const proto::AgentCommand&)> on_command = [](const auto&) {};
    std::function<void(tree::Neighbour, Range subtree)> start_child;
    std::function<void(tree::Neighbour)> cancel_child;
    std::function<void(tree::Neighbour)> disconnect_child;  // On the launcher alone.
    // Asks for on_ack_timeout() after that time, in place of any earlier request for that command.
    std::function<void(AckedCommand, Duration)> set_deadline;
    std::function<void(std::string_view)> on_query_result;

    tree::Router::OnMessage on_message;

    // On agents.
    std::function<void(const tree::net::CreditedMessage&)> on_input;
    std::function<void(const tree::net::CreditedMessage&)> on_copy_block;

    // On the launcher, where the reports and the output end up.
    std::function<void(const proto::AgentReport&)> on_report;
    std::function<void(tree::net::Stream, tree::net::CreditedMessage)> on_output;
    std::function<void(SubtreeState)> on_state;
    // One subtree has reached a state that others have not.
    std::function<void()> on_subtree_advanced = [] {};
    // In a tree that heals. It comes before the states that the tree reaches without the host.
    std::function<void(const proto::Failure&)> on_host_lost;
  };

  OverlayNode(std::optional<HostId> self, Range descendants, Actions actions, bool heals = false);

  tree::net::Mux& mux(tree::Neighbour neighbour) { return routes_.mux(neighbour); }
  bool is_root() const { return routes_.is_root(); }
  bool heals() const { return routes_.heals(); }
  // Whether the host has had an agent. If so, a new link to it adopts that one, and starts none.
  bool has_heard_from(HostId host) const { return routes_.has_heard_from(host); }
  tree::Allgather& collective() { return allgather_; }
  void send_message(HostId to, const Bytes& payload) { router_.send(to, payload); }

  // From the launcher.
  void broadcast(const proto::AgentCommand& command) { execute(command, serialize(command)); }
  void send_input(tree::net::CreditedMessage input);
  void send_copy_block(const tree::net::CreditedMessage& block);
  // Starts the agents of a spawned world, whose hosts follow all others. The tree must be complete,
  // and is so again when it next reaches `linked`.
  void add_world(const proto::LaunchPlan& plan);
  // Disconnects the agents of a spawned world that has reached every SubtreeState.
  void remove_world(Range hosts);

  // From an agent's own ranks. If the plan has copies, the agent reaches `linked` itself, once it
  // has reported those that it needs.
  void report(const proto::AgentReport& report);
  void report(proto::Failure failure);
  void pass_output(tree::net::Stream stream, tree::net::CreditedMessage output);
  void reach(SubtreeState state) { mark_reached(state, own_host()); }
  // This must come before ranks_ended is reached.
  void add_usage(const proto::ResourceUsage& usage) { merge(usage_, usage); }
  void answer_status_query(const proto::StatusReply& own) { on_status_reply(std::nullopt, own); }

  // From the links.
  Status receive(tree::Neighbour from, tree::net::Delivery delivery);
  void on_frames_sent();
  void replace_parent() { routes_.replace_parent(); }
  void on_child_linked(tree::Neighbour child, bool by_pipe);
  void on_child_not_started(tree::Neighbour child, const Error& error, std::string advice = {});
  // A loss is reported at once, before ranks that notice it can take the blame. It is reported
  // again with its final reason, and the child is dropped then.
  void on_child_lost(tree::Neighbour child, std::string reason, bool is_final);
  void on_ack_timeout(AckedCommand acked);

  HostSet hosts_below() const;
  // The hosts below that may not have reached `state`.
  HostSet hosts_before(SubtreeState state) const;
  const proto::ResourceUsage& usage() const { return usage_; }

 private:
  using Member = std::optional<tree::Neighbour>;  // A child, or unset for this node's own host.

  HostSet own_host() const { return routes_.hosts_of({.origin = routes_.address()}); }
  void report_to_parent(const proto::AgentReport& report);
  void execute(const proto::AgentCommand& command, const Bytes& encoded);
  void apply_plan(const proto::LaunchPlan& plan);
  void start_subtrees(Range hosts, const proto::LaunchPlan& plan);
  void add_child(Range subtree);
  void report_orphan(Range subtree);
  void await_acks(AckedCommand acked);
  void begin_status_query(std::uint32_t number);
  void on_status_reply(Member from, const proto::StatusReply& reply);
  void stop_awaiting_status(Member member);
  Status receive_control(const tree::Sender& from, const Bytes& message);
  void clear_pending_acks(tree::Neighbour child);
  void cancel_starting_children();
  void drop_child(tree::Neighbour child);
  void drop_failed_child(tree::Neighbour child);
  void heal(const proto::Failure& loss);
  void mark_reached(SubtreeState state, const HostSet& hosts);
  void mark_gone(const HostSet& hosts);
  void report_state(SubtreeState state);

  Actions actions_;
  Range descendants_;
  tree::RoutingTable routes_;
  tree::Allgather allgather_;
  tree::Router router_;

  // Until the tree is complete, these hold the latest plan and, apart from it, its table of hosts.
  proto::AgentCommand plan_;
  std::vector<proto::LaunchPlan::Host> host_table_;
  std::uint32_t first_listed_host_ = 0;
  bool input_for_all_ = false;
  bool ending_ = false;
  std::uint32_t fanout_ = 0;
  bool reports_every_failure_ = false;
  // The launcher of a farm starts the hosts below a failed one anew, so its tree is never complete.
  bool is_farm_ = false;

  std::map<tree::Neighbour, Range> subtrees_;
  std::set<tree::Neighbour> starting_;
  std::map<SubtreeState, HostSet> pending_;  // The hosts whose reports this node still awaits.
  ReportFilter filter_;
  proto::ResourceUsage usage_;
  std::map<AckedCommand, std::set<tree::Neighbour>> pending_acks_;
  proto::StatusReply status_;  // The merged replies to the latest status query.
  std::set<Member> pending_status_;
};

}  // namespace ramify::overlay
