// Turns mpirun's parsed options into a JobSpec.

#include <algorithm>
#include <filesystem>

#include "base/choice.h"
#include "launcher/cmd/container_options.h"
#include "launcher/cmd/mpirun/command_line.h"
#include "launcher/cmd/mpirun/dialect.h"
#include "launcher/cmd/mpirun/output.h"
#include "launcher/cmd/mpirun/parameters.h"
#include "launcher/cmd/mpirun/pmi_options.h"
#include "launcher/cmd/mpirun/variables.h"

namespace ramify::cmd::mpirun {
namespace {

// Reads a list such as "1,4-6".
Result<RankSet> parse_readers(std::string_view text) {
  RankSet ranks;
  for (const std::string_view item : split(text, ',')) {
    const std::size_t dash = item.find('-');
    const auto first = parse_number<std::uint32_t>(item.substr(0, dash));
    const auto last = dash == npos ? first : parse_number<std::uint32_t>(item.substr(dash + 1));
    if (!first || !last || *last < *first || *last >= max_ranks)
      return fail("{} is neither a list of ranks, nor all or none", quote(text));
    ranks.insert({*first, *last + 1});
  }
  return ranks;
}

void read_input(MpirunOptions& options, proto::RankOptions& ranks) {
  const std::string word = options.text_or("stdin");
  if (word == "all" || word == "none") {
    ranks.set_input(word == "all" ? proto::RankOptions::ALL_RANKS : proto::RankOptions::NO_RANK);
    return;
  }
  const auto readers = options.read("stdin", parse_readers);
  if (!readers) return;
  ranks.set_input_rank(readers->ranges().front().first);
  if (readers->size() == 1) return;
  ranks.set_input(proto::RankOptions::ALL_RANKS);
  store_ranges(*readers, *ranks.mutable_input_ranks());
}

spec::Policy read_policy_options(MpirunOptions& options) {
  spec::Policy policy{.statuses = {.own_failure = exit_status::failure},
                      .timeout = options.read("timeout", parse_duration),
                      .stacks_on_timeout = options.has("get-stack-traces")};
  if (policy.timeout == Duration::zero()) policy.timeout.reset();
  policy.grace = options.read("grace", parse_duration).value_or(policy.grace);
  if (const auto limit = options.read("spawn-timeout", parse_duration); limit > Duration::zero())
    policy.start_timeout = *limit;
  if (options.has("tree-width")) policy.fanout = options.count("tree-width");
  return policy;
}

Result<bool> parse_fault_tolerance(std::string_view text) {
  return parse_choice<bool>(text, {{"ulfm", true},
                                   {"mpi", true},
                                   {"yes", true},
                                   {"true", true},
                                   {"1", true},
                                   {"no", false},
                                   {"false", false},
                                   {"0", false}});
}

// Reads the peers' own spellings of --survive. A typed refusal overrides a parameter.
void read_recovery(MpirunOptions& options, proto::RankOptions& ranks) {
  const std::optional<bool> tolerates_faults = options.read("with-ft", parse_fault_tolerance);
  if (options.has("disable-recovery") || !tolerates_faults.value_or(true))
    options.erase_inherited({"enable-recovery"});
  ranks.set_signals_deaths(options.has("disable-auto-cleanup"));
  if (tolerates_faults.value_or(false) || options.has("enable-recovery") || ranks.signals_deaths())
    ranks.set_survives(true);
}

spec::Io read_reports(MpirunOptions& options) {
  const std::string channel = options.text_or("output-proctable");
  if (!channel.empty() && channel != "-")
    options.refuse("output-proctable", "the table goes to standard output, so give no value");
  return {.verbose = options.has("verbose") || options.has("debug-daemons"),
          .lists_processes = options.has("output-proctable"),
          .lists_states_on_timeout = options.has("report-state-on-timeout"),
          .lists_exits = options.has("print-all-exitcodes"),
          .option_names = {.directory = "-wdir",
                           .variable = "-x or -genv",
                           .start_timeout = "--spawn-timeout",
                           .link_timeout = "",
                           .cgroup = ""}};
}

// Any program's options count for the whole step.
void read_preloads(const MpirunLine& line, proto::RankOptions& ranks) {
  for (const Segment& segment : line.segments) {
    if (segment.options.has("preload-binary")) ranks.set_copies_programs(true);
    for (const auto& occurrence : segment.options.all("preload-files")) {
      for (const std::string_view path : words(occurrence.values.front(), ","))
        ranks.add_copies()->set_source(std::string(path));
    }
  }
}

// Open MPI goes to the home directory on a host that lacks the caller's, where Hydra fails.
void choose_directories(const MpirunLine& line, spec::Tasks& tasks) {
  const std::optional<Dialect> implied = implied_dialect(line);
  const bool goes_home = (implied ? implied : line.first_on_path) != Dialect::hydra;
  for (spec::Program& program : tasks.programs) {
    if (program.directory) continue;
    program.options.set_starts_among_copies(tasks.options.copies_programs() ||
                                            !tasks.options.copies().empty());
    if (goes_home) program.options.set_fallback_directory("~");
  }
}

spec::Program read_program(MpirunLine& line, Segment& segment, const InvocationContext& caller) {
  MpirunOptions& own = segment.options;
  spec::Program program{.command = segment.command,
                        .directory = own.has("wdir") ? own.text("wdir") : line.all.text("gwdir")};
  // Intel's launcher starts every program in the first one's directory.
  const bool shares_directory =
      line.is_first_shared ||
      (line.first.has("wdir") && implied_dialect(line) != Dialect::open_mpi &&
       is_for_intel(line, caller.environment));
  if (!program.directory && shares_directory) program.directory = line.first.text("wdir");
  if (own.has("np")) program.ranks = own.count("np");
  if (own.error()) line.all.fail(own.error()->message);
  program.options.set_process_set(own.text_or("pset"));

  if (own.has("set-cwd-to-session-dir") && !program.directory) {
    program.options.set_starts_in_step_directory(true);
    std::string& path = program.command.front();
    if (path.find('/') != npos) path = std::filesystem::path(caller.directory) / path;
  }
  if (const auto agent = line.all.read("exec-agent", shell_words))
    program.command.insert(program.command.begin(), agent->begin(), agent->end());
  return program;
}

// Hydra gives the GPUs to a host's ranks in order, and does not ask how many the host has.
void deal_gpus(std::uint32_t per_rank, const Layout& layout, Binding& binding) {
  const std::uint32_t most_ranks = std::ranges::max(layout.counts());
  for (std::uint32_t rank = 0; rank < most_ranks; ++rank) {
    Binding::CpuList& list = *binding.add_gpu_lists();
    list.add_bounds(rank * per_rank);
    list.add_bounds((rank + 1) * per_rank);
  }
}

}  // namespace

JobSpec resolve_mpirun(MpirunLine& line, const Mapping& mapping, const InvocationContext& caller,
                       std::vector<SharedFile>& files) {
  MpirunOptions& all = line.all;
  // Like the launchers that it imitates, mpirun waits for no other step.
  JobSpec spec{
      .resources = {.step_name =
                        std::filesystem::path(line.segments.front().command.front()).filename(),
                    .overlaps = true},
      .tasks = {.prepares_torch = all.has("preset")},
      .io = read_reports(all),
      .policy = read_policy_options(all)};
  if (all.has("preset") && all.text("preset") != "torch")
    all.refuse("preset", "the only one is torch");
  all.read("launch-agent", [](std::string_view command) { return meaning::daemon({command}); });

  proto::RankOptions& ranks = spec.tasks.options;
  *ranks.mutable_binding() = mapping.binding;
  ranks.set_searches_directory(true);
  ranks.set_reports_processes(spec.io.lists_processes || spec.io.lists_states_on_timeout ||
                              spec.io.lists_exits);
  if (all.has("allow-nonzero-status")) ranks.mutable_tolerated_exits()->set_ignores_codes(true);
  if (all.has("allow-missing-finalize"))
    ranks.mutable_tolerated_exits()->set_missing_finalize(true);
  read_input(all, ranks);
  read_failure_options(all, spec);
  read_recovery(all, ranks);
  if (const auto image = all.text("container"))
    all.check("container", set_container_image(ranks, *image));
  for (const auto& mount : all.all("mount"))
    all.check("mount", add_container_mount(ranks, mount.values.front()));
  all.check("mount", check_container(ranks));
  if (std::ranges::any_of(line.segments, [&](const Segment& each) {
        return each.options.has("container") &&
               each.options.text("container") != line.first.text("container");
      }))
    all.refuse("container", "all of a step's programs run in one image. Name it before the first");

  for (Segment& segment : line.segments)
    spec.tasks.programs.push_back(read_program(line, segment, caller));
  read_preloads(line, ranks);
  choose_directories(line, spec.tasks);
  read_variables(line, caller, spec.tasks);
  read_output(line, caller, spec, files);
  read_pmi_options(all, mapping.oversubscribes, spec.tasks);
  return spec;
}

void resolve_after_placement(MpirunLine& line, const Layout& layout, JobSpec& spec) {
  constexpr std::uint32_t max_gpus_per_rank = 1024;
  MpirunOptions& all = line.all;
  proto::RankOptions& ranks = spec.tasks.options;
  const std::string only = fmt::format("the last rank is {}", layout.size() - 1);
  const auto& readers = ranks.input_ranks();
  if (ranks.input_rank() >= layout.size() ||
      (!readers.empty() && *readers.rbegin() > layout.size()))
    all.refuse("stdin", only);
  if (spec.tasks.programs.front().options.wrapper().output().only_rank() >= layout.size())
    all.refuse("output-from", only);
  pad_file_names(spec, layout.size());

  if (lowercase(all.text_or("gpus-per-proc", "auto")) == "auto") return;
  const std::uint32_t gpus = all.count("gpus-per-proc", max_gpus_per_rank);
  deal_gpus(gpus, layout, *ranks.mutable_binding());
  for (spec::Program& program : spec.tasks.programs) {
    if (program.options.has_binding()) deal_gpus(gpus, layout, *program.options.mutable_binding());
  }
}

}  // namespace ramify::cmd::mpirun
