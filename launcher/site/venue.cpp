#include "launcher/site/venue.h"

#include <unistd.h>

#include <unordered_map>

#include "base/file.h"
#include "base/text.h"
#include "launcher/site/managers.h"
#include "launcher/site/torch.h"
#include "launcher/step/starter.h"
#include "launcher/step/variables.h"
#include "launcher/step/wiring.h"

namespace ramify::site {
namespace {

using Places = std::unordered_map<std::string, int>;

Places places_by_name(const std::vector<HostSlots>& hosts) {
  Places known;
  for (int i = 0; const HostSlots& host : hosts) known.emplace(lowercase(host.name), i++);
  return known;
}

// A hostfile may give a name with its domain.
std::optional<int> place_of(const std::string& name, const Places& known) {
  auto found = known.find(lowercase(name));
  if (found == known.end()) found = known.find(lowercase(name.substr(0, name.find('.'))));
  return found == known.end() ? std::nullopt : std::optional(found->second);
}

// Where each of `names` stands among the venue's hosts.
std::optional<std::vector<int>> places_in(const Venue& venue, std::span<const std::string> names) {
  const Places known = places_by_name(venue.hosts);
  std::vector<int> places;
  for (const std::string& name : names) {
    const auto place = place_of(name, known);
    if (!place) return std::nullopt;
    places.push_back(*place);
  }
  return places;
}

Status start_porters(Venue& venue, const StepRequest& request, const Caller& caller) {
  std::vector<std::string> nodes(venue.hosts.size());
  std::ranges::transform(venue.hosts, nodes.begin(), &HostSlots::name);
  const std::string srun = std::exchange(venue.srun, "");
  const SrunCall call = external_launcher_step(
      nodes, options_for_all_gpus(srun, caller.environment), caller.environment);
  const auto patience = request.start_timeout > Duration::zero()
                            ? std::optional(request.start_timeout)
                            : std::nullopt;
  return Porters::start(srun, {&call, 1}, patience, caller)
      .map([&](std::unique_ptr<Porters> porters) {
        venue.hosts = porters->hosts();
        venue.lease = porters->lease();
        venue.porters = std::move(porters);
      });
}

// It may only be another name for one of the job's nodes, such as that on a second network.
void warn_of_stranger(const Venue& venue, const Placement& placement, const Caller& caller) {
  const Places known = places_by_name(venue.hosts);
  for (const std::string& host : placement.hosts) {
    if (names_this_machine(host, caller.host_name) || place_of(host, known)) continue;
    complain({fmt::format(
        "{} is not a node of this job, so the step starts through ssh, outside the job's limits",
        host)});
    return;
  }
}

// Spawned ranks stay within the job, so the universe loses any host that has no door.
void open_doors_for_spawns(const Venue& venue, StepRequest& request) {
  const bool has_job = !venue.job_doors.empty();
  const std::vector<HostSlots>& nodes = has_job ? venue.universe : venue.hosts;
  const Places known = places_by_name(nodes);
  auto lease = std::make_shared<wire::Lease>();
  std::vector<HostSlots> reachable;
  for (const HostSlots& host : request.hosts_for_spawns()) {
    const auto place = place_of(host.name, known);
    if (!place) continue;
    reachable.push_back(host);
    auto& door = *lease->add_doors() =
        has_job ? venue.job_doors[*place] : venue.lease->doors(*place);
    door.set_node(nodes[*place].name);
  }
  request.universe = std::move(reachable);
  request.universe_lease = std::move(lease);
}

// Gives the request the venue's doors, if there is one for each of its hosts.
Status open_doors(Venue& venue, StepRequest& request, const Placement& placement,
                  const Caller& caller) {
  if (request.hosts_are_virtual && !venue.lease) return {};
  if (!venue.srun.empty() && places_in(venue, placement.hosts)) {
    if (Status started = start_porters(venue, request, caller); !started) return started;
  }
  const auto places = venue.lease ? places_in(venue, placement.hosts) : std::nullopt;
  if (!places) {
    if (venue.lease || !venue.srun.empty()) warn_of_stranger(venue, placement, caller);
    return {};
  }
  wire::Lease lease = *venue.lease;
  lease.clear_doors();
  for (std::size_t i = 0; i < places->size(); ++i) {
    *lease.add_doors() = venue.lease->doors((*places)[i]);
    lease.mutable_doors(static_cast<int>(i))->set_node(venue.hosts[(*places)[i]].name);
  }
  request.lease = std::make_shared<wire::Lease>(std::move(lease));
  open_doors_for_spawns(venue, request);
  request.hosts_are_virtual = venue.hosts_are_virtual;
  return {};
}

}  // namespace

void fill(const Venue& venue, StepRequest& request) {
  request.hosts = venue.hosts;
  request.universe = venue.universe;
  request.hosts_are_virtual = venue.hosts_are_virtual;
  request.host_count.reset();
  request.ranks_per_host.reset();
  if (venue.gpus_per_rank > 0) request.binding.set_gpus_per_rank(venue.gpus_per_rank);
}

Result<int> launch_in(Venue& venue, StepRequest request, Caller caller) {
  if (venue.time_limit)
    request.timeout = std::min(request.timeout.value_or(*venue.time_limit), *venue.time_limit);
  request.memory_limit = std::max(request.memory_limit, venue.memory_limit);
  auto placement = place(request);
  if (!placement) return fail(placement.error());
  if (venue.allocation && venue.job->id() != 0) {
    set_variables(request.environment ? *request.environment : caller.environment,
                  cluster::variables_of(*venue.job));
  }
  return settle_wiring(request, caller)
      .and_then([&] { return open_doors(venue, request, *placement, caller); })
      .map([&] { settle_remote_shell(request, *placement, caller); })
      .and_then([&] {
        return request.prepares_torch ? prepare_torch(venue, request, *placement, caller)
                                      : Status();
      })
      .map([&] { return launch(request, *placement, caller, venue.allocation.get()); });
}

Result<std::vector<std::string>> ask_hosts(Venue& venue, std::vector<HostSlots> hosts,
                                           const std::string& word, const Caller& caller) {
  const Fd answers = make_memory_file();
  StepRequest request{.programs = {{.command = {caller.executable, word}, .directory = "/"}},
                      .hosts = std::move(hosts),
                      .hosts_are_virtual = venue.hosts_are_virtual,
                      .ranks_per_host = 1,
                      .input = StepRequest::Input::no_rank,
                      .style = {.output_fd = answers.get()}};
  auto placement = place(request);
  if (!placement) return fail(placement.error());
  if (const Status open = open_doors(venue, request, *placement, caller); !open)
    return fail(open.error());
  settle_remote_shell(request, *placement, caller);
  if (launch(request, *placement, caller) != 0) return fail("not every host answered");

  std::vector<std::string> lines(request.hosts.size());
  const std::string text = contents_of(answers);
  for (const std::string_view line : words(text, "\n")) {
    const std::size_t space = line.find(' ');
    lines.at(parse_number<std::size_t>(line.substr(0, space)).value()) = line.substr(space + 1);
  }
  return lines;
}

int answer_as_host(std::string_view line) {
  const char* rank = std::getenv("RAMIFY_RANK");
  if (!rank) return complain({"that command is for Ramify's own use"});
  return write_all(STDOUT_FILENO, fmt::format("{} {}\n", rank, line)) == 0 ? 0
                                                                           : status::own_failure;
}

}  // namespace ramify::site
