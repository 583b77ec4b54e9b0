#include <fcntl.h>
#include <unistd.h>

#include "base/environment.h"
#include "launcher/agent/wrapper/rank_wrapper.h"
#include "launcher/cmd/mpirun/command_line.h"
#include "launcher/spec/file_pattern.h"
#include "launcher/spec/node_variables.h"

namespace ramify::cmd::mpirun {
namespace {

using Variables = std::vector<std::string>;

// From "NAME VALUE" or "NAME=VALUE". A bare name is passed on anyway.
void add_settings(Variables& variables, const MpirunOptions& options, MpirunOption option,
                  std::string_view prefix = "") {
  for (const auto& each : options.all(option)) {
    const Variables& values = each.values;
    if (values.size() == 2)
      variables.push_back(fmt::format("{}{}={}", prefix, values[0], values[1]));
    if (values.size() == 1 && values[0].find('=') != npos)
      variables.push_back(fmt::format("{}{}", prefix, values[0]));
  }
}

std::string prepend(const spec::InvocationContext& caller, std::string_view name,
                    const std::string& directories) {
  const auto others = find_variable(caller.environment, name);
  return fmt::format("{}={}{}{}", name, directories, others ? ":" : "", others.value_or(""));
}

Variables variables_for_all(const MpirunLine& line, const spec::InvocationContext& caller) {
  const MpirunOptions& all = line.all;
  Variables variables;
  const auto set = [&](MpirunOption option, std::string_view name,
                       const std::optional<std::string>& value = {}) {
    if (all.has(option))
      variables.push_back(fmt::format("{}={}", name, value.value_or(*all.text(option))));
  };
  set("am", "OMPI_MCA_mca_base_param_file_prefix");
  set("PSM2", "FI_PROVIDER", "psm2");
  set("iface", "FI_TCP_IFACE");
  set("iface", "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE");
  if (const auto prefix = all.text("prefix"))
    variables.insert(variables.end(), {prepend(caller, "PATH", *prefix + "/bin"),
                                       prepend(caller, "LD_LIBRARY_PATH", *prefix + "/lib")});
  add_settings(variables, all, "mca", "OMPI_MCA_");
  add_settings(variables, all, "genv");
  add_settings(variables, line.first, "x");

  std::map<std::string_view, const std::string*> latest;
  for (const std::string& entry : variables) latest[variable_name(entry)] = &entry;
  Variables distinct;
  distinct.reserve(latest.size());
  for (const auto& [name, entry] : latest) distinct.push_back(*entry);
  return distinct;
}

void read_labels(MpirunOptions& options, spec::OutputStyle& style) {
  if (options.has("tag-output")) {
    style.output_label = spec::Label{"[1,", "]<stdout>:"};
    style.errors_label = spec::Label{"[1,", "]<stderr>:"};
  }
  const std::string pattern =
      options.text("prepend-pattern").value_or(options.has("prepend-rank") ? "[%r] " : "");
  if (pattern.empty()) return;
  const std::size_t rank = pattern.find("%r");
  if (rank == npos || std::ranges::count(pattern, '%') > 1) {
    options.refuse("prepend-pattern", "it must hold %r, and no other field");
    return;
  }
  style.output_label = style.errors_label =
      spec::Label{pattern.substr(0, rank), pattern.substr(rank + 2)};
}

// A file that all ranks share is written here, so that no host empties it after another has begun.
void open_shared_file(MpirunOptions& options, MpirunOption option, const std::string& path,
                      int& fd) {
  fd = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
  if (fd < 0) options.refuse(option, fmt::format("cannot write {}: {}", quote(path), errno_text()));
}

proto::WrapperOptions read_files(MpirunOptions& options, spec::OutputStyle& style,
                                 const spec::InvocationContext& caller) {
  proto::WrapperOptions service;
  const std::string here = spec::escape_pattern(caller.directory);
  const auto route = [&](proto::WrapperOptions::Stream& stream, const std::string& pattern,
                         const std::optional<spec::Label>& label) {
    stream.set_file(std::filesystem::path(here) / pattern);
    if (!label) return;
    stream.set_label_before(label->before);
    stream.set_label_after(label->after);
  };
  if (const auto directory = options.text("output-filename")) {
    if (directory->empty() || directory->starts_with(':'))
      options.refuse("output-filename", "it needs a directory");
    const std::string base =
        spec::escape_pattern(directory->substr(0, directory->find(':'))) + "/1/rank.%t/";
    route(*service.mutable_output(), base + "stdout", style.output_label);
    route(*service.mutable_errors(),
          base + (options.has("merge-stderr-to-stdout") ? "stdout" : "stderr"), style.errors_label);
    const bool is_copied = !lowercase(*directory).ends_with(":nocopy");
    service.mutable_output()->set_is_copied(is_copied);
    service.mutable_errors()->set_is_copied(is_copied);
    service.set_makes_directories(true);
  }
  const spec::PatternFields hydra_fields{
      {'r', "%t"}, {'h', "%N"}, {'p', "%n"}, {'g', "0"}, {'%', "%%"}};
  for (const bool is_output : {true, false}) {
    const MpirunOption option =
        is_output ? MpirunOption("outfile-pattern") : MpirunOption("errfile-pattern");
    if (!options.has(option)) continue;
    const std::string pattern = spec::expand_pattern(*options.text(option), hydra_fields);
    if (spec::differs_by_rank(pattern)) {
      route(is_output ? *service.mutable_output() : *service.mutable_errors(), pattern,
            is_output ? style.output_label : style.errors_label);
    } else {
      open_shared_file(options, option, spec::expand_pattern(pattern, {}),
                       is_output ? style.output_fd : style.errors_fd);
    }
  }
  return service;
}

void read_input(MpirunOptions& options, spec::StepSpec& request) {
  const std::string reader = options.text("stdin").value_or("0");
  if (reader == "all" || reader == "none") {
    request.input =
        reader == "all" ? spec::StepSpec::Input::all_ranks : spec::StepSpec::Input::no_rank;
  } else if (const auto rank = parse_number<std::uint32_t>(reader)) {
    request.input_rank = Rank{*rank};
  } else {
    options.refuse("stdin", quote(reader) + " is neither a rank, nor all or none");
  }
}

Variables passed_on(const MpirunOptions& options, Variables environment) {
  const Variables listed = options.list("genvlist");
  if (options.has("genvnone") || options.has("genvlist")) {
    std::erase_if(environment, [&](std::string_view entry) {
      return std::ranges::count(listed, variable_name(entry)) == 0 &&
             variable_name(entry) != "PATH";
    });
  }
  return environment;
}

}  // namespace

spec::StepSpec read_step(MpirunLine& line, spec::InvocationContext& caller) {
  using Fact = spec::RankVariable::Fact;
  MpirunOptions& all = line.all;
  spec::StepSpec request{.environment = passed_on(all, caller.environment),
                         .rank_variables = {{"OMPI_COMM_WORLD_RANK", Fact::rank},
                                            {"OMPI_COMM_WORLD_SIZE", Fact::size},
                                            {"OMPI_COMM_WORLD_LOCAL_RANK", Fact::local_rank},
                                            {"OMPI_COMM_WORLD_NODE_RANK", Fact::local_rank},
                                            {"OMPI_COMM_WORLD_LOCAL_SIZE", Fact::local_size},
                                            {"MPI_LOCALRANKID", Fact::local_rank},
                                            {"MPI_LOCALNRANKS", Fact::local_size}},
                         .searches_directory = true,
                         .prepares_torch = all.has("preset"),
                         .statuses = {.own_failure = exit_status::failure},
                         .verbose = all.has("verbose"),
                         .timeout = all.read("timeout", parse_duration, exit_status::failure)};
  if (request.timeout == Duration::zero()) request.timeout.reset();
  request.stacks_on_timeout = all.has("get-stack-traces");
  if (all.has("preset") && all.text("preset") != "torch")
    all.refuse("preset", "the only one is torch");
  if (const auto shell = all.text("launcher-exec"))
    set_variables(caller.environment,
                  std::array{"RAMIFY_SSH=" + std::string(trim(split(*shell, ':').front()))});
  if (const auto name = all.text("launcher");
      (name == "ssh" || name == "rsh") &&
      trim(find_variable(caller.environment, "RAMIFY_SSH").value_or("")).empty())
    set_variables(caller.environment, std::array{std::string("RAMIFY_SSH=ssh")});
  const Variables for_all = variables_for_all(line, caller);
  set_variables(*request.environment, for_all);
  for (const MpirunOption option : std::initializer_list<MpirunOption>{"genvnone", "genvlist"}) {
    if (all.has(option) && line.segments.size() > 1 && all.spelling(option).find("genv") == npos) {
      all.refuse(option,
                 fmt::format("the programs share what is passed on. Use -{}", option.name()));
    }
  }
  read_input(all, request);
  read_labels(all, request.style);
  if (all.has("merge-stderr-to-stdout")) request.style.errors_fd = STDOUT_FILENO;

  const proto::WrapperOptions service = read_files(all, request.style, caller);
  for (const auto& [own, command] : line.segments) {
    spec::ProgramRequest& program = request.programs.emplace_back(spec::ProgramRequest{
        .command = service.ByteSizeLong() > 0
                       ? agent::wrapper::wrapped_command(service, caller.executable, command)
                       : command,
        .directory = own.has("wdir") ? own.text("wdir") : all.text("gwdir")});
    if (!program.directory && line.has_file) program.directory = line.first.text("wdir");
    // Even one that equals the caller's must outrank each node's own.
    std::ranges::copy_if(for_all, std::back_inserter(program.variables), spec::is_gpu_list);
    if (own.has("path")) program.variables.push_back(prepend(caller, "PATH", *own.text("path")));
    add_settings(program.variables, own, "x");
    add_settings(program.variables, own, "env");
  }
  return request;
}

}  // namespace ramify::cmd::mpirun
