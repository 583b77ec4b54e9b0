#include "launcher/spec/torch.h"

#include "base/environment.h"
#include "launcher/spec/host_names.h"

namespace ramify::spec {
namespace {

std::string master_address(const LaunchPlan& plan, const pmi::World& world,
                           const InvocationContext& context) {
  if (plan.tree().virtual_hosts()) return "127.0.0.1";
  const HostId master = world.layout.host_of(Rank{0});
  std::string address = host_in(plan, master).address();
  if (address.empty()) address = world.host_names[number(master)];
  address.erase(0, address.find('@') + 1);
  if (!names_this_machine(address, context.host_name)) return address;
  return world.host_names.size() == 1 ? "127.0.0.1" : context.host_name;
}

}  // namespace

void add_torch_variables(LaunchPlan& plan, const JobSpec& spec, const pmi::World& world,
                         const InvocationContext& context) {
  add_rank_variables(*plan.mutable_options(), {{"RANK", RankVariable::RANK},
                                               {"ROLE_RANK", RankVariable::RANK},
                                               {"LOCAL_RANK", RankVariable::LOCAL_RANK},
                                               {"LOCAL_WORLD_SIZE", RankVariable::LOCAL_SIZE},
                                               {"GROUP_RANK", RankVariable::HOST_NUMBER}});
  std::vector<std::string> variables{
      fmt::format("WORLD_SIZE={}", world.size()),
      fmt::format("ROLE_WORLD_SIZE={}", world.size()),
      fmt::format("GROUP_WORLD_SIZE={}", world.host_names.size()),
      fmt::format("TORCHELASTIC_RESTART_COUNT={}", plan.attempt()),
      fmt::format("TORCHELASTIC_MAX_RESTARTS={}", spec.policy.restart.restarts),
      fmt::format("TORCHELASTIC_RUN_ID={}", job_id_of(plan)),
      "TORCHELASTIC_USE_AGENT_STORE=False",  // Rank 0 serves the store.
      "ROLE_NAME=default"};
  if (!find_variable(plan.environment(), "MASTER_ADDR"))
    variables.push_back("MASTER_ADDR=" + master_address(plan, world, context));
  plan.set_reserves_master_port(!find_variable(plan.environment(), "MASTER_PORT"));
  set_variables(*plan.mutable_environment(), variables);
}

}  // namespace ramify::spec
