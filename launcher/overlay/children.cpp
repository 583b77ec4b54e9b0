#include "launcher/overlay/children.h"

#include <csignal>
#include <utility>

#include "base/host_list.h"

namespace ramify::overlay {
namespace {

constexpr std::chrono::seconds exit_timeout{5};

}  // namespace

Children::Children(EventLoop& loop, os::Signals& signals, OverlayNode& node,
                   const tree::net::Secret& secret, const proto::LaunchPlan& plan)
    : context_{.loop = loop,
               .signals = signals,
               .node = node,
               .search_path = plan.tree().search_path(),
               .start_timeout = Duration(plan.tree().start_timeout_ms()),
               .link_timeout = Duration(plan.tree().link_timeout_ms()),
               .on_starter_exit = [this] { finish_if_all_gone(); }},
      secret_(secret),
      exit_timer_(loop) {
  set_plan(plan);
}

void Children::set_plan(const proto::LaunchPlan& plan) {
  targets_ = {plan.tree(), plan.credential(), expand_hosts(plan.world().hosts()).value(),
              HostId{plan.world().first_host()}};
}

void Children::start(tree::Neighbour id, Range subtree) {
  const tree::net::BootstrapRequest bootstrap = make_bootstrap_request(targets_, secret_, subtree);
  LaunchMethod method = choose_launch_method(targets_, bootstrap, context_.node.is_root());
  children_.try_emplace(id, context_, id, std::move(method), bootstrap);
}

void Children::cancel(tree::Neighbour id) {
  children_.at(id).disconnect();
  children_.at(id).signal_starter(SIGTERM);
}

void Children::set_deadline(OverlayNode::AckedCommand acked, Duration time) {
  Timer& deadline = deadlines_.try_emplace(acked, context_.loop).first->second;
  deadline.after_running(time, [this, acked] { context_.node.on_ack_timeout(acked); });
}

void Children::disconnect_all(Callback done) {
  deadlines_.clear();
  done_ = std::move(done);
  for (auto& [id, child] : children_) child.disconnect();
  exit_timer_.after(exit_timeout, [this] {
    for (const auto& [id, child] : children_) child.kill_starter();
    std::exchange(done_, nullptr)();
  });
  finish_if_all_gone();
}

std::set<pid_t> Children::starter_pids() const {
  std::set<pid_t> pids;
  for (const auto& [id, child] : children_) {
    if (const auto pid = child.starter_pid()) pids.insert(*pid);
  }
  return pids;
}

void Children::finish_if_all_gone() {
  if (!done_ || !starter_pids().empty()) return;
  exit_timer_.cancel();
  std::exchange(done_, nullptr)();
}

}  // namespace ramify::overlay
