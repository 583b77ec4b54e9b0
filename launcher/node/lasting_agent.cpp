#include "launcher/node/lasting_agent.h"

#include <unistd.h>

#include <functional>
#include <utility>

#include "base/cpu_set.h"
#include "base/os/signals.h"
#include "base/step_result.h"
#include "launcher/agent/keeper.h"
#include "launcher/node/keeper_channel.h"
#include "launcher/node/process_baseline.h"

namespace ramify::node {
namespace {

// The agent's side. The keeper has checked each command's bootstrap request.
int serve_steps(const ResourceMap& resource_map) {
  const ProcessBaseline baseline;
  const CpuSet cpus = current_cpus();
  const pid_t keeper = getppid();
  for (proto::KeeperCommand command; auto connection = await_command(command);) {
    agent::StepSandbox sandbox(command.directory(), step_cgroup_of(command));
    agent::serve_step({std::move(*connection)},
                      tree::net::decode_bootstrap_request(command.bootstrap()).value(), sandbox,
                      std::bind_front(&ResourceMap::resolve, &resource_map),
                      [&] { return !baseline.has_changed(); });
    set_affinity(cpus);
    if (getppid() != keeper) return agent::clean_up(sandbox) ? 0 : status::own_failure;
    kill(keeper, agent::step_done_signal);
  }
  return 0;
}

// The keeper's side.
class LastingAgent {
 public:
  explicit LastingAgent(const ResourceMap& resource_map) : resource_map_(resource_map) {}

  proto::StepEnd run_step(proto::KeeperCommand& command, Fd connection);

 private:
  Status hand_over(const proto::KeeperCommand& command, Fd& connection);
  Status fork_agent(Fd& connection);

  const ResourceMap& resource_map_;
  pid_t pid_ = 0;  // 0 while there is no agent.
  Fd channel_;
};

proto::StepEnd LastingAgent::run_step(proto::KeeperCommand& command, Fd connection) {
  agent::reap_children(pid_, [this](auto&&...) { pid_ = 0; });  // It may have been killed.
  agent::take_reaped_usage();

  auto sandbox = tree::net::decode_bootstrap_request(command.bootstrap()).and_then([&](auto&&) {
    return agent::StepSandbox::make(step_cgroup_of(command));
  });
  if (sandbox) command.set_directory(sandbox->directory());
  const Status started = sandbox.and_then([&](auto&) { return hand_over(command, connection); });
  if (!started) write_all(connection.get(), started.error().message);  // The parent shows it.
  connection = Fd();  // The parent must see it close if the agent dies.

  proto::StepEnd end;
  end.set_is_clean(true);
  const auto exit = started ? agent::wait_for_agent(pid_) : std::nullopt;
  if (exit) {
    pid_ = 0;
    end.set_is_clean(agent::clean_up(*sandbox, {exit->killing_began}));
  } else if (sandbox) {
    sandbox->remove();
  }
  const agent::ReapedUsage reaped = agent::take_reaped_usage();
  end.mutable_reaped()->set_user_us(reaped.time.user_us);
  end.mutable_reaped()->set_system_us(reaped.time.system_us);
  end.mutable_reaped()->set_memory(reaped.peak_bytes);
  end.set_takes_another(started && end.is_clean());
  return end;
}

Status LastingAgent::hand_over(const proto::KeeperCommand& command, Fd& connection) {
  if (Status forked = pid_ == 0 ? fork_agent(connection) : Status(); !forked) return forked;
  if (const Status sent = send_on_channel(channel_.get(), command, connection); !sent)
    return fail("cannot reach the agent: {}", sent.error().message);
  return {};
}

Status LastingAgent::fork_agent(Fd& connection) {
  SocketPair channel = make_channel();
  channel_ = std::move(channel.ours);
  const auto forked = agent::fork_agent([&] {
    dup2(channel.theirs.get(), STDIN_FILENO);
    for (Fd* keepers_own : {&channel.ours, &channel.theirs, &channel_, &connection})
      *keepers_own = Fd();
    return serve_steps(resource_map_);
  });
  return forked.map([this](pid_t pid) { pid_ = pid; });
}

}  // namespace

int keep_agents(const ResourceMap& resource_map) {
  os::ignore_stray_signals();
  LastingAgent agent(resource_map);
  for (proto::KeeperCommand command; auto connection = await_command(command);) {
    if (!report_step_end(agent.run_step(command, std::move(*connection)))) break;
  }
  return 0;
}

}  // namespace ramify::node
