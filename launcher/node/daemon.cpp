#include "launcher/node/daemon.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/os/daemonize.h"
#include "base/os/process_attributes.h"
#include "base/random.h"
#include "base/size.h"
#include "base/step_result.h"
#include "base/text.h"
#include "cgroup/affinity/cpu_claims.h"
#include "launcher/agent/keeper.h"
#include "launcher/client/connection.h"
#include "launcher/node/daemon_starter.h"
#include "launcher/node/daemon_state_machine.h"
#include "launcher/node/host_status.h"
#include "launcher/node/launch_listener.h"
#include "launcher/node/node_cgroup.h"
#include "launcher/node/node_job.h"
#include "launcher/spec/plan.h"
#include "tree/net/tcp.h"

namespace ramify::node {
namespace {

// A keeper inherits these blocked, so that none is lost before it waits for them.
constexpr std::array daemon_signals{SIGTERM, SIGINT, SIGHUP, agent::end_signal,
                                    agent::relay_signal};

// The I/O shell of DaemonStateMachine. It runs this node's part of jobs.
class Daemon {
 public:
  Daemon(const proto::DaemonConfig& config, const NodeCgroup& node_cgroup, Fd listener,
         Callback ready)
      : config_(config),
        node_cgroup_(node_cgroup),
        ready_(std::move(ready)),
        launch_listener_(loop_, std::move(listener),
                         tree::net::to_secret(config.controller().secret()),
                         std::bind_front(&Daemon::on_launch_request, this)) {}

  Status run() {
    jobs_.try_emplace(DaemonStateMachine::system_job, context_, DaemonStateMachine::system_job, 0);
    loop_.run();
    return result_;
  }

 private:
  DaemonStateMachine::Actions actions() {
    return {.send = [this](const auto& message) { controller_.send(message); },
            .add = [this](auto job, auto run) { jobs_.try_emplace(job, context_, job, run); },
            .start = [this](const auto& start) { jobs_.at(start.job()).start(start); },
            .set_deadline = [this](const auto& due) { jobs_.at(due.job()).set_deadline(due); },
            .signal_script = [this](auto job, int signal) { jobs_.at(job).signal_script(signal); },
            .end = [this](auto job, const auto& result) { jobs_.at(job).end(result); },
            .remove = [this](auto job) { jobs_.erase(job); },
            .exit = [this] { loop_.stop(); }};
  }

  void on_signal(int signal) { state_.shut_down("its daemon got " + signal_name(signal)); }

  void register_node() {
    proto::NodeRegistration registration;
    registration.set_incarnation(incarnation_);
    registration.set_machine(client::machine_id());
    registration.set_port(launch_listener_.port());
    *registration.mutable_host() = read_host_status(started_);
    state_.on_connected(std::move(registration));
    host_status_timer_.after(host_status_interval, [this] { report_host_status(); });
  }

  void report_host_status() {
    proto::RpcRequest message;
    *message.mutable_host_status() = read_host_status(started_);
    controller_.send(message);
    host_status_timer_.after(host_status_interval, [this] { report_host_status(); });
  }

  void on_response(const proto::RpcResponse& response) {
    if (ready_) std::exchange(ready_, nullptr)();
    state_.on_response(response);
    if (state_.is_shutting_down()) return;
    if (response.command().has_adopt()) adopt(response.command().adopt());
    if (response.command().has_start_daemon()) starter_.start(response.command().start_daemon());
  }

  void adopt(const proto::Adoption& request) {
    const auto reply = [this, request](const Status& adopted) {
      proto::RpcRequest message;
      *message.mutable_adopted() = request;
      if (!adopted) message.mutable_adopted()->set_error(adopted.error().message);
      controller_.send(message);
    };
    const auto found = jobs_.find(request.job());
    if (found == jobs_.end()) return reply(fail("the job has not started on {}", config_.node()));
    found->second.adopt(request.pid(), reply);
  }

  void on_daemon_started(const proto::DaemonStartResult& start_result) {
    proto::RpcRequest message;
    *message.mutable_daemon_started() = start_result;
    controller_.send(message);
  }

  void on_disconnect(const Error& error) {
    if (ready_) {
      result_ = fail("no address of the controller's answers on port {}: {}",
                     config_.controller().port(), error.message);
      loop_.stop();
    }
    state_.on_disconnect(error, Clock::now());
    watch_deadline();
  }

