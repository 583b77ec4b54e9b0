#include "launcher/resources/torch.h"

#include "base/environment.h"
#include "launcher/spec/host_names.h"
#include "launcher/spec/plan.h"
#include "tree/net/tcp.h"

namespace ramify::resources {
namespace {

std::string find_free_port() {
  const Fd listener = tree::net::listen_below_ephemeral_ports(tree::net::listen_on_all_addresses);
  return listener ? std::to_string(tree::net::local_port(listener.get())) : "";
}

}  // namespace

Status add_torch_variables(HeldAllocation& held, const JobSpec& job_spec, Allocation& allocation,
                           const Placement& placement, const InvocationContext& context) {
  const Node& master = *std::ranges::find(
      allocation.nodes, placement.hosts[number(placement.layout.host_of(Rank{0}))], &Node::name);
  std::string address = master.address.empty() ? master.name : master.address;
  address.erase(0, address.find('@') + 1);
  const bool is_here =
      allocation.is_virtual || spec::names_this_machine(address, context.host_name);
  const bool is_all_here = allocation.is_virtual || (is_here && placement.hosts.size() == 1);
  if (is_here) address = is_all_here ? "127.0.0.1" : context.host_name;

  std::vector<std::string>& variables = allocation.variables;
  variables.push_back(fmt::format("WORLD_SIZE={}", placement.layout.size()));
  const std::vector<std::string> environment = spec::environment_of(job_spec, allocation, context);
  if (!find_variable(environment, "MASTER_ADDR")) variables.push_back("MASTER_ADDR=" + address);
  if (!find_variable(environment, "MASTER_PORT")) {
    const auto port =
        is_here ? std::vector{find_free_port()} : query_hosts(held, {master}, "free-port", context);
    if (!port || port->front().empty())
      return fail("--preset torch: found no free port on {}. Set MASTER_PORT", master.name);
    variables.push_back("MASTER_PORT=" + port->front());
  }
  return {};
}

int free_port_command() { return print_host_reply(find_free_port()); }

}  // namespace ramify::resources
