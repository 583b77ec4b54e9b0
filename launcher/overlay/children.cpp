#include "launcher/overlay/children.h"

#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

#include "base/environment.h"
#include "base/host_list.h"
#include "base/os/debug_log.h"
#include "base/os/fork_command.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "launcher/overlay/adoption.h"
#include "launcher/overlay/bring_command.h"
#include "launcher/overlay/child_state_machine.h"
#include "tree/net/dialer.h"
#include "tree/net/tcp.h"
#include "tree/shape.h"

namespace ramify::overlay {

// The I/O shell of a ChildStateMachine.
class Children::Child final : public ChildStateMachine::Shell {
 public:
  Child(Children& owner, tree::Neighbour id, Range subtree)
      : owner_(owner),
        id_(id),
        world_(owner.world_of(subtree)),
        host_(world_.host_names.at(subtree.first - world_.plan.world().first_host())),
        bootstrap_(owner.request_for(subtree)),
        machine_(*this, owner.node_, id,
                 choose_launch_method(world_.plan, host_, bootstrap_, owner.node_.is_root()),
                 bootstrap_.only_adopts ? adoption_timeout(world_.plan.tree())
                                        : Duration(world_.plan.tree().start_timeout_ms())) {}
  ~Child() override {
    if (pid_) owner_.signals_.forget(*pid_);
  }

  ChildStateMachine& machine() { return machine_; }
  std::optional<pid_t> pid() const { return pid_; }
  void signal_process(int signal) override {
    if (pid_) kill(-*pid_, signal);
  }

 private:
  Status launch(const LaunchMethod& method) override {
    return method.command.empty() ? connect_to_daemon(method) : run_command(method);
  }

  Status run_command(const LaunchMethod& method) {
    stderr_.reset();
    stderr_tail_.clear();
    SocketPair pipe = make_socket_pair();
    Pipe errors = make_pipe();
    const auto started =
        start_process(method, {pipe.theirs.get(), pipe.theirs.get(), errors.writer.get()});
    if (!started) return fail(started.error());
    pid_ = *started;
    owner_.signals_.on_exit(*pid_, [this](int status, const rusage&) {
      pid_.reset();
      machine_.on_process_exit(status);
      owner_.finish_if_all_gone();
    });
    stderr_.emplace(owner_.loop_, std::move(errors.reader));
    stderr_->when_readable([this] { stderr_tail(); });
    dial(std::move(pipe.ours), tree::net::encode(bootstrap_));
    return {};
  }

  Result<pid_t> start_process(const LaunchMethod& method, const std::array<int, 3>& streams) const {
    // A fabric's driver may not survive a fork.
    if (method.is_keeper && owner_.run_keeper_ && !method.stays_in_session &&
        !world_.plan.tree().over_fabric() && os::can_fork_command())
      return os::fork_command(owner_.run_keeper_, "ramify agent", streams);

    const std::string& search_path = world_.plan.tree().search_path();
    const auto environment =
        method.remote ? method.remote->environment(search_path) : std::vector<std::string>();
    const bool outlives_us = bootstrap_.heals && !owner_.node_.is_root();
    // In a session of its own, ssh is spared the terminal's Ctrl-C and cannot prompt there.
    const auto started =
        os::spawn({.command = method.command,
                   .search_path = search_path,
                   .environment = method.remote ? to_envp(environment).data() : environ,
                   .standard_streams = streams,
                   .attributes = {},
                   .isolation = method.stays_in_session ? os::SpawnRequest::Isolation::group
                                                        : os::SpawnRequest::Isolation::session,
                   .parent_death_signal = outlives_us ? 0 : SIGTERM});
    if (!started)
      return fail("cannot run {}: {}", quote(method.command.front()),
                  errno_text(started.error().error));
    return *started;
  }

  Status connect_to_daemon(const LaunchMethod& method) {
    const auto unreachable = [&method](int error) {
      return fail("cannot reach {}: {}", method.name, errno_text(error));
    };
    Fd socket = tree::net::begin_connection(method.address, method.port);
    if (!socket) return unreachable(errno);
    daemon_socket_.emplace(owner_.loop_, std::move(socket))
        .when_writable([this, &method, unreachable] {
          const int error = tree::net::connection_error(daemon_socket_->fd());
          error ? machine_.on_link_failed(unreachable(error).value())
                : dial(daemon_socket_->release(), method.launch_request);
        });
    return {};
  }

  void dial(Fd pipe, std::string_view opening) {
    dialer_.emplace(owner_.loop_, std::move(pipe), bootstrap_, opening,
                    tree::net::Dialer::Events{
                        .on_linked = std::bind_front(&Child::on_linked, this),
                        .on_failed = [this](const auto& why) { machine_.on_link_failed(why); }});
  }

  void on_linked(std::unique_ptr<tree::net::Link> link, tree::net::Medium medium) {
    log("has joined, through " + machine_.method().name);
    machine_.method().warn_of_fallback();
    stderr_tail();
    stderr_tail_.clear();  // Login banners explain nothing that happens later.

    OverlayNode& node = owner_.node_;
    link_ = std::move(link);
    link_->attach(node.mux(id_),
                  {.on_message = std::bind_front(&OverlayNode::receive, &node, id_),
                   .on_frames_taken = [&node] { node.on_frames_sent(); },
                   .on_lost = std::bind_front(&ChildStateMachine::on_link_lost, &machine_)});
    link_->start_heartbeats(
        {.timeout = Duration(world_.plan.tree().link_timeout_ms()),
         .is_lost = [](std::optional<bool>) { return true; },
         .farewell = node.heals() ? std::optional(tree::net::Farewell::given_up) : std::nullopt});
    machine_.on_linked(medium == tree::net::Medium::pipe);
  }

