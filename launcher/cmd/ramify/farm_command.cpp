#include <unistd.h>

#include <map>

#include "base/size.h"
#include "launcher/cmd/binding_options.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/job_options.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/cmd/ramify/launch_options.h"
#include "launcher/farm/farm.h"
#include "launcher/resources/launch.h"
#include "launcher/spec/manager_tools.h"

namespace ramify::cmd::native {
namespace {

using resources::Provider;

// What the command line of 'ramify farm' asks for. The spec's request is that of the farm as a
// whole, and its one program stands for the tasks' shell.
struct FarmOptions {
  spec::JobSpec spec{.resources = {.step_name = "farm"},
                     .tasks = {.programs = {{.command = {"/bin/sh"}}}}};
  HostOptions hosts;
  std::string ssh_arguments;
  std::optional<std::string> log;
  std::uint32_t retries = 0;
  std::uint32_t gpus_per_rank = 0;
  std::uint64_t memory = 0;  // Of a task.
  Duration timeout{};
  proto::FarmSettings settings;
};

Result<std::uint32_t> parse_retries(std::string_view text) {
  constexpr std::uint32_t max_retries = 1'000'000;
  const auto count = parse_number<std::uint32_t>(text);
  if (!count || *count > max_retries)
    return fail("{} is not a number from 0 to {}", quote(text), max_retries);
  return *count;
}

void declare_task_options(Parser& parser, FarmOptions& options,
                          const spec::InvocationContext& context) {
  using Settings = proto::FarmSettings;
  Settings& settings = options.settings;
  parser.group("Each task");
  declare_ranks_option(parser, read_field(settings, &Settings::set_ranks, count_up_to(max_ranks)),
                       "Run it as an MPI job of so many ranks");
  parser.option("-c,--cpus-per-rank,--cpus-per-task", "COUNT",
                read_field(settings, &Settings::set_cpus_per_rank, count_up_to(max_cpus)),
                "CPUs for each rank, to which it is pinned");
  parser.option("--gpus-per-rank,--gpus-per-task", "COUNT",
                read_count(options.gpus_per_rank, max_gpus_per_rank),
                "GPUs for each rank, which sees no others");
  parser.option("--mem", "SIZE", read_with(options.memory, parse_size),
                "Its memory, over all its ranks: 500M, 2G...");
  parser.option("--timeout", "TIME", read_duration(options.timeout), "End it after 90s, 2h...");
  parser.option("--grace", "TIME", read_duration(options.spec.policy.grace),
                "Wait before SIGKILL (default: 5s)");
  parser.option("--retries", "COUNT", read_with(options.retries, parse_retries),
                "If it fails, run it again up to so many times");
  declare_environment_options(parser, options.spec.tasks.programs.front(), context);
}

void declare_farm_options(Parser& parser, FarmOptions& options,
                          const spec::InvocationContext& context) {
  using Settings = proto::FarmSettings;
  spec::JobSpec& job_spec = options.spec;
  spec::Resources& wanted = job_spec.resources;
  parser.group("The farm");
  parser.option("--log", "FILE", read_text(options.log),
                "Record the tasks there, and skip those that it shows to have succeeded");
  parser.flag("--summary", job_spec.io.summary, "Print the totals even if all went well");
  parser.flag("-v,--verbose", job_spec.io.verbose, "Say how many slots each host has");

  options.hosts.declare(parser, wanted);
  parser.option("-N,--nodes", "COUNT[-MOST]",
                std::bind_front(read_node_range, std::ref(wanted.request)),
                "Use this many hosts (default: all)");
  parser.option(
      "-j,--ranks-per-node,--ntasks-per-node", "COUNT",
      read_field(options.settings, &Settings::set_slots_per_host, count_up_to(max_ranks_per_host)),
      "Ranks at once on each host (default: by its slots or CPUs)");
  parser.flag(
      "--oversubscribe", [&] { options.settings.set_oversubscribes(true); },
      "Run a task even if it needs more CPUs than there are");
  declare_job_options(parser, wanted);
  declare_enclosing_job_options(parser, wanted, context);
  declare_binding_options(parser, *job_spec.tasks.options.mutable_binding());
  declare_tree_options(parser, job_spec.policy);
  declare_ssh_option(parser, options.ssh_arguments);
}

// Fills in what follows from several options.
Status complete_farm(FarmOptions& options) {
  proto::FarmSettings& settings = options.settings;
  proto::ResourceRequest& request = options.spec.resources.request;
  if (options.memory > 0 && request.memory_per_cpu() > 0)
    return fail("--mem and --mem-per-cpu both give a task's memory. Leave one out");
  settings.set_memory_per_rank(options.memory / std::max(settings.ranks(), 1U) +
                               request.memory_per_cpu() * std::max(settings.cpus_per_rank(), 1U));
  request.clear_memory_per_cpu();
  settings.set_timeout_ms(options.timeout.count());
  settings.set_grace_ms(options.spec.policy.grace.count());

  proto::Binding& binding = *options.spec.tasks.options.mutable_binding();
  binding.set_gpus_per_rank(options.gpus_per_rank);
  proto::ResourceRequest of_rank;
  of_rank.set_cpus_per_rank(settings.cpus_per_rank());
  return complete_binding(binding, of_rank).and_then([&] {
    return options.hosts.apply(options.spec.resources);
  });
}

// A scheduler would give one CPU by default. A farm asks it for whole nodes that suit its ranks,
// and for as many as are free.
spec::Resources resources_for(Provider provider, const FarmOptions& options) {
  spec::Resources wanted = options.spec.resources;
  proto::ResourceRequest& request = wanted.request;
  const bool has_node_count = request.min_nodes() > 0;
  const bool is_scheduled = provider == Provider::cluster || provider == Provider::config_file ||
                            (provider == Provider::job && has_node_count) ||
                            resources::needs_scheduler(request);
  if (!is_scheduled) return wanted;
  if (!has_node_count && request.required_hosts().empty()) {
    request.set_min_nodes(1);
    request.set_max_nodes(max_hosts);
  }
  const proto::FarmSettings& settings = options.settings;
  const std::uint64_t cpus = std::max(settings.cpus_per_rank(), 1U);
  request.set_ranks_per_node(settings.slots_per_host());
  if (settings.slots_per_host() == 0) request.set_exclusive(true);
  request.set_oversubscribe(settings.oversubscribes());
  request.set_cpus_per_rank(settings.cpus_per_rank());
  request.set_memory_per_cpu((settings.memory_per_rank() + cpus - 1) / cpus);
  if (request.gpus_per_node() == 0) request.set_gpus_per_rank(options.gpus_per_rank);
  return wanted;
}

// Gives each host one rank, which stands for its agent, and as many CPUs as it had slots. A
// provider that narrows a list of hosts keeps their own counts among the nodes for spawns.
void give_one_agent_each(resources::HeldAllocation& held) {
  const auto cpus_of = [](const spec::Node& node) {
    return std::max(node.cpus, node.slots.value_or(0));
  };
  std::map<std::string, std::uint32_t> listed;
  for (const spec::Node& node : std::exchange(held.allocation.spawn_nodes, {}))
    listed[node.name] = cpus_of(node);
  for (spec::Node& node : held.allocation.nodes) {
    const bool is_granted = held.credential || !listed.contains(node.name);
    node.cpus = is_granted ? cpus_of(node) : listed.at(node.name);
    node.slots = 1;
  }
}

Result<farm::Farm> open_farm(const FarmOptions& options, const Parser::Operands& operands) {
  if (operands.size() > 1)
    return fail("a farm has one file of tasks, but {} follows it", quote(operands[1]));
  if (operands.empty() && isatty(STDIN_FILENO))
    return fail("no file of tasks was named. Try 'ramify farm tasks.txt', or --help");
  auto tasks = farm::TaskFile::open(operands.empty() ? "-" : operands.front());
  if (!tasks) return fail(tasks.error());
  farm::Farm opened{std::move(*tasks), std::nullopt, options.retries, options.settings};
  if (!options.log) return opened;
  auto log = farm::TaskLog::open(*options.log);
  if (!log) return fail(log.error());
  opened.log.emplace(std::move(*log));
  return opened;
}

Result<int> run_farm(farm::Farm& opened, const FarmOptions& options,
                     const spec::InvocationContext& context) {
  const Provider provider = resources::choose_provider(options.spec.resources, context);
  auto held = resources::acquire(provider, resources_for(provider, options), context);
  if (!held) return print_result(held.error());
  give_one_agent_each(*held);
  const auto placement = spec::place_ranks(options.spec, held->allocation);
  if (!placement) return fail(placement.error());
  opened.settings.set_min_slots(
      divide_up(std::max(opened.settings.ranks(), 1U), placement->layout.host_count()));
  return resources::prepare_launch(*held, options.spec, *placement, context)
      .map([&](const spec::Allocation& allocation) {
        return farm::launch(opened, options.spec, allocation, *placement, context,
                            held->handle.get());
      });
}

}  // namespace

int farm_command(Words arguments) {
  auto context = spec::InvocationContext::capture();
  if (!context) return print_error(context.error());
  FarmOptions options;
  Parser parser(
      "ramify farm", "Run each line of a file as a task.", "TASKS",
      "/bin/sh runs each line of TASKS, or of standard input if that is '-'. Blank lines\n"
      "and those that begin with '#' are skipped, and #!/bin/bash in the first chooses\n"
      "another shell. See 'man ramify-farm'.");
  declare_task_options(parser, options, *context);
  declare_farm_options(parser, options, *context);
  return parser.run(arguments, [&](const Parser::Operands& operands) {
    return complete_farm(options)
        .and_then(
            [&] { return spec::add_ssh_arguments(context->environment, options.ssh_arguments); })
        .and_then([&] { return open_farm(options, operands); })
        .and_then([&](farm::Farm opened) { return run_farm(opened, options, *context); });
  });
}

}  // namespace ramify::cmd::native
