#include "test/sim/queue/daemon.h"

#include <sys/wait.h>

#include <algorithm>
#include <utility>

#include "launcher/node/job_state_machine.h"
#include "test/sim/queue/programs.h"

namespace ramify::sim::queue {

using node::DaemonStateMachine;

// One job on one node.
class NodeJob {
 public:
  using OnStatus = std::function<void(const proto::NodeJobStatus&)>;

  NodeJob(Cluster& cluster, Host host, std::uint32_t job, std::uint32_t run, OnStatus on_status)
      : cluster_(cluster),
        host_(host),
        on_status_(std::move(on_status)),
        state_(job, run, name_of(host), actions()) {}

  void start(const proto::JobStart& start, RunFacts& run) {
    run_ = &run;
    if (start.has_script()) start_script(start);
    set_time_left(Duration(start.time_left_ms()));
  }
  Process* start_agent() {
    return run_ && !status().has_result() ? &keep("0", world_.make<Process>(world_)) : nullptr;
  }
  void set_time_left(Duration left) {
    state_.set_time_left(left, world_.events.time());
    update();
  }
  void end(const proto::JobResult& result) {
    state_.end(result, world_.events.time());
    update();
  }
  void kill_processes() {
    for (const auto& [keeper, step] : state_.steps()) processes_.at(keeper)->kill();
  }

  const proto::NodeJobStatus& status() const { return state_.status(); }
  CpuSet held_cpus() const { return run_ && !status().clean() ? run_->cpus.at(host_) : CpuSet(); }

 private:
  node::JobStateMachine::Actions actions() {
    return {.terminate = [this](pid_t keeper, const auto&) { processes_.at(keeper)->terminate(); },
            .kill = [this](pid_t keeper, const auto&) { processes_.at(keeper)->kill(); },
            .abandon = [](pid_t, const auto&) { throw Violation("a keeper is abandoned"); },
            .kill_orphans = [] {}};
  }

  void start_script(const proto::JobStart& start) {
    Process& script = keep("batch", run_script(cluster_, host_, start.label()));
    run_->script_is_running = true;
    script.on_exit([this, &script](int exit_status) {
      world_.trace(host_, "the script of job {} exits with {}", status().job(), exit_status);
      run_->script_is_running = false;
      run_->script_ended = world_.now();
      if (!script.was_signalled()) run_->exit_status = exit_status;
      state_.log_event("batch", "exited");
      end(client::script_result(W_EXITCODE(exit_status, 0)));
    });
  }

  Process& keep(const std::string& step, Process& process) {
    const auto keeper = static_cast<pid_t>(processes_.size());
    processes_.push_back(&process);
    ++run_->processes;
    state_.on_step_started(keeper, {step});
    process.on_exit([this, keeper](int) {
      --run_->processes;
      const bool has_agent = state_.steps().at(keeper).has_agent();
      state_.on_step_exited(keeper, false);
      if (has_agent) update();
    });
    return process;
  }

  void update() {
    deadline_.cancel();
    if (const auto deadline = state_.deadline()) {
      deadline_.after(*deadline - world_.events.time(), [this] {
        state_.on_deadline(world_.events.time());
        update();
      });
    }
    if (state_.take_change()) on_status_(status());
  }

