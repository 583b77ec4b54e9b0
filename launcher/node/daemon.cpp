#include "launcher/node/daemon.h"

#include <unistd.h>

#include <deque>
#include <list>
#include <map>
#include <set>

#include "base/random.h"
#include "base/text.h"
#include "base/version.h"
#include "launcher/agent/keeper.h"
#include "launcher/client/connection.h"
#include "launcher/node/daemon_executable.h"
#include "launcher/node/daemon_starter.h"
#include "launcher/node/daemon_state_machine.h"
#include "launcher/node/host_status.h"
#include "launcher/node/node_job.h"
#include "launcher/overlay/launch_listener.h"
#include "launcher/spec/brought_ramify.h"
#include "tree/net/tcp.h"

namespace ramify::node {
namespace {

// A keeper inherits these blocked, so that none is lost before it waits for them.
constexpr std::array daemon_signals{SIGTERM, SIGINT, SIGHUP, agent::end_signal,
                                    agent::relay_signal};

// The I/O shell of DaemonStateMachine. It runs this node's part of jobs.
class Daemon {
 public:
  Daemon(const proto::DaemonConfig& config, const NodeCgroup& node_cgroup, Callback ready)
      : config_(config), node_cgroup_(node_cgroup), ready_(std::move(ready)) {
    const auto& inherited = config.predecessors().ignored_pids();
    ignored_.insert(inherited.begin(), inherited.end());
    add_context();
  }

  Status run() {
    if (Status listening = listen(); !listening) return listening;
    add_job(DaemonStateMachine::system_job, 0);
    loop_.run();
    return result_;
  }

 private:
  DaemonStateMachine::Actions actions() {
    return {.send = [this](const auto& message) { controller_.send(message); },
            .add = std::bind_front(&Daemon::add_job, this),
            .start =
                [this](proto::JobStart start) {
                  NodeJob& job = jobs_.at(start.job());
                  job.start(std::move(start));
                },
            .set_deadline = [this](const auto& due) { jobs_.at(due.job()).set_deadline(due); },
            .signal_script = [this](auto job, int signal) { jobs_.at(job).signal_script(signal); },
            .end = [this](auto job, const auto& result) { jobs_.at(job).end(result); },
            .remove = [this](auto job) { jobs_.erase(job); },
            .exit = [this] { loop_.stop(); }};
  }

  void add_job(std::uint32_t job, std::uint32_t run) {
    jobs_.try_emplace(job, contexts_.back(), job, run);
  }

  void add_context() {
    const ResourceMap& resource_map = resource_maps_.emplace_back(config_);
    contexts_.push_back({.loop = loop_,
                         .keepers = keeper_pools_.emplace_back(loop_, signals_, resource_map),
                         .resource_map = resource_map,
                         .node_cgroup = node_cgroup_.get(),
                         .node = config_.node(),
                         .on_status = std::bind_front(&DaemonStateMachine::on_job_status, &state_),
                         .orphans = [this] { return orphans(); },
                         .give_up_on = [this](pid_t pid) { ignored_.insert(pid); }});
  }

  Status listen() {
    is_on_network_ = !config_.controller().addresses().empty();
    Fd socket =
        is_on_network_ ? tree::net::listen_on_all_addresses() : tree::net::listen_on_loopback();
    if (!socket) return fail("cannot listen on a port: {}", errno_text());
    launch_listeners_.emplace_back(loop_, std::move(socket),
                                   tree::net::to_secret(config_.controller().secret()),
                                   std::bind_front(&Daemon::on_launch_request, this));
    return {};
  }

  void configure(proto::DaemonConfig config) {
    if (config_.has_predecessors()) *config.mutable_predecessors() = config_.predecessors();
    if (config.SerializeAsString() == config_.SerializeAsString()) return;
    config_ = std::move(config);
    add_context();
    if (is_outdated_copy()) report_host_status();
    // The cluster has gained its first node on another machine.
    if (!is_on_network_ && !config_.controller().addresses().empty() && listen()) register_node();
  }

  // No installation replaces a copy in the cache. Its daemon leaves, and the controller brings a
  // new one.
  bool is_outdated_copy() const {
    return spec::is_brought() && config_.controller().version() != version();
  }

