#include "launcher/cmd/mpirun/variables.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>

#include "base/environment.h"
#include "launcher/spec/plan.h"

namespace ramify::cmd::mpirun {
namespace {

// An option that only sets a variable of some MPI library.
struct LibraryOption {
  MpirunOption option;
  std::string_view variable;
  std::string_view value;  // If empty, the option's own.
};

constexpr auto library_options = std::to_array<LibraryOption>({
    {"am", "OMPI_MCA_mca_base_param_file_prefix"},
    {"memory-alloc-kinds", "OMPI_MCA_mpi_memory_alloc_kinds"},
    {"initial-errhandler", "OMPI_MCA_mpi_initial_errhandler"},
    {"PSM2", "FI_PROVIDER", "psm2"},
    {"iface", "FI_TCP_IFACE"},
    {"iface", "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE"},
});

// Intel's options that preload a library, unless they name another.
struct Preload {
  MpirunOption option;
  const char* library;
};
constexpr auto preloading_options = std::to_array<Preload>(
    {{"ilp64", "libmpi_ilp64.so"}, {"check-mpi", "libVTmc.so"}, {"trace", "libVT.so"}});

// Adds NAME=VALUE entries to a list, on top of the variables that its ranks have already.
class VariableList {
 public:
  VariableList(Strings& entries, Words below) : entries_(entries), below_(below) {}

  void set(std::string_view name, std::string_view value) {
    entries_.push_back(fmt::format("{}={}", name, value));
  }
  void prepend(std::string_view name, std::string_view value, std::string_view separator = ":") {
    const std::string old = value_of(name);
    set(name, fmt::format("{}{}{}", value, old.empty() ? "" : separator, old));
  }
  void append(std::string_view name, std::string_view value, std::string_view separator) {
    const std::string old = value_of(name);
    set(name, fmt::format("{}{}{}", old, old.empty() ? "" : separator, value));
  }
  // Takes "NAME VALUE" or "NAME=VALUE". A bare name only asks that the variable be passed on.
  void set_from(const MpirunOptions& options, MpirunOption option, std::string_view prefix = "") {
    for (const auto& each : options.all(option)) {
      if (const std::string entry = join(each.values, "="); entry.find('=') != npos)
        entries_.push_back(fmt::format("{}{}", prefix, entry));
    }
  }

 private:
  std::string value_of(std::string_view name) const {
    const auto own = find_variable(std::views::reverse(entries_), name);
    return std::string(own ? *own : find_variable(below_, name).value_or(""));
  }

