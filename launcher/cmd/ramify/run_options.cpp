#include "launcher/cmd/ramify/run_options.h"

#include <algorithm>
#include <map>

#include "base/environment.h"
#include "base/ids.h"
#include "base/size.h"
#include "base/text.h"
#include "launcher/cmd/binding_options.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/job_options.h"
#include "launcher/cmd/parser.h"
#include "launcher/spec/hostfile.h"
#include "launcher/spec/transport_options.h"

namespace ramify::cmd::native {
namespace {

constexpr std::uint32_t max_fanout = 4096;

// What other launchers' users will type. "-hostfile" would otherwise pass for -h.
std::optional<Error> find_foreign_option(Words arguments) {
  static const std::map<std::string_view, std::string_view> ours{{"-np", "-n"},
                                                                 {"--np", "-n"},
                                                                 {"-host", "-H"},
                                                                 {"--host", "-H"},
                                                                 {"-hosts", "-H"},
                                                                 {"-hostfile", "--hostfile"},
                                                                 {"-machinefile", "--hostfile"},
                                                                 {"--machinefile", "--hostfile"},
                                                                 {"-f", "--hostfile"},
                                                                 {"-ppn", "--ranks-per-node"},
                                                                 {"-npernode", "--ranks-per-node"},
                                                                 {"-wdir", "--chdir"},
                                                                 {"--wdir", "--chdir"},
                                                                 {"-genv", "--env"},
                                                                 {"-env", "--env"},
                                                                 {"--tag-output", "--label"}};
  // Only as far as the options can reach: to the first word that follows no option.
  bool follows_option = false;
  for (const std::string& word : arguments) {
    if (const auto known = ours.find(word); known != ours.end()) {
      return Error{fmt::format("unknown option {}. Here it is {}", quote(word), known->second)};
    }
    if (!std::exchange(follows_option, word.starts_with('-')) && !follows_option) break;
  }
  return std::nullopt;
}

Parser make_parser() {
  return {"ramify run", "Start a parallel program and wire up its MPI ranks.",
          "PROGRAM [ARGUMENT...] [: ...]",
          "The program and its arguments follow the options. A lone ':' begins another\n"
          "program, with its own -n, --env and --chdir. See 'man ramify-run'."};
}

Result<Words> parse_options(Parser& parser, Words arguments, std::string_view hint) {
  return parser.parse(arguments, hint).map_error([&](const Error& error) {
    return find_foreign_option(arguments).value_or(error);
  });
}

Status add_variable(spec::ProgramRequest& program, const std::string& text,
                    const spec::InvocationContext& caller) {
  const std::string_view name = variable_name(text);
  if (name.empty()) return fail("{} has no name. Write NAME=VALUE", quote(text));
  if (name != text) {
    program.variables.push_back(text);
  } else if (!find_variable(caller.environment, name)) {
    return fail("{} is not set. Export it, or write {}=VALUE", quote(name), name);
  }
  return {};
}

void declare_program_options(Parser& parser, spec::ProgramRequest& program,
                             const spec::InvocationContext& caller) {
  parser.group("For each program");
  parser.option("-n,--ranks,--ntasks", "COUNT", read_count(program.ranks, max_ranks),
                "How many ranks run it (default: one for each slot)");
  parser.option(
      "-x,--env", "NAME=VALUE",
      [&](const std::string& text) { return add_variable(program, text, caller); },
      "Set a variable");
  parser.option("-D,--chdir", "DIR", read_text(program.directory), "Start in this directory");
}

struct HostChoice {
  spec::HostTable table;
  std::optional<std::uint32_t> virtual_count;

