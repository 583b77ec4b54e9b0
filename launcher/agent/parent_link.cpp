#include "launcher/agent/parent_link.h"

#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

#include "base/abstract_socket.h"
#include "base/os/debug_log.h"
#include "base/os/descriptor_passing.h"
#include "base/os/process_attributes.h"
#include "base/text.h"
#include "launcher/overlay/adoption.h"

namespace ramify::agent {
namespace {

using tree::Neighbour;

// Other users can see this address once it is taken, but cannot foresee it.
AbstractAddress adoption_address(const tree::net::BootstrapRequest& bootstrap) {
  const tree::net::Secret key = tree::net::derive_key(
      bootstrap.secret, fmt::format("adoption of {}", bootstrap.subtree.first));
  return AbstractAddress("ramify-agent-" + to_hex(tree::net::to_bytes(key)));
}

}  // namespace

ParentLink::ParentLink(EventLoop& loop, overlay::OverlayNode& overlay,
                       tree::net::Duplex bootstrap_pipe,
                       const tree::net::BootstrapRequest& bootstrap, OnEnd on_end)
    : loop_(loop), overlay_(overlay), bootstrap_(bootstrap), on_end_(std::move(on_end)) {
  acceptor_.emplace(loop, std::move(bootstrap_pipe), bootstrap,
                    tree::net::Acceptor::Events{std::bind_front(&ParentLink::on_linked, this),
                                                [this] { on_end_(true); }});
}

Status ParentLink::watch(const proto::LaunchPlan::Tree& tree,
                         std::function<bool()> may_be_stopped) {
  tree_ = tree;
  may_be_stopped_ = std::move(may_be_stopped);
  start_heartbeats();
  if (!bootstrap_.heals) return {};
  Fd socket = open_local_socket();
  if (!adoption_address(bootstrap_).bind_socket(socket) || listen(socket.get(), SOMAXCONN) != 0)
    return fail("the agent cannot listen for a new parent: {}", errno_text());
  listener_.emplace(loop_, std::move(socket), std::bind_front(&ParentLink::on_caller, this));
  return {};
}

void ParentLink::close() {
  if (link_) link_->close();
  listener_.reset();
  orphan_timer_.cancel();
  on_end_ = [](bool) {};
}

void ParentLink::on_linked(std::unique_ptr<tree::net::Link> link) {
  const bool is_adopted = std::exchange(link_, std::move(link)) != nullptr;
  if (is_adopted) overlay_.replace_parent();
  link_->attach(
      overlay_.mux(Neighbour::parent),
      {.on_message = std::bind_front(&overlay::OverlayNode::receive, &overlay_, Neighbour::parent),
       .on_frames_taken = [this] { overlay_.on_frames_sent(); },
       .on_lost = std::bind_front(&ParentLink::on_lost, this)});
  if (!is_adopted) return;
  os::debug("a new parent has adopted this agent");
  orphan_timer_.cancel();
  start_heartbeats();
}

// A parent that is only stopped must not count as lost. Over a network its kernel still answers for
// it, and on the same machine its death would close the link.
void ParentLink::start_heartbeats() {
  const Duration link_timeout(tree_.link_timeout_ms());
  tree::net::Link::Heartbeat heartbeat{link_timeout, [this](std::optional<bool> answers) {
                                         return is_silent_ = !answers.value_or(may_be_stopped_());
                                       }};
  // A silent parent's link stays open meanwhile, in case a farewell still comes over it.
  if (bootstrap_.heals && link_timeout > Duration::zero()) {
    heartbeat.timeout = overlay::orphan_timeout(tree_, bootstrap_.depth);
    heartbeat.beats = static_cast<int>(heartbeat.timeout * heartbeat.beats / link_timeout);
  }
  link_->start_heartbeats(std::move(heartbeat));
}

void ParentLink::on_lost(const Error& error) {
  using enum overlay::OrphanAction;
  os::debug("the link to the parent has ended: {}", error.message);
  const overlay::OrphanAction action =
      listener_ ? overlay::decide({.farewell = overlay_.mux(Neighbour::parent).farewell(),
                                   .is_silent = is_silent_,
                                   .parent_is_launcher = bootstrap_.depth == 0})
                : end_with_children;
  if (action != await_adoption) return OnEnd(on_end_)(action == end_with_children);
  orphan_timer_.after_running(overlay::orphan_timeout(tree_, bootstrap_.depth), [this] {
    os::debug("no new parent has come");
    OnEnd{on_end_}(false);
  });
}

void ParentLink::on_caller(Fd socket) {
  if (!trusted_peer(socket)) return;
  FdWatcher& caller = callers_.emplace_back(loop_, std::move(socket));
  caller.when_readable([this, &caller] { take_streams(caller); });
}

// An agent that has been given up may still be starting its children. It must not take one back
// from the launcher. The old link lasts until the new one has proved the secret.
void ParentLink::take_streams(FdWatcher& caller) {
  std::array<char, std::size_t{64} * 1024> buffer;
  auto [size, streams, is_cut] = os::receive_with_descriptors(caller.fd(), buffer);
  const auto request = tree::net::decode_bootstrap_request(
      {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))});
  if (!listener_ || !request || streams.empty() || is_cut || request->depth > bootstrap_.depth) {
    caller.release();
    return;
  }
  streams.resize(2);
  const auto on_adopted = [this, depth = request->depth](std::unique_ptr<tree::net::Link> link) {
    bootstrap_.depth = depth;
    if (listener_) on_linked(std::move(link));
  };
  acceptor_.emplace(loop_, tree::net::Duplex{std::move(streams[0]), std::move(streams[1])},
                    *request, tree::net::Acceptor::Events{on_adopted, [] {}});
}

bool hand_over(tree::net::Duplex& bootstrap_pipe, const tree::net::BootstrapRequest& bootstrap) {
  const Fd agent(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!adoption_address(bootstrap).connect_socket(agent) || !trusted_peer(agent)) return false;
  const std::array streams{bootstrap_pipe.in.get(), bootstrap_pipe.out.get()};
  os::send_with_descriptors(agent.get(), tree::net::encode(bootstrap),
                            std::span(streams).first(bootstrap_pipe.out ? 2 : 1));
  bootstrap_pipe = {};
  os::apply_signals({});  // SIGTERM ends the wait.
  while (!read_some(agent.get()).ended) continue;
  return true;
}

}  // namespace ramify::agent