  // A step outside any job, or the start of another daemon, must end first.
  void replace_if_wanted() {
    if (!state_.wants_replacement()) return;
    if (!jobs_.at(DaemonStateMachine::system_job).steps().empty() || !starter_.pids().empty())
      return replacement_.after(Duration(100), [this] { replace_if_wanted(); });
    if (spec::is_brought()) return loop_.stop();
    state_.on_replacement_failed(DaemonExecutable::replace(config_, ignored_).message);
  }

  proto::HostStatus host_status() const {
    proto::HostStatus status = read_host_status(started_);
    *status.mutable_executable() = executable_.status();
    if (spec::is_brought()) status.mutable_executable()->set_is_replaced(is_outdated_copy());
    return status;
  }

  void on_signal(int signal) { state_.shut_down("its daemon got " + signal_name(signal)); }

  void register_node() {
    proto::NodeRegistration registration;
    registration.set_incarnation(incarnation_);
    registration.set_machine(client::machine_id());
    registration.set_port(launch_listeners_.back().port());
    registration.set_max_jobs(overlay::max_jobs_for(os::raise_descriptor_limit()));
    *registration.mutable_host() = host_status();
    state_.on_connected(std::move(registration));
    host_status_timer_.after(host_status_interval, [this] { report_host_status(); });
  }

  void report_host_status() {
    proto::RpcRequest message;
    *message.mutable_host_status() = host_status();
    controller_.send(message);
    host_status_timer_.after(host_status_interval, [this] { report_host_status(); });
  }

  void on_response(const proto::RpcResponse& response) {
    if (ready_) std::exchange(ready_, nullptr)();
    state_.on_response(response);
    if (state_.is_shutting_down()) return;
    if (response.command().has_adopt()) adopt(response.command().adopt());
    if (response.command().has_start_daemon()) starter_.start(response.command().start_daemon());
    if (const auto job = jobs_.find(response.command().saved_reports().job()); job != jobs_.end())
      job->second.on_reports_saved(response.command());
    if (response.command().has_configure()) configure(response.command().configure());
    replace_if_wanted();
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
    if (!request.completion().empty())
      return found->second.take_completion(request.completion(), connection);
    return found->second.start_agent(request, connection);
  }

  std::vector<cgroup::Process> orphans() const {
    std::set<pid_t> excluded = starter_.pids();
    excluded.insert(ignored_.begin(), ignored_.end());
    for (const KeeperPool& pool : keeper_pools_) excluded.merge(pool.pids());
    return cgroup::ProcessTable().descendants_of(getpid(), excluded);
  }

  proto::DaemonConfig config_;
  const NodeCgroup& node_cgroup_;
  Callback ready_;  // It is set until the controller has first answered.
  const std::string incarnation_ = random_hex(8);
  const sched::Time started_ = client::wall_clock();
  const DaemonExecutable executable_{config_.tree().executable()};
  EventLoop loop_;
  Timer host_status_timer_{loop_};
  Timer deadline_{loop_};
  Timer replacement_{loop_};
  DaemonStateMachine state_{config_.node(), actions()};
  os::Signals signals_{loop_, daemon_signals, std::bind_front(&Daemon::on_signal, this)};
  std::list<overlay::LaunchListener>
      launch_listeners_;  // Running steps may still know an earlier one.
  bool is_on_network_ = false;
  client::Connection controller_{loop_,
                                 config_.controller(),
                                 tree::net::MessageLink::StoppedPeer::is_alive,
                                 tree::net::MessageLink::short_timeout,
                                 {.opened = [this] { register_node(); },
                                  .received = std::bind_front(&Daemon::on_response, this),
                                  .failed = std::bind_front(&Daemon::on_disconnect, this)}};
  DaemonStarter starter_{loop_, signals_, std::bind_front(&Daemon::on_daemon_started, this)};
  // One of each for every configuration so far. A job keeps the CPUs with which it began.
  std::deque<ResourceMap> resource_maps_;
  std::deque<KeeperPool> keeper_pools_;
  std::deque<NodeJob::Context> contexts_;
  std::map<std::uint32_t, NodeJob> jobs_;
  std::set<pid_t> ignored_{node_cgroup_.session_holder()};  // These are never killed as orphans.
  Status result_;
};

}  // namespace

Status run_daemon(const proto::DaemonConfig& config, const NodeCgroup& node_cgroup,
                  Callback ready) {
  return Daemon(config, node_cgroup, std::move(ready)).run();
}

}  // namespace ramify::node
