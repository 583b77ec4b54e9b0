#include "launcher/cmd/ramify/run_options.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/ids.h"
#include "base/text.h"
#include "cgroup/process_set.h"
#include "launcher/cmd/binding_options.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/container_options.h"
#include "launcher/cmd/failure_options.h"
#include "launcher/cmd/job_options.h"
#include "launcher/cmd/parser.h"
#include "launcher/cmd/ramify/launch_options.h"
#include "launcher/spec/transport_options.h"

namespace ramify::cmd::native {
namespace {

using spec::InvocationContext;
using spec::Program;

// Recognises the options of other launchers. "-hostfile" would otherwise pass for -h.
std::optional<Error> find_foreign_option(Words arguments) {
  static const std::map<std::string_view, std::string_view> by_our_name{
      {"-n", "-np --np"},
      {"-H", "-host --host -hosts"},
      {"--hostfile", "-hostfile -machinefile --machinefile -f"},
      {"--ranks-per-node", "-ppn -npernode"},
      {"--chdir", "-wdir --wdir"},
      {"--env", "-genv -env"},
      {"--label", "--tag-output"}};
  // The search stops at the program: the first plain word that follows no option.
  bool follows_option = false;
  for (const std::string& word : arguments) {
    for (const auto& [ours, theirs] : by_our_name) {
      if (std::ranges::count(words(theirs), word) > 0)
        return Error{fmt::format("unknown option {}. Here it is {}", quote(word), ours)};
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

void declare_program_options(Parser& parser, Program& program, const InvocationContext& context) {
  parser.group("For each program");
  declare_ranks_option(parser, read_count(program.ranks, max_ranks),
                       "How many ranks run it (default: one for each slot)");
  declare_environment_options(parser, program, context);
}

void declare_host_options(Parser& parser, spec::JobSpec& job_spec, HostOptions& hosts,
                          const InvocationContext& context) {
  using spec::Distribution;
  spec::Resources& wanted = job_spec.resources;
  hosts.declare(parser, wanted);
  const Distribution cyclic{.method = Distribution::Method::spread, .block_size = 1};
  parser.option(
      "--layout", "block|cyclic",
      read_choice(job_spec.tasks.distribution, {{"block", Distribution()}, {"cyclic", cyclic}}),
      "Number the ranks host by host, or deal them");

  declare_resource_options(parser, wanted);
  declare_enclosing_job_options(parser, wanted, context);
}

void declare_failure_options(Parser& parser, spec::JobSpec& job_spec) {
  spec::Policy& policy = job_spec.policy;
  parser.group("Outliving failures");
  parser.flag(
      "--survive", [&] { job_spec.tasks.options.set_survives(true); },
      "Go on without ranks that die and hosts that are lost");
  parser.option("--restarts", "COUNT", read_with(policy.restart.restarts, parse_restarts),
                "Start a failed step again, up to this many times");
  parser.option("--no-restart-on", "STATUS,...",
                read_with(policy.restart.final_statuses, parse_exit_statuses),
                "But not after a rank has exited with one of these");
  parser.option("--spares", "COUNT", read_with(job_spec.resources.spares, parse_spares),
                "Keep this many hosts idle, to replace ones that fail");
  parser.option("--hang-timeout", "TIME", read_duration(policy.hang_timeout),
                "Fail when the ranks only wait for so long, and name the culprit");
}

void declare_step_options(Parser& parser, spec::JobSpec& job_spec, bool& literal) {
  using cgroup::Backend;
  using proto::RankOptions;
  RankOptions& options = job_spec.tasks.options;
  spec::Io& io = job_spec.io;
  spec::Policy& policy = job_spec.policy;
  parser.group("The step");
  parser.flag(
      "-l,--label", [&] { io.style.output_label = io.style.errors_label = spec::Label(); },
      "Begin each line of output with its rank");
  parser.option("--input", "0|all|none",
                read_field(options, &RankOptions::set_input,
                           one_of<RankOptions::Input>({{"0", RankOptions::ONE_RANK},
                                                       {"all", RankOptions::ALL_RANKS},
                                                       {"none", RankOptions::NO_RANK}})),
                "Who reads standard input (default: rank 0)");
  parser.option("--timeout", "TIME", read_duration(policy.timeout),
                "End the step after 90s, 2h...");
  parser.flag("--stacks-on-timeout", policy.stacks_on_timeout,
              "Print the ranks' stacks before it does");
  parser.option("--grace", "TIME", read_duration(policy.grace),
                "Wait before SIGKILL (default: 5s)");
  parser.flag("--literal", literal, "Treat ':' as an ordinary argument");
  parser.option("--preset", "torch", read_choice(job_spec.tasks.prepares_torch, {{"torch", true}}),
                "Set RANK, WORLD_SIZE, MASTER_ADDR and their like");
  parser.option("--cgroup", "auto|v2|v1|none",
                read_field(options, &RankOptions::set_cgroup_backend,
                           one_of<Backend>({{"auto", Backend::automatic},
                                            {"v2", Backend::v2},
                                            {"v1", Backend::v1},
                                            {"none", Backend::none}})),
                "What contains the ranks");
  parser.option(
      "--copy", "FILE",
      [&](const std::string& path) -> Status {
        if (path.empty()) return fail("it needs a file or a folder");
        options.add_copies()->set_source(path);
        return {};
      },
      "Bring a file or a folder to every host, and start there");
  parser.flag("--dry-run", job_spec.resources.dry_run, "Print the layout and start nothing");
  parser.flag("-v,--verbose", io.verbose, "Say how each host was started and contained");
  parser.flag("--summary", io.summary, "Print peak memory and CPU time at the end");
  parser.option("--events", "FILE", read_text(io.events_path), "Record the step as JSON lines");
  parser.option(
      "--debug-log", "DIR",
      [&](const std::string& text) { return read_text(*options.mutable_debug_log())(text); },
      "Have each agent write a debug log there");

  declare_failure_options(parser, job_spec);
  declare_tree_options(parser, policy);
  parser.option("--pmix-data", "auto|whole|stored",
                read_field(options, &RankOptions::set_pmix_data, one_of(spec::pmix_data_names())),
                "Hand libpmix a fence's data whole, or as ranks ask");
}

// `words` begin with the first program's name. Each later program starts from its settings.
Status read_programs(Words words, Program program, bool literal, const InvocationContext& context,
                     std::vector<Program>& programs) {
  const Program shared{.variables = program.variables, .directory = program.directory};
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
    declare_program_options(parser, program, context);
    const auto rest = parse_options(parser, {colon + 1, words.end()},
                                    "Only -n, --env and --chdir may follow a ':'");
    if (!rest) return fail(rest.error());
    words = *rest;
  }
}

// Fills in what follows from several options, or from the programs.
void complete(spec::JobSpec& job_spec) {
  spec::Resources& wanted = job_spec.resources;
  const std::vector<Program>& programs = job_spec.tasks.programs;
  const bool copies_files = !job_spec.tasks.options.copies().empty();
  std::uint64_t ranks = 0;
  for (const Program& program : programs)
    ranks += program.ranks.value_or(programs.size() > 1 ? 1 : 0);
  wanted.request.set_ranks(
      static_cast<std::uint32_t>(std::min<std::uint64_t>(ranks, max_ranks + 1)));
  wanted.step_name = std::filesystem::path(programs.front().command.front()).filename();
  job_spec.io.option_names.copy = "--copy";
  for (Program& program : job_spec.tasks.programs)
    program.options.set_starts_among_copies(!program.directory && copies_files);
  if (job_spec.policy.timeout == Duration::zero()) job_spec.policy.timeout.reset();
  if (job_spec.policy.hang_timeout == Duration::zero()) job_spec.policy.hang_timeout.reset();
}

}  // namespace

Result<RunOptions> parse_run_options(Words arguments, const InvocationContext& context) {
  spec::JobSpec job_spec;
  proto::Binding& binding = *job_spec.tasks.options.mutable_binding();
  Program first;
  HostOptions hosts;
  std::string ssh_arguments;
  bool literal = false;

  Parser parser = make_parser();
  declare_program_options(parser, first, context);
  declare_host_options(parser, job_spec, hosts, context);
  declare_binding_options(parser, binding);
  declare_container_options(parser, job_spec.tasks.options);
  declare_step_options(parser, job_spec, literal);
  declare_ssh_option(parser, ssh_arguments);
  const auto rest = parse_options(parser, arguments, "See 'ramify run --help'");
  if (!parser.help().empty()) return RunOptions{.help = parser.help()};

  return rest
      .and_then([&](Words words) {
        return read_programs(words, first, literal, context, job_spec.tasks.programs);
      })
      .map([&] { complete(job_spec); })
      .and_then([&] { return check_container(job_spec.tasks.options); })
      .and_then([&] { return hosts.apply(job_spec.resources); })
      .and_then([&] { return complete_binding(binding, job_spec.resources.request); })
      .map([&] { return RunOptions{std::move(job_spec), ssh_arguments}; });
}

}  // namespace ramify::cmd::native
