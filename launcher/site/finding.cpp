#include <unistd.h>

#include <csignal>

#include "base/host_list.h"
#include "base/text.h"
#include "launcher/cluster/slurm_variables.h"
#include "launcher/cluster/survey.h"
#include "launcher/site/venue.h"
#include "launcher/step/host_names.h"
#include "launcher/step/variables.h"
#include "sched/checker.h"
#include "sched/pass.h"

// Gets a step its hosts, from whichever provider there is.
namespace ramify::site {
namespace {

Verdict as_refusal(const Error& error) { return {status::own_failure, error.message}; }

sched::Request request_for_job(const Wish& wish) {
  return wish.job_is_sized ? wish.job.job().request() : wish.step;
}

std::string job_named_by(const Wish& wish, const cluster::StateFolder& folder) {
  return wish.within.value_or(folder.allocation());
}

cluster::wire::Job make_up_job(const sched::Inventory& inventory, const sched::Demand& demand,
                               const sched::Placement& placement, const Wish& wish) {
  cluster::wire::Job job = wish.job.job();
  job.set_id(getpid());
  job.set_submitter(own_user_name());
  job.set_partition(demand.partition->name);
  *job.mutable_request() = demand.request;
  for (const auto& [node, ranks, resources] : placement) {
    cluster::wire::Part& part = *job.add_parts();
    part.set_node(inventory[node].name);
    part.set_ranks(ranks);
    store_bounds(CpuSet({0, resources.cores * inventory[node].threads}),
                 *part.mutable_allotment()->mutable_cpus());
  }
  return job;
}

// With no controller, every node that is in service counts as idle.
Result<Venue> choose_among(const sched::Inventory& inventory, sched::Request wanted,
                           const Wish& wish, const cluster::wire::Setup& setup) {
  settle_partition(inventory, wanted);
  const auto demand = make_demand(inventory, wanted);
  if (!demand) return fail(demand.error());
  const sched::NodeSet in_service = inventory.in_service();
  const sched::Situation idle{.inventory = inventory,
                              .now = cluster::wall_clock(),
                              .unavailable = inventory.all() - in_service,
                              .queue = {{.demand = &*demand}}};
  const sched::Outcome outcome = schedule(idle, sched::Effort::reasons_too).front();
  if (outcome.reason != sched::Reason::none) {
    return fail("this needs nodes that {} has out of service: {}", setup.config(),
                inventory.fold(demand->reach - in_service));
  }
  const Status sound =
      check_placement(inventory, wanted, outcome.placement, [&](sched::NodeId node) {
        return in_service.contains(node) ? std::optional(inventory[node].size) : std::nullopt;
      });
  if (!sound) return fail(sound.error());
  if (setup.is_virtual() && outcome.placement.size() > most_virtual_hosts) {
    return fail("--virtual-hosts: one machine plays at most {} hosts", most_virtual_hosts);
  }

  Venue venue{.hosts_are_virtual = setup.is_virtual(),
              .job = make_up_job(inventory, *demand, outcome.placement, wish),
              .gpus_per_host = outcome.placement.front().resources.gpus,
              .gpus_per_rank = wanted.gpus_per_rank(),
              .time_limit = demand->time_limit,
              .memory_limit = wanted.memory_per_node()};
  for (const auto& [id, ranks, resources] : outcome.placement) {
    const sched::Node& node = inventory[id];
    venue.hosts.push_back({node.name, ranks, node.address, resources.cores * node.threads});
    const std::uint32_t cpus = node.size.cores * node.threads;
    venue.universe.push_back({node.name, std::max(cpus, ranks), node.address, cpus});
    if (wanted.memory_per_cpu() > 0)
      venue.memory_limit = std::max(venue.memory_limit, resources.memory);
  }
  return venue;
}

Found choose_from(const cluster::wire::Setup& setup, const Wish& wish) {
  const cluster::wire::Job& job = wish.job.job();
  if (!wish.is_trial && (job.held() || !wish.job.dependencies().empty() || job.not_before() != 0)) {
    return tl::unexpected(as_refusal(
        {"only a cluster's queue can hold a job, or make it wait. Start one with 'ramify up'"}));
  }
  const sched::Request& wanted =
      wish.step.ByteSizeLong() > 0 ? wish.step : wish.job.job().request();
  return cluster::inventory_for(setup)
      .and_then([&](const sched::Inventory& inventory) {
        return choose_among(inventory, wanted, wish, setup);
      })
      .map_error(as_refusal);
}

Found take_step(Venue venue, const cluster::wire::StepRequest& step) {
  return venue.allocation->take_step(step).map([&](const cluster::wire::Grant& grant) {
    for (const cluster::wire::Part& part : grant.parts())
      venue.hosts.push_back({.name = part.node(),
                             .slots = part.ranks(),
                             .cpus = cluster::cpus_of(part),
                             .gpus_per_rank = part.gpus_per_rank()});
    venue.hosts_are_virtual = grant.is_virtual();
    const Counts slots = cluster::slots_of(grant.job());
    for (std::size_t i = 0; const cluster::wire::Part& part : grant.job().parts())
      venue.universe.push_back(
          {.name = part.node(), .slots = slots[i++], .cpus = cluster::cpus_of(part)});
    venue.job_doors.assign(grant.job_doors().begin(), grant.job_doors().end());
    venue.job = grant.job();
    venue.step = grant.lease().step();
    venue.gpus_per_host = load_bounds<Cpu>(grant.parts(0).allotment().gpus()).size();
    venue.gpus_per_rank = grant.gpus_per_rank();
    venue.lease = grant.lease();
    return std::move(venue);
  });
}

Found ask_controller(const Wish& wish, cluster::wire::Contact contact, const std::string& job) {
  std::signal(SIGPIPE, SIG_IGN);
  Venue venue{.allocation = std::make_unique<cluster::Allocation>(std::move(contact),
                                                                  !job.empty() && !wish.within)};
  if (wish.patience) {
    venue.allocation->wait_at_most(
        *wish.patience, {wish.status_if_busy, "what it needs is busy, and it was not to wait"});
  }
  cluster::wire::StepRequest step;
  step.set_job(job);
  step.set_program(wish.program);
  step.set_overlaps(wish.overlaps || wish.is_trial);
  if (!job.empty() || wish.job_is_sized) *step.mutable_request() = wish.step;
  if (job.empty()) {
    cluster::wire::Submission submission = wish.job;
    *submission.mutable_job()->mutable_request() = request_for_job(wish);
    if (const auto started = venue.allocation->take_job(submission); !started)
      return tl::unexpected(started.error());
  } else if (wish.step.time_limit_ms() > 0) {
    venue.time_limit = Duration(wish.step.time_limit_ms());
  }

  return take_step(std::move(venue), step);
}

// A manager's list often has the domain that `hostname` leaves out.
void use_jobs_names(std::string& host_list, const Surroundings& around) {
  if (host_list.empty()) return;
  auto names = expand_hosts(host_list);
  if (!names) return;
  std::vector<std::string> nodes;
  std::ranges::transform(around.hosts, std::back_inserter(nodes), &HostSlots::name);
  const HostIndex index(nodes);
  for (std::string& name : *names) {
    if (const auto node = index.find(name)) name = nodes[*node];
  }
  host_list = fold_hosts(*names);
}

Found use_surroundings(const Wish& wish, const Surroundings& around) {
  if (wish.step.ByteSizeLong() == 0) return Venue{.hosts = around.hosts, .srun = around.srun};
  Wish within = wish;
  within.step.clear_partition();  // That was settled with the other manager.
  use_jobs_names(*within.step.mutable_required_hosts(), around);
  use_jobs_names(*within.step.mutable_excluded_hosts(), around);
  const auto choose = [&](const Surroundings& offered) {
    cluster::wire::Setup setup;
    describe(offered, setup);
    return choose_from(setup, within);
  };
  Found found = choose(with_a_slot_for_each_rank(around, wish.step.cpus_per_rank()));
  if (!found && around.threads_per_slot) found = choose(around);
  return std::move(found).map([&](Venue venue) {
    venue.srun = around.srun;
    venue.universe = around.hosts;
    return venue;
  });
}

}  // namespace

Provider provider_for(const Wish& wish, const Caller& caller) {
  if (wish.config || wish.plays_config_here) return Provider::named_file;
  const cluster::StateFolder folder(wish.state, caller.environment);
  if (!job_named_by(wish, folder).empty()) return Provider::job;
  // What a reboot has left in the user's own folder must not stop a plain launch.
  if (wish.state || folder.has_controller() || (folder.was_named() && folder.has_contact()))
    return Provider::cluster;
  if (const auto around = find_surroundings(caller.environment); !around || *around)
    return Provider::surroundings;
  return find_variable(caller.environment, cluster::config_variable).value_or("").empty()
             ? Provider::this_machine
             : Provider::default_file;
}

Found find_venue(const Wish& wish, const Caller& caller) {
  const Provider provider = provider_for(wish, caller);
  if (provider == Provider::job || provider == Provider::cluster) {
    const cluster::StateFolder folder(wish.state, caller.environment);
    return folder.contact().map_error(as_refusal).and_then([&](cluster::wire::Contact contact) {
      return wish.is_trial && provider == Provider::cluster
                 ? choose_from(contact.setup(), wish)
                 : ask_controller(wish, std::move(contact), job_named_by(wish, folder));
    });
  }
  if (provider == Provider::surroundings) {
    return find_surroundings(caller.environment)
        .map_error(as_refusal)
        .and_then([&](const auto& around) { return use_surroundings(wish, *around); });
  }
  cluster::wire::Setup setup;
  setup.set_is_virtual(wish.plays_config_here);
  setup.set_config(wish.config.value_or(
      std::string(find_variable(caller.environment, cluster::config_variable).value_or(""))));
  if (setup.is_virtual() && setup.config().empty()) {
    return tl::unexpected(as_refusal(
        {fmt::format("--virtual-hosts needs a number from 1 to {}, or the nodes of a --config file",
                     most_virtual_hosts)}));
  }
  return choose_from(setup, wish);
}

Found find_every_node(const cluster::StateFolder& folder, const std::string& job,
                      const std::string& program) {
  std::signal(SIGPIPE, SIG_IGN);
  cluster::wire::StepRequest step;
  step.set_job(job);
  step.set_program(program);
  step.set_overlaps(true);
  return folder.contact().map_error(as_refusal).and_then([&](cluster::wire::Contact contact) {
    return take_step({.allocation = std::make_unique<cluster::Allocation>(
                          std::move(contact), !folder.allocation().empty())},
                     step);
  });
}

Found ask_real_slurm(const std::string& srun, std::span<const SrunCall> calls,
                     const Caller& caller) {
  return Porters::start(srun, calls, std::nullopt, caller)
      .map_error(as_refusal)
      .map([&](std::unique_ptr<Porters> porters) {
        Venue venue{.hosts = porters->hosts(),
                    .step = porters->lease().step(),
                    .gpus_per_host = porters->most_gpus_on_a_node(),
                    .lease = porters->lease()};
        venue.porters = std::move(porters);
        return venue;
      });
}

}  // namespace ramify::site