  Status apply(RunOptions& options, const spec::InvocationContext& caller) const {
    if (virtual_count && !table.hosts().empty()) {
      return fail(
          "with a number, --virtual-hosts makes its own hosts. Leave out -H and --hostfile");
    }
    spec::StepSpec& request = options.request;
    request.hosts = table.hosts();
    const bool plays_named_hosts =
        !request.hosts.empty() && std::exchange(options.serves_file_virtually, false);
    if (plays_named_hosts && request.hosts.size() > spec::max_virtual_hosts)
      return fail("--virtual-hosts: one machine plays at most {} hosts", spec::max_virtual_hosts);
    request.hosts_are_virtual = virtual_count || plays_named_hosts;
    for (std::uint32_t i = 1; i <= virtual_count; ++i)
      request.hosts.push_back({fmt::format("v{}", i)});
    options.names_hosts = !request.hosts.empty();
    if (!options.names_hosts) request.hosts.push_back({spec::usable_host_name(caller.host_name)});

    options.count_hosts();
    if (!options.names_hosts || !(options.config || options.job || options.chooses_nodes()))
      return {};
    if (virtual_count) {
      return fail(
          "with a number, --virtual-hosts makes hosts that have no features. For those of a "
          "--config file, leave it out");
    }
    return fail(
        "-H and --hostfile leave the scheduler no nodes to choose. To require some of its nodes, "
        "use -w");
  }
};

void declare_host_options(Parser& parser, RunOptions& options, HostChoice& hosts) {
  using Order = spec::StepSpec::Order;
  spec::StepSpec& request = options.request;
  parser.group("Hosts");
  parser.option(
      "-H,--hosts", "LIST", [&](const std::string& list) { return hosts.table.add_list(list); },
      "Such as n[01-04],big:8 (default: this machine)");
  parser.option(
      "--hostfile", "FILE", [&](const std::string& path) { return hosts.table.add_file(path); },
      "In the spelling of Open MPI, Hydra or PBS");
  parser.option("--config", "FILE", read_text(options.config),
                "Choose among the nodes of a slurm.conf");
  parser.count_or_flag(
      "--virtual-hosts", spec::max_virtual_hosts,
      [&](std::optional<std::uint32_t> count) {
        hosts.virtual_count = count;
        options.serves_file_virtually = !count;
      },
      "Play this many hosts here, or the named ones");
  parser.option("-N,--nodes", "COUNT[-MOST]",
                std::bind_front(read_node_range, std::ref(options.node_range)),
                "Spread the ranks over this many hosts");
  parser.option("--ranks-per-node,--ntasks-per-node", "COUNT",
                read_count(request.ranks_per_host, max_ranks_per_host),
                "Give every host this many slots");
  parser.option("--layout", "block|cyclic",
                read_choice(request.order, {{"block", Order::block}, {"cyclic", Order::cyclic}}),
                "Number the ranks host by host, or deal them");
  parser.flag("--oversubscribe", request.oversubscribe, "Allow more ranks than slots");
}

void declare_cluster_options(Parser& parser, RunOptions& options) {
  declare_node_options(parser, options.terms);
  declare_queue_options(parser, options.submission);
  declare_state_option(parser, options.state);
  parser.option("--job", "JOB", read_text(options.job), "Run as a step of this job");
  parser.flag("--overlap", options.overlap, "Share CPUs with the job's other steps");
}

void declare_step_options(Parser& parser, RunOptions& options, bool& literal) {
  using Input = spec::StepSpec::Input;
  using cgroup::Backend;
  spec::StepSpec& request = options.request;
  parser.group("The step");
  parser.flag(
      "-l,--label",
      [&] { request.style.output_label = request.style.errors_label = spec::Label(); },
      "Begin each line of output with its rank");
  parser.option(
      "--input", "0|all|none",
      read_choice(request.input,
                  {{"0", Input::one_rank}, {"all", Input::all_ranks}, {"none", Input::no_rank}}),
      "Who reads standard input (default: rank 0)");
  parser.option("--timeout", "TIME", read_duration(request.timeout),
                "End the step after 90s, 2h...");
  parser.flag("--stacks-on-timeout", request.stacks_on_timeout,
              "Print the ranks' stacks before it does");
  parser.option("--grace", "TIME", read_duration(request.grace),
                "Wait before SIGKILL (default: 5s)");
  parser.flag("--literal", literal, "Treat ':' as an ordinary argument");
  parser.option("--preset", "torch", read_choice(request.prepares_torch, {{"torch", true}}),
                "Set RANK, WORLD_SIZE, MASTER_ADDR and their like");
  parser.flag("--dry-run", options.dry_run, "Print the layout and start nothing");
  parser.flag("-v,--verbose", request.verbose, "Say how each host was started and contained");
  parser.flag("--summary", request.summary, "Print peak memory and CPU time at the end");
  parser.option("--events", "FILE", read_text(request.events_path),
                "Record the step as JSON lines");

  parser.group("On each host");
  parser.option("--mem", "SIZE", read_with(request.memory_limit, parse_size),
                "Limit the ranks' memory to 500M, 2G...");
  parser.option("--cgroup", "auto|v2|v1|none",
                read_choice(request.cgroup, {{"auto", Backend::automatic},
                                             {"v2", Backend::v2},
                                             {"v1", Backend::v1},
                                             {"none", Backend::none}}),
                "What contains the ranks");

  parser.group("The tree");
  parser.option("--fanout", "COUNT", read_count(request.fanout, max_fanout),
                "How many agents each one starts (default: 16)");
  parser.option("--transport", "tcp|pipe|ofi",
                read_choice(request.transport, spec::transport_names()),
                "Dial the agents, use only ssh's pipe, or use libfabric");
  parser.option("--pmix-data", "auto|whole|stored",
                read_choice(request.pmix_data, spec::pmix_data_names()),
                "Hand libpmix a fence's data whole, or as ranks ask");
  parser.option("--start-timeout", "TIME", read_duration(request.start_timeout),
                "How long a host may take (default: 20s)");
  parser.option("--link-timeout", "TIME", read_duration(request.link_timeout),
                "How long a host may be silent (default: 20s)");
}

// `words` begin with the first program's name. Each later program starts from its settings.
Status read_programs(Words words, spec::ProgramRequest program, bool literal,
                     const spec::InvocationContext& caller,
                     std::vector<spec::ProgramRequest>& programs) {
  const spec::ProgramRequest shared{.variables = program.variables, .directory = program.directory};
  for (;;) {
    const auto colon = literal ? words.end() : std::ranges::find(words, ":");
    program.command.assign(words.begin(), colon);
    if (program.command.empty()) {
      return programs.empty() && colon == words.end()
                 ? fail("no program was named. Try 'ramify run -n 2 hostname', or --help")
                 : fail("a ':' must stand between two programs. To pass it on, use --literal");
    }
    programs.push_back(std::exchange(program, shared));
    if (colon == words.end()) return {};

    Parser parser = make_parser();
    declare_program_options(parser, program, caller);
    const auto rest = parse_options(parser, {colon + 1, words.end()},
                                    "Only -n, --env and --chdir may follow a ':'");
    if (!rest) return fail(rest.error());
    words = *rest;
  }
}

}  // namespace

void RunOptions::count_hosts() {
  if (node_range.min_nodes() == 0) return;
  request.host_count = std::clamp(static_cast<std::uint32_t>(request.hosts.size()),
                                  node_range.min_nodes(), node_range.max_nodes());
}

bool RunOptions::chooses_nodes() const {
  proto::ResourceRequest choice = terms;
  choice.clear_time_limit_ms();
  return choice.ByteSizeLong() > 0;
}

bool RunOptions::queues() const {
  return submission.job().held() || !submission.dependencies().empty();
}

proto::ResourceRequest RunOptions::job_request() const {
  proto::ResourceRequest wanted = terms;
  wanted.MergeFrom(node_range);
  std::uint64_t ranks = 0;
  for (const spec::ProgramRequest& program : request.programs) {
    ranks += program.ranks.value_or(request.programs.size() > 1 ? 1 : 0);
  }
  wanted.set_ranks(static_cast<std::uint32_t>(std::min<std::uint64_t>(ranks, max_ranks + 1)));
  wanted.set_ranks_per_node(request.ranks_per_host.value_or(0));
  wanted.set_cpus_per_rank(request.binding.cpus_per_rank());
  wanted.set_gpus_per_rank(request.binding.gpus_per_rank());
  wanted.set_memory_per_node(request.memory_limit);
  wanted.set_oversubscribe(request.oversubscribe);
  return wanted;
}

Result<RunOptions> parse_run_options(Words arguments, const spec::InvocationContext& caller) {
  RunOptions options;
  spec::ProgramRequest first;
  HostChoice hosts;
  bool literal = false;

  Parser parser = make_parser();
  declare_program_options(parser, first, caller);
  declare_host_options(parser, options, hosts);
  declare_cluster_options(parser, options);
  declare_binding_options(parser, options.request.binding);
  declare_step_options(parser, options, literal);
  const auto rest = parse_options(parser, arguments, "See 'ramify run --help'");
  if (!parser.help().empty()) return RunOptions{.help = parser.help()};
  if (options.request.timeout == Duration::zero()) options.request.timeout.reset();

  return rest
      .and_then([&](Words words) {
        return read_programs(words, first, literal, caller, options.request.programs);
      })
      .and_then([&] { return hosts.apply(options, caller); })
      .and_then([&] { return check_binding_options(options.request.binding); })
      .map([&] { return std::move(options); });
}

}  // namespace ramify::cmd::native