  void log(std::string_view event) override { os::debug("the agent on {} {}", host_, event); }

  void close(tree::net::Farewell farewell) override {
    daemon_socket_.reset();
    if (dialer_) dialer_->close();
    if (link_) bootstrap_.heals ? link_->close_with(farewell) : link_->close();
  }

  void set_timer(Duration delay, Callback task) override {
    task ? timer_.after_running(delay, std::move(task)) : timer_.cancel();
  }

  std::string_view stderr_tail() override {
    constexpr std::size_t max_size = 2048;
    if (!stderr_) return stderr_tail_;
    const ReadResult result = read_some(stderr_->fd());
    stderr_tail_ += result.data;
    if (std::erase(stderr_tail_, progress_mark) > 0) machine_.on_transfer_progress();
    stderr_tail_.erase(0, stderr_tail_.size() - std::min(stderr_tail_.size(), max_size));
    result.ended ? stderr_.reset() : stderr_->when_readable([this] { stderr_tail(); });
    return stderr_tail_;
  }

  std::string_view login_text() const override { return dialer_ ? dialer_->login_text() : ""; }

  Children& owner_;
  tree::Neighbour id_;
  const World& world_;
  std::string host_;
  tree::net::BootstrapRequest bootstrap_;
  ChildStateMachine machine_;
  Timer timer_{owner_.loop_};
  std::optional<pid_t> pid_;
  std::optional<FdWatcher> stderr_;
  std::string stderr_tail_;
  std::optional<FdWatcher> daemon_socket_;
  std::optional<tree::net::Dialer> dialer_;
  std::unique_ptr<tree::net::Link> link_;
};

Children::Children(EventLoop& loop, os::Signals& signals, OverlayNode& node,
                   const tree::net::Secret& secret, const proto::LaunchPlan& plan)
    : loop_(loop), signals_(signals), node_(node), secret_(secret) {
  add_world(plan);
}

Children::~Children() = default;

void Children::add_world(const proto::LaunchPlan& plan) {
  World& world = worlds_[HostId{plan.world().first_host()}];
  world = {plan, expand_hosts(plan.world().hosts()).value()};
  proto::LaunchPlan unneeded;
  unneeded.mutable_environment()->Swap(world.plan.mutable_environment());
  unneeded.mutable_programs()->Swap(world.plan.mutable_programs());
}

const Children::World& Children::world_of(Range subtree) const {
  return std::prev(worlds_.upper_bound(tree::root_of(subtree)))->second;
}

tree::net::BootstrapRequest Children::request_for(Range subtree) const {
  auto request = make_bootstrap_request(world_of(subtree).plan, secret_, subtree);
  request.heals = node_.heals();
  request.depth = depth_;
  request.only_adopts = node_.has_heard_from(tree::root_of(subtree));
  return request;
}

void Children::start(tree::Neighbour id, Range subtree) {
  (children_[id] = std::make_unique<Child>(*this, id, subtree))->machine().start();
}

void Children::cancel(tree::Neighbour id) { children_.at(id)->machine().disconnect(true); }
void Children::disconnect(tree::Neighbour id) { children_.at(id)->machine().disconnect(); }

void Children::set_deadline(OverlayNode::AckedCommand acked, Duration time) {
  Timer& deadline = deadlines_.try_emplace(acked, loop_).first->second;
  deadline.after_running(time, [this, acked] { node_.on_ack_timeout(acked); });
}

void Children::disconnect_all(Callback done) {
  constexpr std::chrono::seconds exit_timeout{5};
  deadlines_.clear();
  done_ = std::move(done);
  for (auto& [id, child] : children_) child->machine().disconnect();
  exit_timer_.after(exit_timeout, [this] {
    // A keeper has deadlines of its own, and would leave the step's processes behind if killed.
    for (const auto& [id, child] : children_) {
      if (!child->machine().method().is_keeper) child->signal_process(SIGKILL);
    }
    std::exchange(done_, nullptr)();
  });
  finish_if_all_gone();
}

std::set<pid_t> Children::launch_pids() const {
  std::set<pid_t> pids;
  for (const auto& [id, child] : children_) {
    if (const auto pid = child->pid()) pids.insert(*pid);
  }
  return pids;
}

void Children::finish_if_all_gone() {
  if (!done_ || !launch_pids().empty()) return;
  exit_timer_.cancel();
  std::exchange(done_, nullptr)();
}

OverlayNode::Actions actions_for(const std::function<Children&()>& children) {
  return {.start_child = [=](tree::Neighbour id, Range subtree) { children().start(id, subtree); },
          .cancel_child = [=](tree::Neighbour id) { children().cancel(id); },
          .disconnect_child = [=](tree::Neighbour id) { children().disconnect(id); },
          .set_deadline = [=](auto acked, Duration time) { children().set_deadline(acked, time); }};
}

}  // namespace ramify::overlay
