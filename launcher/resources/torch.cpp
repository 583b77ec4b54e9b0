#include "launcher/resources/torch.h"

#include "base/environment.h"
#include "launcher/overlay/launch_method.h"
#include "tree/net/tcp.h"

namespace ramify::resources {
namespace {

std::string find_free_port() {
  const Fd listener = tree::net::listen_below_ephemeral_ports(tree::net::listen_on_all_addresses);
  return listener ? std::to_string(tree::net::local_port(listener.get())) : "";
}

}  // namespace

Status prepare_torch(HeldAllocation& allocation, spec::StepSpec& request,
                     const spec::Placement& placement, const spec::InvocationContext& caller) {
  using Fact = spec::RankVariable::Fact;
  request.rank_variables.insert(request.rank_variables.end(),
                                {{"RANK", Fact::rank},
                                 {"LOCAL_RANK", Fact::local_rank},
                                 {"LOCAL_WORLD_SIZE", Fact::local_size},
                                 {"GROUP_RANK", Fact::host_number}});

  const spec::Node& master = *std::ranges::find(
      request.hosts, placement.hosts[number(placement.layout.host_of(Rank{0}))], &spec::Node::name);
  std::string address = master.address.empty() ? master.name : master.address;
  address.erase(0, address.find('@') + 1);
  const bool is_here =
      request.hosts_are_virtual || spec::names_this_machine(address, caller.host_name);
  const bool is_all_here = request.hosts_are_virtual || (is_here && placement.hosts.size() == 1);
  if (is_here) address = is_all_here ? "127.0.0.1" : caller.host_name;

  std::vector<std::string> variables{fmt::format("WORLD_SIZE={}", placement.layout.size())};
  if (!request.environment) request.environment = caller.environment;
  if (!find_variable(*request.environment, "MASTER_ADDR"))
    variables.push_back("MASTER_ADDR=" + address);
  if (!find_variable(*request.environment, "MASTER_PORT")) {
    const auto port = is_here ? std::vector{find_free_port()}
                              : query_hosts(allocation, {master}, "free-port", caller);
    if (!port || port->front().empty())
      return fail("--preset torch: found no free port on {}. Set MASTER_PORT", master.name);
    variables.push_back("MASTER_PORT=" + port->front());
  }
  set_variables(*request.environment, variables);
  return {};
}

int free_port_command() { return print_host_reply(find_free_port()); }

}  // namespace ramify::resources