  Cluster& cluster_;
  World& world_ = cluster_.world;
  Host host_;
  OnStatus on_status_;
  node::JobStateMachine state_;
  RunFacts* run_ = nullptr;
  std::vector<Process*> processes_;  // By keeper.
  Timer deadline_{world_};
};

Daemon::Daemon(Cluster& cluster, Host host, OnReady on_ready)
    : cluster_(cluster),
      host_(host),
      on_ready_(std::move(on_ready)),
      connection_(world_, cluster.network, host, Role::daemon, facts_.silences,
                  {.opened = [this] { register_node(); },
                   .received = std::bind_front(&Daemon::on_response, this),
                   .failed = std::bind_front(&Daemon::on_disconnect, this)}) {
  cluster.daemons[host] = this;
  add_job(DaemonStateMachine::system_job, 0);
}

DaemonStateMachine::Actions Daemon::actions() {
  const auto set_deadline = [this](const proto::NodeCommand::Deadline& deadline) {
    jobs_.at(deadline.job())->set_time_left(Duration(deadline.time_left_ms()));
  };
  return {.send = [this](const RpcRequest& message) { connection_.send(message); },
          .add = std::bind_front(&Daemon::add_job, this),
          .start = std::bind_front(&Daemon::start_job, this),
          .set_deadline = set_deadline,
          .signal_script = [this](std::uint32_t job, int) { cluster_.truth.on_signal(job); },
          .end = [this](std::uint32_t job, const auto& result) { jobs_.at(job)->end(result); },
          .remove = [this](std::uint32_t job) { jobs_.erase(job); },
          .exit = [this] { world_.events.after(0s, [this] { kill(); }); }};
}

void Daemon::add_job(std::uint32_t job, std::uint32_t run) {
  jobs_[job] = &world_.make<NodeJob>(cluster_, host_, job, run, [this](const auto& status) {
    if (!is_alive()) return;
    if (status.clean() && status.job() != DaemonStateMachine::system_job)
      cluster_.truth.on_clean(facts_, status.job(), status.restarts());
    state_.on_job_status(status);
  });
}

void Daemon::start_job(const proto::JobStart& start) {
  const CpuSet cpus = load_ranges<Cpu>(start.resources().cpus());
  require(!cpus.empty(), "job {} gets no CPU of {}", start.job(), name_of(host_));
  for (const auto& [id, other] : jobs_) {
    require(!other->held_cpus().intersects(cpus), "jobs {} and {} get a CPU of {}", id, start.job(),
            name_of(host_));
  }
  NodeJob& job = *jobs_.at(start.job());
  job.start(start, cluster_.truth.on_start(facts_, start.job(), job.status().restarts()));
}

Process* Daemon::start_agent(std::uint32_t job) {
  return jobs_.contains(job) ? jobs_.at(job)->start_agent() : nullptr;
}

void Daemon::terminate() {
  facts_.gone_at = std::min(facts_.gone_at, world_.now());
  state_.shut_down("its daemon got SIGTERM");
}

// The keepers end their steps when the daemon dies.
void Daemon::kill() {
  if (!is_alive()) return;
  world_.trace(host_, "daemon {} is gone", number_);
  cluster_.daemons[host_] = nullptr;
  facts_.gone_at = std::min(facts_.gone_at, world_.now());
  connection_.close();
  deadline_.cancel();
  for (const auto& [id, job] : jobs_) job->kill_processes();
  if (on_ready_) std::exchange(on_ready_, nullptr)("its daemon exited");
}

void Daemon::register_node() {
  proto::NodeRegistration registration;
  registration.set_incarnation(std::to_string(number_));
  registration.set_port(port());
  state_.on_connected(std::move(registration));
}

void Daemon::on_response(const RpcResponse& response) {
  if (on_ready_) std::exchange(on_ready_, nullptr)("");
  const proto::NodeCommand& command = response.command();
  if (command.has_offer()) facts_.offers.insert(command.offer().job());
  state_.on_response(response);
  if (state_.is_shutting_down() || !command.has_start_daemon()) return;
  start_daemon(cluster_, host_, command.start_daemon().node(), [this](const auto& result) {
    RpcRequest message;
    *message.mutable_daemon_started() = result;
    connection_.send(message);
  });
}

void Daemon::on_disconnect(const Error& error) {
  if (on_ready_) return kill();
  state_.on_disconnect(error, world_.events.time());
  watch_deadline();
}

void Daemon::watch_deadline() {
  const auto deadline = state_.deadline();
  if (!deadline) return;
  deadline_.after(*deadline - world_.events.time(), [this] {
    state_.on_deadline(world_.events.time());
    watch_deadline();
  });
}

void start_daemon(Cluster& cluster, Host from, const std::string& node,
                  const std::function<void(const proto::DaemonStartResult&)>& done) {
  World& world = cluster.world;
  const auto report = [&world, node, done](const std::string& error) {
    proto::DaemonStartResult result;
    result.set_node(node);
    result.set_error(error);
    world.events.after(world.latency(), [done, result] { done(result); });
  };
  world.events.after(world.between(20ms, 400ms), [&cluster, from, host = host_of(node), report] {
    if (!cluster.network.connects(from, host)) {
      cluster.world.events.after(10s, [report] { report("ssh gave no answer"); });
    } else if (cluster.daemons[host]) {
      report("its daemon is running");
    } else {
      cluster.world.make<Daemon>(cluster, host, report);
    }
  });
}

}  // namespace ramify::sim::queue
