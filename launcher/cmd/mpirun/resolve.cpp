// Turns mpirun's parsed options into a JobSpec.

#include <unistd.h>

#include <filesystem>

#include "base/environment.h"
#include "launcher/cmd/mpirun/command_line.h"
#include "launcher/cmd/mpirun/pmi_options.h"
#include "launcher/spec/file_pattern.h"
#include "launcher/spec/plan.h"

namespace ramify::cmd::mpirun {
namespace {

// Takes "NAME VALUE" or "NAME=VALUE". A bare name is skipped, since all variables are passed on.
void add_settings(Strings& variables, const MpirunOptions& options, MpirunOption option,
                  std::string_view prefix = "") {
  for (const auto& each : options.all(option)) {
    if (const std::string entry = join(each.values, "="); entry.find('=') != npos)
      variables.push_back(fmt::format("{}{}", prefix, entry));
  }
}

std::string prepend(const InvocationContext& caller, std::string_view name,
                    const std::string& directories) {
  const auto others = find_variable(caller.environment, name);
  return fmt::format("{}={}{}{}", name, directories, others ? ":" : "", others.value_or(""));
}

Strings variables_for_all(const MpirunLine& line, const InvocationContext& caller) {
  const MpirunOptions& all = line.all;
  Strings variables;
  const auto set = [&](MpirunOption option, std::string_view name) {
    if (all.has(option)) variables.push_back(fmt::format("{}={}", name, *all.text(option)));
  };
  set("am", "OMPI_MCA_mca_base_param_file_prefix");
  if (all.has("PSM2")) variables.emplace_back("FI_PROVIDER=psm2");
  set("iface", "FI_TCP_IFACE");
  set("iface", "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE");
  if (const auto prefix = all.text("prefix"))
    variables.insert(variables.end(), {prepend(caller, "PATH", *prefix + "/bin"),
                                       prepend(caller, "LD_LIBRARY_PATH", *prefix + "/lib")});
  add_settings(variables, all, "mca", "OMPI_MCA_");
  add_settings(variables, all, "genv");
  add_settings(variables, line.first, "set-env");
  return variables;
}

void read_labels(MpirunOptions& options, spec::OutputStyle& style) {
  if (options.has("tag-output")) {
    style.output_label = spec::Label{"[1,", "]<stdout>:"};
    style.errors_label = spec::Label{"[1,", "]<stderr>:"};
  }
  const std::string pattern =
      options.text_or("prepend-pattern", options.has("prepend-rank") ? "[%r] " : "");
  if (pattern.empty()) return;
  const std::size_t rank = pattern.find("%r");
  if (rank == npos || std::ranges::count(pattern, '%') > 1)
    return options.refuse("prepend-pattern", "it must hold %r, and no other field");
  style.output_label = style.errors_label =
      spec::Label{pattern.substr(0, rank), pattern.substr(rank + 2)};
}

proto::WrapperOptions read_files(MpirunOptions& options, const spec::OutputStyle& style,
                                 const InvocationContext& caller, std::vector<SharedFile>& files) {
  proto::WrapperOptions wrapper;
  const std::string here = spec::escape_pattern(caller.directory);
  const auto route = [&](int fd, const std::string& pattern) -> proto::WrapperOptions::Stream& {
    auto& stream = fd == STDOUT_FILENO ? *wrapper.mutable_output() : *wrapper.mutable_errors();
    stream.set_file(std::filesystem::path(here) / pattern);
    if (const auto& label = fd == STDOUT_FILENO ? style.output_label : style.errors_label) {
      stream.set_label_before(label->before);
      stream.set_label_after(label->after);
    }
    return stream;
  };
  if (const auto directory = options.text("output-filename")) {
    if (directory->empty() || directory->starts_with(':'))
      options.refuse("output-filename", "it needs a directory");
    const std::string base =
        spec::escape_pattern(directory->substr(0, directory->find(':'))) + "/1/rank.%t/";
    const bool is_merged = options.has("merge-stderr-to-stdout");
    const bool is_copied = !lowercase(*directory).ends_with(":nocopy");
    route(STDOUT_FILENO, base + "stdout").set_is_copied(is_copied);
    route(STDERR_FILENO, base + (is_merged ? "stdout" : "stderr")).set_is_copied(is_copied);
    wrapper.set_makes_directories(true);
  }
  const spec::PatternFields hydra_fields{
      {'r', "%t"}, {'h', "%N"}, {'p', "%n"}, {'g', "0"}, {'%', "%%"}};
  const auto read_pattern = [&](int fd, MpirunOption option) {
    if (!options.has(option)) return;
    const std::string pattern = spec::expand_pattern(*options.text(option), hydra_fields);
    if (spec::differs_by_rank(pattern)) {
      route(fd, pattern);
    } else {
      files.push_back({fd, options.spelling(option), spec::expand_pattern(pattern, {})});
    }
  };
  read_pattern(STDOUT_FILENO, "outfile-pattern");
  read_pattern(STDERR_FILENO, "errfile-pattern");
  return wrapper;
}

void read_input(MpirunOptions& options, proto::RankOptions& ranks) {
  const std::string reader = options.text_or("stdin", "0");
  if (reader == "all" || reader == "none") {
    ranks.set_input(reader == "all" ? proto::RankOptions::ALL_RANKS : proto::RankOptions::NO_RANK);
  } else if (const auto rank = parse_number<std::uint32_t>(reader)) {
    ranks.set_input_rank(*rank);
  } else {
    options.refuse("stdin", quote(reader) + " is neither a rank, nor all or none");
  }
}

Strings passed_on(const MpirunOptions& options, Strings environment) {
  if (!options.has("genvnone") && !options.has("genvlist")) return environment;
  const Strings listed = options.list("genvlist");
  std::erase_if(environment, [&](std::string_view entry) {
    return std::ranges::count(listed, variable_name(entry)) == 0 && variable_name(entry) != "PATH";
  });
  return environment;
}

spec::Program read_program(MpirunLine& line, Segment& segment, const InvocationContext& caller) {
  MpirunOptions& own = segment.options;
  spec::Program program{.command = segment.command,
                        .directory = own.has("wdir") ? own.text("wdir") : line.all.text("gwdir")};
  if (!program.directory && line.has_file) program.directory = line.first.text("wdir");
  if (own.has("np")) program.ranks = own.count("np");
  if (own.error()) line.all.fail(own.error()->message);
  if (own.has("path")) program.variables.push_back(prepend(caller, "PATH", *own.text("path")));
  add_settings(program.variables, own, "set-env");
  add_settings(program.variables, own, "env");
  return program;
}

}  // namespace

JobSpec resolve_mpirun(MpirunLine& line, const Mapping& mapping, const InvocationContext& caller,
                       std::vector<SharedFile>& files) {
  using proto::RankVariable;
  MpirunOptions& all = line.all;
  // Like the launchers that it imitates, mpirun waits for no other step.
  JobSpec spec{
      .resources = {.step_name =
                        std::filesystem::path(line.segments.front().command.front()).filename(),
                    .overlaps = true},
      .tasks = {.environment = passed_on(all, caller.environment),
                .variables = variables_for_all(line, caller),
                .prepares_torch = all.has("preset")},
      .io = {.verbose = all.has("verbose")},
      .policy = {.statuses = {.own_failure = exit_status::failure},
                 .timeout = all.read("timeout", parse_duration),
                 .stacks_on_timeout = all.has("get-stack-traces")}};
  if (spec.policy.timeout == Duration::zero()) spec.policy.timeout.reset();
  if (all.has("preset") && all.text("preset") != "torch")
    all.refuse("preset", "the only one is torch");
  for (const MpirunOption option : std::to_array<MpirunOption>({"genvnone", "genvlist"})) {
    if (all.has(option) && line.segments.size() > 1 && all.spelling(option).find("genv") == npos)
      all.refuse(option,
                 fmt::format("the programs share what is passed on. Use -{}", option.name()));
  }

  proto::RankOptions& ranks = spec.tasks.options;
  *ranks.mutable_binding() = mapping.binding;
  ranks.set_searches_directory(true);
  spec::add_rank_variables(ranks, {{"OMPI_COMM_WORLD_RANK", RankVariable::RANK},
                                   {"OMPI_COMM_WORLD_SIZE", RankVariable::SIZE},
                                   {"OMPI_COMM_WORLD_LOCAL_RANK", RankVariable::LOCAL_RANK},
                                   {"OMPI_COMM_WORLD_NODE_RANK", RankVariable::LOCAL_RANK},
                                   {"OMPI_COMM_WORLD_LOCAL_SIZE", RankVariable::LOCAL_SIZE},
                                   {"MPI_LOCALRANKID", RankVariable::LOCAL_RANK},
                                   {"MPI_LOCALNRANKS", RankVariable::LOCAL_SIZE}});
  read_input(all, ranks);
  read_labels(all, spec.io.style);
  if (all.has("merge-stderr-to-stdout")) spec.io.style.errors_fd = STDOUT_FILENO;

  const proto::WrapperOptions wrapper = read_files(all, spec.io.style, caller, files);
  for (Segment& segment : line.segments) {
    spec::Program& program = spec.tasks.programs.emplace_back(read_program(line, segment, caller));
    if (wrapper.has_output() || wrapper.has_errors()) *program.options.mutable_wrapper() = wrapper;
  }
  read_pmi_options(all, mapping.oversubscribes, spec.tasks);
  return spec;
}

}  // namespace ramify::cmd::mpirun
