#pragma once

#include <string_view>

#include "launcher/spec/invocation_context.h"
#include "launcher/spec/messages.pb.h"
#include "launcher/spec/placement.h"
#include "pmi/world.h"

namespace ramify::spec {

// Lists the settings that Ramify supplied to a rank, so that a nested launch can drop them.
inline constexpr std::string_view defaults_variable = "RAMIFY_DEFAULTS";

// The world that a step starts with.
pmi::World make_world(const StepSpec& request, const Placement& placement,
                      const InvocationContext& caller);
proto::LaunchPlan make_plan(const StepSpec& request, const pmi::World& world,
                            const InvocationContext& caller);

proto::LaunchPlan::ProcessAttributes encode(const os::ProcessAttributes& attributes);
os::ProcessAttributes decode(const proto::LaunchPlan::ProcessAttributes& message);

void set_remote_shell(proto::LaunchPlan::Tree& tree, const RemoteShell& shell,
                      const std::vector<std::string>& environment);
// Whether the remote shell is a resource manager's. Only the job's first node can rely on that: it
// alone has the node file, and a task may not be allowed to start others.
bool starts_tasks(const proto::LaunchPlan::Tree& tree);

}  // namespace ramify::spec
