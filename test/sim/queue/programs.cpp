#include "test/sim/queue/programs.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "launcher/client/job_result.h"
#include "test/sim/queue/daemon.h"

namespace ramify::sim::queue {
namespace {

using client::make_result;
using proto::JobResult;

// A model of client::ControllerClient, which repeats its open requests on each new connection.
class Client {
 public:
  using Listener = std::function<void(const RpcResponse&)>;

  Client(Cluster& cluster, Host host, Role role, Silences& silences, Listener listener)
      : world_(cluster.world),
        connection_(world_, cluster.network, host, role, silences,
                    {.opened = [this] { on_open(); },
                     .received = std::move(listener),
                     .failed = [](const Error&) {}}) {}

  void send(RpcRequest request) {
    request.set_caller("alice@login");
    connection_.send(outstanding_.emplace_back(std::move(request)));
  }
  void call(RpcRequest request) {
    outstanding_.clear();
    send(std::move(request));
  }
  void drop_last_request() { outstanding_.pop_back(); }
  void exit() { connection_.close(); }

 private:
  void on_open() {
    if (std::exchange(was_reached_, true)) world_.count("requests sent again");
    for (const RpcRequest& request : outstanding_) connection_.send(request);
  }

  World& world_;
  Connection connection_;
  std::vector<RpcRequest> outstanding_;
  bool was_reached_ = false;
};

// An srun within a job, modelled on client::ClusterAllocation.
class Launcher {
 public:
  Launcher(Cluster& cluster, Host host, const std::string& job, std::function<void(int)> on_end)
      : cluster_(cluster),
        host_(host),
        token_(fmt::format("launcher {} of job {}", cluster.truth.steps.size(), job)),
        on_end_(std::move(on_end)),
        client_(cluster, host, Role::launcher, facts_.silences,
                std::bind_front(&Launcher::on_response, this)) {
    RpcRequest rpc;
    rpc.set_token("request of " + token_);
    rpc.mutable_step()->set_job(job);
    rpc.mutable_step()->set_token(token_);
    if (!world_.random.one_in(3)) rpc.mutable_step()->mutable_request()->set_ranks(1);
    client_.send(rpc);
  }

  void kill() {
    release();
    client_.exit();
  }

 private:
  enum class Phase { waiting, running, growing, over };

  void on_response(const RpcResponse& response) {
    if (response.has_grant() && phase_ == Phase::waiting) {
      start(response.grant());
    } else if (response.has_grown() && phase_ == Phase::growing) {
      phase_ = Phase::running;
      client_.drop_last_request();
      world_.count("steps grown");
      cluster_.truth.hold_cpus(facts_, response.grown().nodes());
    } else if (response.has_revoked() || response.has_error() || response.has_done()) {
      if (phase_ != Phase::over) on_end_(1);
      kill();
    }
  }

  void start(const proto::StepGrant& grant) {
    phase_ = Phase::running;
    job_ = grant.job().id();
    world_.count(host_ == login_host ? Situation("steps of allocations") : "steps of scripts");
    cluster_.truth.on_grant(facts_, grant);
    for (const proto::NodeAllocation& node : grant.nodes()) {
      const Host host = host_of(node.name());
      Daemon* daemon = reaches(host) ? cluster_.daemons[host] : nullptr;
      Process* agent = daemon ? daemon->start_agent(job_) : nullptr;
      if (!agent) return complete(1);
      agents_.emplace_back(host, agent);
      agent->on_exit([this, host](int) { tell(host, [this] { complete(1); }); });
    }
    const Duration length = world_.between(10ms, world_.random.one_in(6) ? 50s : 6s);
    world_.events.after(length, [this] { complete(world_.random.one_in(10) ? 1 : 0); });
    if (!world_.random.one_in(3)) return;
    const std::string& node = grant.job().nodes(grant.job().nodes_size() - 1).name();
    world_.events.after(world_.between(0ms, length), [this, node] { grow(node); });
  }

  void grow(const std::string& node) {
    if (phase_ != Phase::running) return;
    phase_ = Phase::growing;
    RpcRequest rpc;
    rpc.set_token("growth of " + token_);
    rpc.mutable_grow()->set_job(job_);
    rpc.mutable_grow()->set_step_token(token_);
    (*rpc.mutable_grow()->mutable_cpus())[node] = world_.random.between(1U, 3U);
    client_.send(rpc);
  }

  // The script goes on at once, as it does when the report is left to a background process.
  void complete(int status) {
    if (phase_ == Phase::over) return;
    release();
    RpcRequest rpc;
    rpc.set_token("completion of " + token_);
    rpc.mutable_completion()->set_job(job_);
    rpc.mutable_completion()->set_step_token(token_);
    *rpc.mutable_completion()->mutable_step_result() = make_result(
        status == 0 ? JobResult::SUCCEEDED : JobResult::STEP_FAILED, {.status = status});
    client_.call(rpc);
    on_end_(status);
  }