  Strings& entries_;
  Words below_;
};

// Reads --prepend-env and --append-env, whose names are written "PATH[:]".
void add_extensions(const MpirunOptions& options, VariableList& list) {
  for (const auto option : std::to_array<MpirunOption>({"prepend-env", "append-env"})) {
    for (const auto& each : options.all(option)) {
      const std::string entry = join(each.values, "=");
      std::string_view name = variable_name(entry);
      const std::string value = entry.substr(name.size() + 1);
      std::string_view separator = ":";
      if (const std::size_t open = name.find('['); open != npos && name.ends_with(']')) {
        separator = name.substr(open + 1, name.size() - open - 2);
        name = name.substr(0, open);
      }
      option == MpirunOption("prepend-env") ? list.prepend(name, value, separator)
                                            : list.append(name, value, separator);
    }
  }
}

// Open MPI's options hold for all programs if they precede the first, and otherwise for their own.
void add_open_mpi_variables(const MpirunOptions& options, VariableList& list) {
  list.set_from(options, "set-env");
  add_extensions(options, list);
  if (const auto prefix = options.text("app-pmix-prefix")) {
    list.set("PMIX_PREFIX", *prefix);
    list.prepend("LD_LIBRARY_PATH", *prefix + "/lib");
  }
  if (const auto prefix = options.text("prefix")) {
    list.prepend("PATH", *prefix + "/bin");
    list.prepend("LD_LIBRARY_PATH", *prefix + "/lib");
  }
}

void add_shared_variables(const MpirunLine& line, VariableList& list) {
  const MpirunOptions& all = line.all;
  for (const auto& [option, variable, value] : library_options) {
    if (const auto given = all.text(option)) list.set(variable, value.empty() ? *given : value);
  }
  Strings reports;
  if (all.has("display-comm")) reports.emplace_back("mpi_init");
  if (all.has("display-comm-finalize")) reports.emplace_back("mpi_finalize");
  if (!reports.empty()) list.set("OMPI_MCA_ompi_display_comm", join(reports, ","));

  list.set_from(all, "mca", "OMPI_MCA_");
  list.set_from(all, "pmixmca", "PMIX_MCA_");
  list.set_from(all, "genv");
  add_open_mpi_variables(line.first, list);
  if (all.has("gpath")) list.prepend("PATH", *all.text("gpath"));
  if (line.is_first_shared && line.first.has("path"))
    list.prepend("PATH", *line.first.text("path"));
  for (const auto& [option, library] : preloading_options) {
    if (const auto given = all.text(option))
      list.prepend("LD_PRELOAD", given->empty() ? library : *given);
  }
}

// Whether any occurrence of the option lists the name. A '*' at the end stands for any letters.
bool lists_name(const MpirunOptions& options, MpirunOption option, std::string_view name) {
  const auto matches = [name](std::string_view item) {
    return item.ends_with('*') ? name.starts_with(item.substr(0, item.size() - 1)) : item == name;
  };
  return std::ranges::any_of(options.all(option), [&](const auto& each) {
    return std::ranges::any_of(words(each.values.front(), ","), matches);
  });
}

// PATH is left out only by name, since the program is looked for there.
bool is_passed_on_unnamed(const MpirunOptions& all, const MpirunOptions& own,
                          std::string_view name) {
  if (lists_name(all, "genvexcl", name)) return false;
  if (name == "PATH") return true;
  if (own.has("envnone") || own.has("envlist")) return false;
  return (!all.has("genvnone") && !all.has("genvlist")) || lists_name(all, "genvlist", name);
}

// Whether a program gets one of the caller's variables. Its own choice overrides the step's.
bool is_passed_on(const MpirunLine& line, const MpirunOptions& own, std::string_view name) {
  const MpirunOptions& all = line.all;
  if (lists_name(own, "unset-env", name) || lists_name(line.first, "unset-env", name) ||
      lists_name(own, "envexcl", name))
    return false;
  return own.has("envall") || lists_name(own, "envlist", name) ||
         is_passed_on_unnamed(all, own, name) || lists_name(all, "set-env", name);
}

bool is_named(const MpirunLine& line, std::string_view name) {
  return lists_name(line.all, "set-env", name) || lists_name(line.all, "genvlist", name) ||
         lists_name(line.all, "envlist", name);
}

// The programs share every variable that any of them gets. Those that do not get it name it.
void pass_on_environment(const MpirunLine& line, Words environment, spec::Tasks& tasks) {
  Strings& shared = tasks.environment.emplace();
  for (const std::string& entry : environment) {
    const std::string name(variable_name(entry));
    const auto gets_it = [&](const Segment& each) {
      return is_passed_on(line, each.options, name);
    };
    if (std::ranges::none_of(line.segments, gets_it)) continue;
    shared.push_back(entry);
    if (tasks.options.has_container() && is_named(line, name))
      tasks.options.mutable_container()->add_kept_variables(name);
    if (find_variable(tasks.variables, name)) continue;
    for (std::size_t i = 0; i < line.segments.size(); ++i) {
      if (!gets_it(line.segments[i])) tasks.programs[i].options.add_withheld_variables(name);
    }
  }
}

}  // namespace

void read_variables(MpirunLine& line, const InvocationContext& caller, spec::Tasks& tasks) {
  VariableList shared(tasks.variables, caller.environment);
  add_shared_variables(line, shared);
  pass_on_environment(line, caller.environment, tasks);

  const Strings below = spec::environment_of({.tasks = tasks}, {}, caller);
  for (std::size_t i = 0; i < line.segments.size(); ++i) {
    const MpirunOptions& options = line.segments[i].options;
    VariableList own(tasks.programs[i].variables, below);
    // Those of `line.first` are among the shared variables already.
    if (i > 0 || line.is_first_shared) add_open_mpi_variables(options, own);
    own.set_from(options, "env");
    if (options.has("path")) own.prepend("PATH", *options.text("path"));
  }

  using proto::RankVariable;
  spec::add_rank_variables(tasks.options, {{"OMPI_COMM_WORLD_RANK", RankVariable::RANK},
                                           {"OMPI_COMM_WORLD_SIZE", RankVariable::SIZE},
                                           {"OMPI_COMM_WORLD_LOCAL_RANK", RankVariable::LOCAL_RANK},
                                           {"OMPI_COMM_WORLD_NODE_RANK", RankVariable::LOCAL_RANK},
                                           {"OMPI_COMM_WORLD_LOCAL_SIZE", RankVariable::LOCAL_SIZE},
                                           {"OMPI_WORLD_SIZE", RankVariable::SIZE},
                                           {"OMPI_WORLD_LOCAL_SIZE", RankVariable::LOCAL_SIZE},
                                           {"OMPI_NUM_APP_CTX", RankVariable::PROGRAM_COUNT},
                                           {"OMPI_APP_CTX_NUM_PROCS", RankVariable::PROGRAM_SIZES},
                                           {"OMPI_FIRST_RANKS", RankVariable::FIRST_RANKS},
                                           {"OMPI_COMMAND", RankVariable::PROGRAM_NAME},
                                           {"OMPI_ARGV", RankVariable::ARGUMENTS},
                                           {"OMPI_FILE_LOCATION", RankVariable::STEP_DIRECTORY},
                                           {"MPI_LOCALRANKID", RankVariable::LOCAL_RANK},
                                           {"MPI_LOCALNRANKS", RankVariable::LOCAL_SIZE}});
}

void unbuffer_fortran(const InvocationContext& caller, spec::Tasks& tasks) {
  constexpr std::string_view name = "GFORTRAN_UNBUFFERED_PRECONNECTED";
  if (!find_variable(caller.environment, name) && !find_variable(tasks.variables, name))
    tasks.variables.push_back(fmt::format("{}=y", name));
}

}  // namespace ramify::cmd::mpirun
