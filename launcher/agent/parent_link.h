#pragma once

#include <list>
#include <memory>
#include <optional>

#include "launcher/overlay/overlay_node.h"
#include "tree/net/acceptor.h"

namespace ramify::agent {

// An agent's link to its parent. In a tree that heals, a new parent reaches the host in the way
// that it would start an agent there, and the process that it starts hands its streams to this one.
class ParentLink {
 public:
  // The agent is to end. Its children end with it, or else they wait for a new parent.
  using OnEnd = std::function<void(bool with_children)>;

  ParentLink(EventLoop& loop, overlay::OverlayNode& overlay, tree::net::Duplex bootstrap_pipe,
             const tree::net::BootstrapRequest& bootstrap, OnEnd on_end);

  // Call this when the plan has come. It fails if the host has another agent in the same place.
  // `may_be_stopped` says whether silence counts for nothing where the parent's kernel cannot be
  // asked.
  Status watch(const proto::LaunchPlan::Tree& tree, std::function<bool()> may_be_stopped);
  bool awaits_adoption() const { return orphan_timer_.pending(); }
  // Unset unless the link is a TCP connection.
  std::optional<std::string> local_address() const { return link_->local_address(); }
  void close();

 private:
  void on_linked(std::unique_ptr<tree::net::Link> link);
  void start_heartbeats();
  void on_lost(const Error& error);
  void on_caller(Fd socket);
  void take_streams(FdWatcher& caller);

  EventLoop& loop_;
  overlay::OverlayNode& overlay_;
  tree::net::BootstrapRequest bootstrap_;  // The present parent's.
  OnEnd on_end_;
  std::optional<tree::net::Acceptor> acceptor_;
  std::unique_ptr<tree::net::Link> link_;
  proto::LaunchPlan::Tree tree_;
  std::function<bool()> may_be_stopped_;
  bool is_silent_ = false;

  std::optional<tree::net::Listener> listener_;
  std::list<FdWatcher> callers_;  // Each lasts as long as this agent, and so does its login.
  Timer orphan_timer_{loop_};
};

// For a new agent of a tree that heals. If the host has one already, this gives that one the
// streams, waits for it to end, and returns true.
bool hand_over(tree::net::Duplex& bootstrap_pipe, const tree::net::BootstrapRequest& bootstrap);

}  // namespace ramify::agent
