#include "launcher/farm/task_step.h"

#include <poll.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "launcher/agent/keeper.h"
#include "launcher/farm/task_command.h"
#include "launcher/spec/plan.h"
#include "launcher/step/launcher.h"
#include "tree/net/tcp.h"

namespace ramify::farm {
namespace {

// The farm has set the step's slots aside, so this only keeps the result.
class TaskHandle final : public step::AllocationHandle {
 public:
  EventLoop& loop() override { return loop_; }
  void listen(Events /*events*/) override {}
  void grow_step(const step::CpuCounts& /*wanted*/,
                 std::function<void(step::HeldResources)> done) override {
    done({});
  }
  void on_step_ended(const StepResult& result) override { reason_ = result.reason; }

  bool has_lost_host() const {
    return reason_ == EndReason::host_unreachable || reason_ == EndReason::host_timed_out ||
           reason_ == EndReason::host_lost || reason_ == EndReason::agent_signaled;
  }

 private:
  EventLoop loop_;
  EndReason reason_ = EndReason::other;
};

// Of a host's addresses, the first that accepts a connection.
std::string choose_address(const proto::FarmEndpoint& endpoint) {
  constexpr int dial_timeout_ms = 2000;
  const std::vector<std::string> addresses =
      tree::net::addresses_to_dial({static_cast<std::uint16_t>(endpoint.port()),
                                    {endpoint.addresses().begin(), endpoint.addresses().end()}},
                                   tree::net::own_addresses());
  if (addresses.size() == 1) return addresses.front();

  std::vector<Fd> sockets;
  std::vector<pollfd> watched;
  for (const std::string& address : addresses) {
    sockets.push_back(
        tree::net::begin_connection(address, static_cast<std::uint16_t>(endpoint.port())));
    watched.push_back({.fd = sockets.back().get(), .events = POLLOUT});
  }
  const auto is_dialing = [](const pollfd& attempt) { return attempt.fd >= 0; };
  while (std::ranges::any_of(watched, is_dialing) &&
         poll(watched.data(), watched.size(), dial_timeout_ms) > 0) {
    for (std::size_t i = 0; i < watched.size(); ++i) {
      if (watched[i].revents == 0) continue;
      if (tree::net::connection_error(std::exchange(watched[i].fd, -1)) == 0) return addresses[i];
    }
  }
  return addresses.front();  // The launch will say what is wrong with it.
}

// A part's slots travel to its agent in the place of CPUs.
spec::Allocation allocation_for(const agent::HostPlan& plan, const proto::FarmSettings& settings,
                                const proto::FarmOrder::Start& order) {
  spec::Allocation allocation{.is_virtual = plan.launch.tree().virtual_hosts(),
                              .link_timeout = Duration(plan.launch.tree().link_timeout_ms())};
  allocation.credential.emplace().set_secret(settings.secret());
  allocation.credential->set_job(plan.launch.credential().job());
  for (const proto::FarmOrder::Part& part : order.parts()) {
    const std::uint32_t ranks = load_ranges<Slot>(part.slots()).size();
    spec::Node& node =
        allocation.nodes.emplace_back(spec::Node{plan.world.host_names.at(part.host()), ranks});
    *node.resources.mutable_cpus() = part.slots();
    node.resources.set_memory(settings.memory_per_rank() * ranks);
    node.endpoint.emplace().set_address(choose_address(part.endpoint()));
    node.endpoint->set_port(part.endpoint().port());
  }
  return allocation;
}

spec::JobSpec spec_for(const agent::HostPlan& plan, const proto::FarmSettings& settings,
                       const proto::FarmOrder::Start& order) {
  spec::JobSpec job_spec;
  job_spec.tasks.programs = {{.command = shell_command(order),
                              .ranks = settings.ranks(),
                              .variables = task_variables(order)}};
  job_spec.tasks.environment.emplace();  // Each host's agent supplies its own.
  job_spec.tasks.options.set_input(proto::RankOptions::NO_RANK);
  proto::Binding& binding = *job_spec.tasks.options.mutable_binding();
  binding.set_memory(plan.options().binding().memory());
  binding.set_gpus_per_rank(plan.options().binding().gpus_per_rank());
  job_spec.io.option_names.cgroup = "";
  job_spec.policy.grace = Duration(settings.grace_ms());
  job_spec.policy.transport = spec::Transport::tcp;
  job_spec.policy.start_timeout = Duration(plan.launch.tree().start_timeout_ms());
  return job_spec;
}

// If the farm loses that host too, it kills this process and runs the task elsewhere, with no retry
// used up. It may notice later than the step did.
void await_verdict(Duration link_timeout) {
  sigset_t termination;
  sigemptyset(&termination);
  sigaddset(&termination, SIGTERM);
  const timespec time{.tv_sec = link_timeout / std::chrono::seconds(1) + 2};
  sigtimedwait(&termination, nullptr, &time);
}

}  // namespace

int run_task_step(const agent::HostPlan& plan, const proto::FarmSettings& settings,
                  const proto::FarmOrder::Start& order) {
  prctl(PR_SET_NAME, "ramify");
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const proto::LaunchPlan& launch = plan.launch;
  const spec::InvocationContext caller{
      .environment = {launch.environment().begin(), launch.environment().end()},
      .directory = launch.programs(0).directory(),
      .executable = launch.tree().executable(),
      .host_name = spec::local_host_name(),
      .attributes = spec::decode(launch.attributes())};
  const spec::JobSpec job_spec = spec_for(plan, settings, order);
  const spec::Allocation allocation = allocation_for(plan, settings, order);
  const auto placement = spec::place_ranks(job_spec, allocation);
  if (!placement) return print_error(placement.error());

  TaskHandle handle;
  const int status = step::launch(job_spec, allocation, *placement, caller, &handle);
  if (handle.has_lost_host()) await_verdict(allocation.link_timeout);
  return status;
}

AgentStarter::AgentStarter(EventLoop& loop, Context context)
    : loop_(loop), context_(std::move(context)) {}

Result<proto::FarmEndpoint> AgentStarter::listen(const std::string& secret) {
  const agent::HostPlan& plan = context_.plan;
  const bool is_local = plan.launch.tree().virtual_hosts() || plan.world.host_names.size() == 1;
  Fd socket = is_local ? tree::net::listen_on_loopback() : tree::net::listen_on_all_addresses();
  if (!socket) return fail("cannot listen on a port: {}", errno_text());
  listener_.emplace(loop_, std::move(socket), tree::net::to_secret(secret),
                    std::bind_front(&AgentStarter::on_request, this));
  proto::FarmEndpoint endpoint;
  endpoint.set_port(listener_->port());
  if (is_local) return endpoint;
  for (std::string& address : tree::net::own_addresses())
    endpoint.add_addresses(std::move(address));
  return endpoint;
}

Status AgentStarter::on_request(const proto::LaunchRequest& request, const Fd& connection) {
  // The set must not grow with the tasks. An old request that is replayed can make no link.
  constexpr std::size_t max_seen = 1024;
  if (seen_.size() >= max_seen) seen_.clear();
  if (Status admitted = overlay::admit(request, seen_); !admitted) return admitted;
  const auto bootstrap = tree::net::decode_bootstrap_request(request.bootstrap());
  if (!bootstrap) return fail(bootstrap.error());

  std::optional<cgroup::Cgroup> step_cgroup;
  if (context_.cgroup) step_cgroup = context_.cgroup->child(fmt::format("task_{}", ++started_));
  const auto supervise = [&] {
    return agent::supervise_agent(
        *bootstrap, [this](const auto& resources, const auto&) { return resolve(resources); },
        step_cgroup);
  };
  return agent::fork_keeper(connection, connection, supervise).map([&](pid_t keeper) {
    context_.signals.on_exit(keeper, [step_cgroup](int, const rusage&) {
      if (step_cgroup) step_cgroup->destroy();
    });
  });
}

// This runs in the task's agent, on its copy of the slots.
agent::LocalResources AgentStarter::resolve(const proto::ResourceSet& resources) const {
  const auto slots = load_ranges<Slot>(resources.cpus());
  agent::LocalResources local{.variables = context_.slots.environment_of(slots)};
  for (const Slot slot : slots.members()) {
    const CpuSet& cpus = context_.slots.binding_of(slot).cpus;
    if (!cpus.empty()) local.rank_cpus.push_back(cpus);
  }
  return local;
}

}  // namespace ramify::farm
