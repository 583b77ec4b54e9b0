#include "launcher/farm/task_spawner.h"

#include <csignal>

#include "base/environment.h"
#include "base/os/daemonize.h"
#include "launcher/farm/task_command.h"
#include "launcher/farm/task_step.h"
#include "launcher/spec/failure.h"
#include "launcher/spec/plan.h"

namespace ramify::farm {
namespace {

// With these a plain process would take itself for a rank or a task of whatever runs the farm.
bool is_inherited_identity(std::string_view entry) {
  const std::string_view name = variable_name(entry);
  return name.starts_with("PMI_") || name == "PMIX_RANK" || name == "PMIX_NAMESPACE" ||
         name == "RAMIFY_TASK" || name == "RAMIFY_ATTEMPT";
}

StepResult describe_spawn_failure(os::SpawnFailure cause, const std::string& subject) {
  proto::Failure failure;
  failure.mutable_not_started()->set_stage(number(cause.stage));
  failure.mutable_not_started()->set_error(cause.error);
  failure.mutable_not_started()->set_subject(subject);
  return spec::describe_failure(failure, "", "");
}

}  // namespace

TaskSpawner::TaskSpawner(const agent::HostPlan& plan, const proto::FarmSettings& settings,
                         const HostSlots& slots, const cgroup::ProcessSet& processes)
    : plan_(plan),
      settings_(settings),
      slots_(slots),
      processes_(processes),
      attributes_(spec::decode(plan.launch.attributes())) {}

TaskSpawner::Spawned TaskSpawner::spawn(const proto::FarmOrder::Start& order, Slot slot) {
  Pipe output = make_pipe();
  Pipe errors = settings_.merges_streams() ? Pipe() : make_pipe();
  const Streams streams{null_.get(), output.writer.get(),
                        (errors.writer ? errors : output).writer.get()};
  Spawned started =
      order.parts().empty() ? spawn_shell(order, slot, streams) : fork_launcher(order, streams);
  if (started) started->pipes = {std::move(output.reader), std::move(errors.reader)};
  return started;
}

TaskSpawner::Spawned TaskSpawner::spawn_shell(const proto::FarmOrder::Start& order, Slot slot,
                                              const Streams& streams) {
  std::optional<cgroup::Cgroup> own;
  if (settings_.memory_per_rank() > 0 && processes_.cgroup()) {
    own = processes_.cgroup()->child(fmt::format("task_{}", order.id()));
    if (const Status made = own->create(); !made)
      return tl::unexpected(
          StepResult{.status = status::own_failure, .detail = made.error().message});
    own->limit_memory(settings_.memory_per_rank());  // Before the task can allocate any.
  }
  const cgroup::ProcessSet own_processes(own, nullptr);

  const std::vector<std::string> command = shell_command(order);
  const std::vector<std::string> variables = task_variables(order);
  std::vector<const char*> environment = to_envp(environment_of(slot));
  for (const std::string& entry : variables)
    environment.insert(environment.end() - 1, entry.c_str());
  const std::string& directory = plan_.launch.programs(0).directory();
  const auto pid = os::spawn({.command = command,
                              .environment = environment.data(),
                              .standard_streams = streams,
                              .directory = directory.c_str(),
                              .attributes = attributes_,
                              .isolation = os::SpawnRequest::Isolation::group,
                              .parent_death_signal = SIGKILL,
                              .cgroup = (own ? own_processes : processes_).attach_fds(),
                              .before_exec = [&] { apply_binding(slots_.binding_of(slot)); }});
  if (pid) return StartedTask{.pid = *pid, .cgroup = own};
  if (own) own->destroy();
  const bool is_directory = pid.error().stage == os::SpawnFailure::Stage::directory;
  return tl::unexpected(describe_spawn_failure(pid.error(), is_directory ? directory : command[0]));
}

TaskSpawner::Spawned TaskSpawner::fork_launcher(const proto::FarmOrder::Start& order,
                                                const Streams& streams) const {
  const auto pid =
      os::fork_session(streams, [&] { return run_task_step(plan_, settings_, order); });
  if (pid) return StartedTask{.pid = *pid};
  return tl::unexpected(StepResult{.status = status::own_failure, .detail = pid.error().message});
}

// A plain process is told that it is the only rank, so one script serves with and without -n. It
// also makes a step that the task starts in a job share the CPUs that the farm holds.
const std::vector<std::string>& TaskSpawner::environment_of(Slot slot) {
  std::vector<std::string>& environment = environments_[slot];
  if (!environment.empty()) return environment;
  environment = slots_.environment_of(SlotSet({number(slot), number(slot) + 1}));
  std::erase_if(environment, is_inherited_identity);
  set_variables(environment,
                std::vector<std::string>{
                    "RAMIFY_RANK=0", "RAMIFY_SIZE=1", "RAMIFY_LOCAL_RANK=0", "RAMIFY_LOCAL_SIZE=1",
                    "RAMIFY_NODE_RANK=0", "RAMIFY_HOST=" + plan_.host_name(),
                    "RAMIFY_JOB=" + plan_.job_id(), fmt::format("RAMIFY_SLOT={}", number(slot))});
  return environment;
}

}  // namespace ramify::farm