  void watch_deadline() {
    const auto deadline = state_.deadline();
    if (!deadline) return;
    deadline_.at(*deadline, [this] {
      state_.on_deadline(Clock::now());
      watch_deadline();
    });
  }

  Status on_launch_request(const proto::LaunchRequest& request, const Fd& connection) {
    const auto found = jobs_.find(request.job());
    if (request.node() != config_.node()) return fail("this is {}", config_.node());
    if (found == jobs_.end()) return fail("job {} has ended", request.job());
    return found->second.start_agent(request, connection);
  }

  std::vector<cgroup::Process> orphans() const {
    std::set<pid_t> excluded = starter_.pids();
    excluded.insert(ignored_.begin(), ignored_.end());
    for (const auto& [job, node_job] : jobs_) {
      for (const auto& [keeper, step] : node_job.steps()) excluded.insert(keeper);
    }
    return cgroup::ProcessTable().descendants_of(getpid(), excluded);
  }

  const proto::DaemonConfig& config_;
  const NodeCgroup& node_cgroup_;
  Callback ready_;  // It is set until the controller has first answered.
  const std::string incarnation_ = random_hex(8);
  const sched::Time started_ = client::wall_clock();
  const ResourceMap resource_map_{config_};
  EventLoop loop_;
  Timer host_status_timer_{loop_};
  Timer deadline_{loop_};
  DaemonStateMachine state_{config_.node(), actions()};
  os::Signals signals_{loop_, daemon_signals, std::bind_front(&Daemon::on_signal, this)};
  LaunchListener launch_listener_;
  client::Connection controller_{loop_,
                                 config_.controller(),
                                 tree::net::MessageLink::StoppedPeer::is_alive,
                                 tree::net::MessageLink::short_timeout,
                                 {.opened = [this] { register_node(); },
                                  .received = std::bind_front(&Daemon::on_response, this),
                                  .failed = std::bind_front(&Daemon::on_disconnect, this)}};
  DaemonStarter starter_{loop_, signals_, std::bind_front(&Daemon::on_daemon_started, this)};
  NodeJob::Context context_{
      .loop = loop_,
      .signals = signals_,
      .resource_map = resource_map_,
      .node_cgroup = node_cgroup_.get(),
      .node = config_.node(),
      .on_status = std::bind_front(&DaemonStateMachine::on_job_status, &state_),
      .orphans = [this] { return orphans(); },
      .give_up_on = [this](pid_t pid) { ignored_.insert(pid); }};
  std::map<std::uint32_t, NodeJob> jobs_;
  std::set<pid_t> ignored_{node_cgroup_.session_holder()};  // These are never killed as orphans.
  Status result_;
};

Status serve_node(const proto::DaemonConfig& config, const Callback& ready) {
  prctl(PR_SET_NAME, "ramify-node");
  cgroup::declare_role(cgroup::Role::daemon);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  os::raise_descriptor_limit();
  os::ignore_stray_signals();
  const std::string name = fmt::format(
      "ramify.node-{:x}", tree::net::digest(config.controller().secret() + config.node()));
  const Fd claim = cgroup::affinity::claim_name(name);
  if (!claim) return fail("its daemon is running, but is stopped or cannot reach the controller");
  Fd listener = config.controller().addresses().empty() ? tree::net::listen_on_loopback()
                                                        : tree::net::listen_on_all_addresses();
  if (!listener) return fail("cannot listen on a port: {}", errno_text());
  const NodeCgroup node_cgroup(name);
  return Daemon(config, node_cgroup, std::move(listener), ready).run();
}

}  // namespace

int run_node_daemon() {
  proto::DaemonConfig config;
  const auto bytes = isatty(STDIN_FILENO) ? "" : read_to_end(STDIN_FILENO, mebibyte).value_or("");
  if (!deserialize(bytes, config) || config.node().empty())
    return print_error({"'ramify node' is for Ramify's own use. Did you mean 'ramify nodes'?"});
  const Status started =
      os::daemonize([&](const Callback& ready) { return serve_node(config, ready); });
  if (!started) return print_error(started.error());
  // A resource manager would end the daemon with this task.
  if (!config.controller().cluster().srun().empty() ||
      (!config.address().empty() && spec::starts_tasks(config.tree())))
    wait(nullptr);
  return 0;
}

}  // namespace ramify::node