  void release() {
    phase_ = Phase::over;
    facts_.run = nullptr;
    for (const auto& [host, agent] : std::exchange(agents_, {}))
      tell(host, [process = agent] { process->exit(0); });
  }

  bool reaches(Host host) const { return host == host_ || cluster_.network.connects(host_, host); }

  // Across a partition, a launcher and an agent learn of each other's end only by a timeout.
  void tell(Host host, Task task) {
    const Duration timeout = std::max<Duration>(client_timeout, world_.slurmd_timeout);
    world_.events.after(reaches(host) ? world_.latency() : timeout, std::move(task));
  }

  Cluster& cluster_;
  World& world_ = cluster_.world;
  Host host_;
  std::string token_;
  std::function<void(int status)> on_end_;
  StepFacts& facts_ = cluster_.truth.steps.emplace_back(StepFacts{world_.now()});
  Client client_;
  Phase phase_ = Phase::waiting;
  std::uint32_t job_ = 0;
  std::vector<std::pair<Host, Process*>> agents_;
};

class Script {
 public:
  Script(Cluster& cluster, Host host, const std::string& job)
      : process(cluster.world), world_(cluster.world) {
    Random& random = world_.random;
    status_ = random.one_in(5) ? 3 : 0;
    const bool is_short = world_.has_short_jobs && !random.one_in(4);
    const Duration longest = random.one_in(2) ? 80s : 5s;
    world_.events.after(world_.between(1ms, is_short ? 60ms : longest),
                        [this] { on_part_ended(0); });
    const bool has_steps = host == login_host || (!is_short && random.one_in(4));
    for (int steps = has_steps ? random.between(1, 3) : 0; steps > 0; --steps) {
      ++parts_;
      world_.events.after(world_.between(0ms, 2s), [this, &cluster, host, job] {
        if (!process.is_running()) return;
        Launcher& launcher = world_.make<Launcher>(cluster, host, job,
                                                   std::bind_front(&Script::on_part_ended, this));
        process.on_exit([&launcher](int) { launcher.kill(); });
      });
    }
  }

  Process process;

 private:
  void on_part_ended(int status) {
    status_ = std::max(status_, status);
    if (--parts_ == 0)
      world_.events.after(world_.between(0ms, 20ms), [this] { process.exit(status_); });
  }

  World& world_;
  int parts_ = 1;  // Its own work, and each step.
  int status_ = 0;
};

class Salloc {
 public:
  Salloc(Cluster& cluster, const RpcRequest& request, SubmissionFacts& facts)
      : cluster_(cluster),
        facts_(facts),
        client_(cluster, login_host, Role::launcher, facts.silences,
                std::bind_front(&Salloc::on_response, this)) {
    facts.silences.begin(cluster.world.now());
    client_.send(request);
    if (World& world = cluster.world; world.random.one_in(6))
      world.events.after(world.between(0ms, 10s), [this] { leave(); });
  }

 private:
  void on_response(const RpcResponse& response) {
    if (response.has_accepted()) {
      cluster_.truth.identify(facts_.token, response.accepted());
    } else if (response.has_started() && !script_) {
      script_ = &run_script(cluster_, login_host, std::to_string(facts_.id));
      script_->on_exit(std::bind_front(&Salloc::complete, this));
    } else if (response.has_waited() || response.has_done()) {
      client_.exit();
    } else if (response.has_revoked() || response.has_error()) {
      leave();
    }
  }

  void complete(int status) {
    if (facts_.has_left) return;
    facts_.exit_status = status;
    RpcRequest rpc;
    rpc.set_token(fmt::format("completion of job {}", facts_.id));
    rpc.mutable_completion()->set_job(facts_.id);
    *rpc.mutable_completion()->mutable_job_result() = make_result(
        status == 0 ? JobResult::SUCCEEDED : JobResult::COMMAND_FAILED, {.status = status});
    client_.call(rpc);
  }

  void leave() {
    facts_.has_left = true;
    client_.exit();
    if (script_) script_->kill();
  }

  Cluster& cluster_;
  SubmissionFacts& facts_;
  Client client_;
  Process* script_ = nullptr;
};

class Command {
 public:
  Command(Cluster& cluster, const RpcRequest& request, const Client::Listener& on_answer)
      : client_(cluster, login_host, Role::command, silences_,
                [this, on_answer](const RpcResponse& response) {
                  if (response.has_notice()) return;
                  client_.exit();
                  on_answer(response);
                }) {
    client_.send(request);
  }

 private:
  Silences silences_;
  Client client_;
};

}  // namespace

void run_command(Cluster& cluster, const RpcRequest& request,
                 const std::function<void(const RpcResponse&)>& on_answer) {
  cluster.world.make<Command>(cluster, request, on_answer);
}

void run_salloc(Cluster& cluster, const RpcRequest& request, SubmissionFacts& facts) {
  cluster.world.make<Salloc>(cluster, request, facts);
}

Process& run_script(Cluster& cluster, Host host, const std::string& job) {
  return cluster.world.make<Script>(cluster, host, job).process;
}

}  // namespace ramify::sim::queue
