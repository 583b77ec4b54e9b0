#include "launcher/resources/launch.h"

#include <unistd.h>

#include <unordered_map>

#include "base/environment.h"
#include "base/file.h"
#include "base/text.h"
#include "launcher/overlay/launch_method.h"
#include "launcher/resources/torch.h"
#include "launcher/spec/manager_tools.h"
#include "launcher/spec/transport_options.h"

namespace ramify::resources {
namespace {

using Places = std::unordered_map<std::string, int>;

Places places_by_name(const std::vector<spec::Node>& hosts) {
  Places known;
  for (int i = 0; const spec::Node& host : hosts) known.emplace(lowercase(host.name), i++);
  return known;
}

// A hostfile may give a name with its domain.
std::optional<int> place_of(const std::string& name, const Places& known) {
  auto found = known.find(lowercase(name));
  if (found == known.end()) found = known.find(lowercase(name.substr(0, name.find('.'))));
  return found == known.end() ? std::nullopt : std::optional(found->second);
}

// Where each of `names` stands among the venue's hosts.
std::optional<std::vector<int>> places_in(const HeldAllocation& allocation,
                                          std::span<const std::string> names) {
  const Places known = places_by_name(allocation.nodes);
  std::vector<int> places;
  for (const std::string& name : names) {
    const auto place = place_of(name, known);
    if (!place) return std::nullopt;
    places.push_back(*place);
  }
  return places;
}

Status start_porters(HeldAllocation& allocation, const spec::StepSpec& request,
                     const spec::InvocationContext& caller) {
  std::vector<std::string> nodes(allocation.nodes.size());
  std::ranges::transform(allocation.nodes, nodes.begin(), &spec::Node::name);
  const std::string srun = std::exchange(allocation.srun, "");
  const spec::SrunCall call = spec::external_launcher_step(
      nodes, spec::options_for_all_gpus(srun, caller.environment), caller.environment);
  const auto patience = request.start_timeout > Duration::zero()
                            ? std::optional(request.start_timeout)
                            : std::nullopt;
  return SlurmBootstrap::start(srun, {&call, 1}, patience, caller)
      .map([&](std::unique_ptr<SlurmBootstrap> porters) {
        allocation.nodes = porters->hosts();
        allocation.credential = porters->credential();
        allocation.proxies = std::move(porters);
      });
}

// It may only be another name for one of the job's nodes, such as that on a second network.
void warn_of_stranger(const HeldAllocation& allocation, const spec::Placement& placement,
                      const spec::InvocationContext& caller) {
  const Places known = places_by_name(allocation.nodes);
  for (const std::string& host : placement.hosts) {
    if (spec::names_this_machine(host, caller.host_name) || place_of(host, known)) continue;
    print_error({fmt::format(
        "{} is not a node of this job, so the step starts through ssh, outside the job's limits",
        host)});
    return;
  }
}

// Spawned ranks stay within the job, so the universe loses any host that has no door.
void open_doors_for_spawns(const HeldAllocation& allocation, spec::StepSpec& request) {
  const bool has_job = !allocation.job_endpoints.empty();
  const std::vector<spec::Node>& nodes = has_job ? allocation.universe : allocation.nodes;
  const Places known = places_by_name(nodes);
  auto lease = std::make_shared<proto::StepCredential>();
  std::vector<spec::Node> reachable;
  for (const spec::Node& host : request.hosts_for_spawns()) {
    const auto place = place_of(host.name, known);
    if (!place) continue;
    reachable.push_back(host);
    auto& door = *lease->add_endpoints() =
        has_job ? allocation.job_endpoints[*place] : allocation.credential->endpoints(*place);
    door.set_node(nodes[*place].name);
  }
  request.universe = std::move(reachable);
  request.universe_credential = std::move(lease);
}

// Gives the request the venue's doors, if there is one for each of its hosts.
Status open_doors(HeldAllocation& allocation, spec::StepSpec& request,
                  const spec::Placement& placement, const spec::InvocationContext& caller) {
  if (request.hosts_are_virtual && !allocation.credential) return {};
  if (!allocation.srun.empty() && places_in(allocation, placement.hosts)) {
    if (Status started = start_porters(allocation, request, caller); !started) return started;
  }
  const auto places = allocation.credential ? places_in(allocation, placement.hosts) : std::nullopt;
  if (!places) {
    if (allocation.credential || !allocation.srun.empty())
      warn_of_stranger(allocation, placement, caller);
    return {};
  }
  proto::StepCredential lease = *allocation.credential;
  lease.clear_endpoints();
  for (std::size_t i = 0; i < places->size(); ++i) {
    *lease.add_endpoints() = allocation.credential->endpoints((*places)[i]);
    lease.mutable_endpoints(static_cast<int>(i))->set_node(allocation.nodes[(*places)[i]].name);
  }
  request.credential = std::make_shared<proto::StepCredential>(std::move(lease));
  open_doors_for_spawns(allocation, request);
  request.hosts_are_virtual = allocation.is_virtual;
  return {};
}

}  // namespace

void fill(const HeldAllocation& allocation, spec::StepSpec& request) {
  request.hosts = allocation.nodes;
  request.universe = allocation.universe;
  request.hosts_are_virtual = allocation.is_virtual;
  request.host_count.reset();
  request.ranks_per_host.reset();
  if (allocation.gpus_per_rank > 0) request.binding.set_gpus_per_rank(allocation.gpus_per_rank);
}

Result<int> launch_in(HeldAllocation& allocation, spec::StepSpec request,
                      spec::InvocationContext caller) {
  if (allocation.time_limit)
    request.timeout =
        std::min(request.timeout.value_or(*allocation.time_limit), *allocation.time_limit);
  request.memory_limit = std::max(request.memory_limit, allocation.memory_limit);
  auto placement = spec::place_ranks(request);
  if (!placement) return fail(placement.error());
  if (allocation.handle && allocation.job->id() != 0) {
    set_variables(request.environment ? *request.environment : caller.environment,
                  client::variables_of(*allocation.job));
  }
  return spec::resolve_transport(request, caller)
      .and_then([&] { return open_doors(allocation, request, *placement, caller); })
      .map([&] { spec::resolve_remote_shell(request, *placement, caller); })
      .and_then([&] {
        return request.prepares_torch ? prepare_torch(allocation, request, *placement, caller)
                                      : Status();
      })
      .map([&] { return step::launch(request, *placement, caller, allocation.handle.get()); });
}

Result<std::vector<std::string>> query_hosts(HeldAllocation& allocation,
                                             std::vector<spec::Node> hosts, const std::string& word,
                                             const spec::InvocationContext& caller) {
  const Fd answers = make_memory_file();
  spec::StepSpec request{.programs = {{.command = {caller.executable, word}, .directory = "/"}},
                         .hosts = std::move(hosts),
                         .hosts_are_virtual = allocation.is_virtual,
                         .ranks_per_host = 1,
                         .input = spec::StepSpec::Input::no_rank,
                         .style = {.output_fd = answers.get()}};
  auto placement = spec::place_ranks(request);
  if (!placement) return fail(placement.error());
  if (const Status open = open_doors(allocation, request, *placement, caller); !open)
    return fail(open.error());
  spec::resolve_remote_shell(request, *placement, caller);
  if (step::launch(request, *placement, caller) != 0) return fail("not every host answered");

  std::vector<std::string> lines(request.hosts.size());
  const std::string text = read_memory_file(answers);
  for (const std::string_view line : words(text, "\n")) {
    const std::size_t space = line.find(' ');
    lines.at(parse_number<std::size_t>(line.substr(0, space)).value()) = line.substr(space + 1);
  }
  return lines;
}

int print_host_reply(std::string_view line) {
  const char* rank = std::getenv("RAMIFY_RANK");
  if (!rank) return print_error({"that command is for Ramify's own use"});
  return write_all(STDOUT_FILENO, fmt::format("{} {}\n", rank, line)) == 0 ? 0
                                                                           : status::own_failure;
}

}  // namespace ramify::resources
