#include "launcher/cmd/mpirun/setting_sources.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <system_error>
#include <utility>

#include "base/environment.h"
#include "base/file.h"
#include "base/size.h"
#include "launcher/cmd/mpirun/dialect.h"
#include "launcher/cmd/mpirun/parameters.h"

namespace ramify::cmd::mpirun {
namespace {

using Sources = std::vector<SettingSource>;
using SourceKind = SettingSource::Kind;
using spec::value_in;

constexpr std::size_t max_settings_bytes = 64 * mebibyte;

bool is_present(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// Returns "", which names no file, if the directory is not known.
std::string path_in(const std::string& directory, std::string_view name) {
  return directory.empty() ? "" : fmt::format("{}/{}", directory, name);
}

// The launchers that the caller would have without Ramify.
struct Installations {
  std::string open_mpi;  // Its prefix.
  std::string hydra;
  std::optional<Dialect> first_on_path;  // Unset if they share a directory, as Debian's do.
};

Installations find_installations(Words environment) {
  Installations found;
  const auto prefix_if_present = [](const std::string& program) -> std::string {
    std::error_code error;
    return is_present(program)
               ? std::filesystem::canonical(program, error).parent_path().parent_path().native()
               : "";
  };
  for (const std::string_view bin : words(find_variable(environment, "PATH").value_or(""), ":")) {
    const bool is_first = found.open_mpi.empty() && found.hydra.empty();
    if (found.open_mpi.empty())
      found.open_mpi = prefix_if_present(fmt::format("{}/ompi_info", bin));
    if (found.hydra.empty())
      found.hydra = prefix_if_present(fmt::format("{}/hydra_pmi_proxy", bin));
    if (is_first && found.open_mpi.empty() != found.hydra.empty())
      found.first_on_path = found.hydra.empty() ? Dialect::open_mpi : Dialect::hydra;
  }
  return found;
}

// Debian and Red Hat keep Open MPI's configuration outside its prefix.
std::string sysconf_directory(const std::string& prefix, Words environment) {
  if (std::string named = value_in(environment, "OPAL_SYSCONFDIR"); !named.empty()) return named;
  if (prefix == "/usr") return "/etc/openmpi";
  utsname system{};
  if (prefix.starts_with("/usr/lib") && !is_present(prefix + "/etc") && uname(&system) == 0)
    return fmt::format("/etc/openmpi-{}", system.machine);
  return path_in(prefix, "etc");
}

void append(Sources& sources, Sources more) {
  for (SettingSource& source : more) sources.push_back(std::move(source));
}

// Reads a file that need not exist. Like the other launchers, it passes over one that is forbidden.
template <class Parse>
Sources read_if_present(const std::string& path, const Parse& parse,
                        SourceKind kind = SourceKind::ordinary) {
  if (!is_present(path)) return {};
  const auto lines = read_lines(path, max_settings_bytes);
  SettingSource source = lines ? parse(path, *lines) : SettingSource();
  source.kind = kind;
  if (!lines && access(path.c_str(), R_OK) != 0) {
    source.options.warn(lines.error().message);
  } else if (!lines) {
    source.options.fail(lines.error().message);
  }
  return {std::move(source)};
}

SettingSource mca_variables(Words environment, std::string_view prefix, SourceKind kind) {
  SettingSource source{kind};
  for (const std::string& entry : environment) {
    const std::string_view name = variable_name(entry);
    if (name.starts_with(prefix) && name.size() < entry.size()) {
      source.assignments.push_back({std::string(name.substr(prefix.size())),
                                    entry.substr(name.size() + 1), printable(name)});
    }
  }
  return source;
}

// The order of the environment means nothing, so among synonyms the table's order decides.
SettingSource hydra_variables(Words environment, SourceKind kind) {
  SettingSource source{kind};
  for (const std::string& entry : environment) {
    const std::string name(variable_name(entry));
    const bool is_hydras =
        name.starts_with("HYDRA_") || name.starts_with("I_MPI_") || name.starts_with("MPIEXEC_");
    if (is_hydras && name.size() + 1 < entry.size() && find_parameter(name))
      source.assignments.push_back({name, entry.substr(name.size() + 1), printable(name)});
  }
  std::ranges::sort(source.assignments, std::ranges::greater(), [](const Assignment& each) {
    return find_parameter(each.name)->names.find(each.name);
  });
  return source;
}

// Open MPI's sources. Those that come first may name the files of the later ones.
class OpenMpiSources {
 public:
  OpenMpiSources(MpirunOptions& typed, Words environment, const std::string& installed)
      : typed_(typed),
        environment_(environment),
        prefix_(typed.text_or(
            "prefix", std::string(find_variable(environment, "OPAL_PREFIX").value_or(installed)))),
        sysconf_(sysconf_directory(prefix_, environment)),
        home_(value_in(environment, "HOME")),
        given_{{.assignments = assignments_in(typed)},
               mca_variables(environment, "PRTE_MCA_", SourceKind::ordinary),
               mca_variables(environment, "OMPI_MCA_", SourceKind::ordinary)} {}

  Sources read() {
    Sources all = read_files({"mca_base_override_param_file", "prte_override_param_file"},
                             {path_in(sysconf_, "openmpi-mca-params-override.conf"),
                              path_in(sysconf_, "prte-mca-params-override.conf")},
                             SourceKind::overriding);
    const Sources prte_files = read_files(
        {"prte_param_files"},
        {path_in(home_, ".prte/mca-params.conf"), path_in(sysconf_, "prte-mca-params.conf")});
    // Open MPI 5 turns to its own variables only for what PRRTE's files leave unset.
    const bool has_prrte = is_present(path_in(prefix_, "bin/prte_info"));
    append(all, {given_[0], given_[1]});
    if (has_prrte) append(all, prte_files);
    append(all, {given_[2]});
    // RAMIFY_SSH is a variable too, so it settles the remote shell before the files below can.
    if (!trim(value_in(environment_, "RAMIFY_SSH")).empty())
      all.push_back({.assignments = {{"plm_rsh_agent", "", "RAMIFY_SSH"}}});
    append(all, read_sets("tune", "mca_base_envar_file_prefix"));
    append(all, read_sets("am", "mca_base_param_file_prefix"));
    if (!has_prrte) append(all, prte_files);
    append(all, read_files({"mca_base_param_files", "mca_param_files"},
                           {path_in(home_, ".openmpi/mca-params.conf"),
                            path_in(sysconf_, "openmpi-mca-params.conf")}));
    append(all, default_hostfile(has_prrte ? "prte-default-hostfile" : "openmpi-default-hostfile"));
    return all;
  }

 private:
  Strings paths_in(std::string_view list) const {
    Strings paths;
    for (const std::string_view each : words(list, ",:"))
      paths.push_back(expand_home(trim(each), environment_));
    return paths;
  }

  // Reads the files that one of the parameters lists, or else the usual ones.
  Sources read_files(std::initializer_list<std::string_view> parameters, Strings paths,
                     SourceKind kind = SourceKind::ordinary) const {
    for (const std::string_view name : parameters) {
      if (const std::string list = value_of_parameter(given_, name); !list.empty())
        paths = paths_in(list);
    }
    Sources sources;
    for (const std::string& path : paths)
      append(sources, read_if_present(path, parse_parameter_file, kind));
    return sources;
  }

  // The files of --tune and --am may also be named sets that come with Open MPI.
  std::string find_set(const std::string& name) const {
    if (is_present(name)) return name;
    Strings directories = paths_in(value_of_parameter(given_, "mca_base_param_file_path_force"));
    for (std::string& each : paths_in(value_of_parameter(given_, "mca_base_param_file_path")))
      directories.push_back(std::move(each));
    directories.push_back(path_in(prefix_, "share/openmpi/amca-param-sets"));
    for (const std::string& directory : directories) {
      if (is_present(path_in(directory, name))) return path_in(directory, name);
    }
    return name;
  }

  Sources read_sets(MpirunOption option, std::string_view parameter) {
    const bool is_tuning = option == MpirunOption("tune") && typed_.has(option);
    Strings names =
        typed_.has(option) ? Strings() : paths_in(value_of_parameter(given_, parameter));
    for (const auto& each : typed_.all(option)) {
      const std::string& list = each.values.front();
      for (std::string& name : is_present(list) ? Strings{list} : paths_in(list))
        names.push_back(std::move(name));
    }
    Sources sources;
    for (const std::string& name : names) {
      const std::string path = find_set(name);
      // The library reads the other files itself, and may find them where the ranks run.
      append(sources,
             is_tuning ? read_tuning_file(path) : read_if_present(path, parse_parameter_file));
    }
    return sources;
  }

  Sources read_tuning_file(const std::string& path) {
    const auto lines = read_lines(path, max_settings_bytes);
    if (lines) {
      SettingSource source = parse_parameter_file(path, *lines);
      source.kind = SourceKind::tuning;
      return {std::move(source)};
    }
    // Intel MPI's -tune names a binary file, which is for its library.
    if (!typed_.spelling("tune").ends_with("--tune") && read_file(path, max_settings_bytes)) {
      typed_.inherit("genv", {"I_MPI_TUNING_BIN", path}, typed_.spelling("tune"));
    } else {
      typed_.refuse("tune", lines.error().message);
    }
    return {};
  }

  // As it is installed, the file holds only comments.
  Sources default_hostfile(std::string_view name) const {
    const std::string path = path_in(sysconf_, name);
    const auto names_host = [](const std::string& line) {
      return !trim(line).empty() && !trim(line).starts_with('#');
    };
    if (std::ranges::none_of(read_lines(path, max_settings_bytes).value_or(Strings()), names_host))
      return {};
    return {
        SettingSource{.assignments = {{"orte_default_hostfile", path, "the default hostfile"}}}};
  }

  MpirunOptions& typed_;
  Words environment_;
  std::string prefix_;
  std::string sysconf_;
  std::string home_;
  Sources given_;  // The line, PRRTE's variables and Open MPI's.
};

// A file that another user has left in a shared directory must not choose what runs.
bool is_owned_by_caller(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && status.st_uid == geteuid();
}

// Hydra reads the first file that it finds, and Intel MPI's launcher reads all of its own.
Sources read_hydra_files(const MpirunOptions& typed, Words environment) {
  if (typed.has("noconf")) return {};
  const std::string intel = value_in(environment, "I_MPI_ROOT");
  Sources sources;
  for (const std::string& path :
       {typed.has("configfile") ? "" : find_hydra_file(environment),
        std::string(is_owned_by_caller("mpiexec.conf") ? "mpiexec.conf" : ""),
        path_in(value_in(environment, "HOME"), ".mpiexec.conf"), path_in(intel, "etc/mpiexec.conf"),
        path_in(intel, "intel64/etc/mpiexec.conf")}) {
    std::error_code error;
    if (!std::filesystem::equivalent(path, typed.text_or("configfile"), error))
      append(sources, read_if_present(path, parse_option_file));
  }
  return sources;
}

}  // namespace

std::string find_hydra_file(Words environment) {
  for (const std::string& path :
       {value_in(environment, "HYDRA_CONFIG_FILE"),
        path_in(value_in(environment, "HOME"), ".mpiexec.hydra.conf"),
        path_in(find_installations(environment).hydra, "etc/mpiexec.hydra.conf")}) {
    if (is_present(path)) return path;
  }
  return "";
}

Sources read_setting_sources(MpirunLine& line, Words environment, Dialect by_name) {
  MpirunOptions& typed = line.all;
  const Installations installed = find_installations(environment);
  line.first_on_path = installed.first_on_path;
  bool is_open_mpis =
      line.certain_dialect == Dialect::open_mpi || has_spelling_of(typed, Dialect::open_mpi);
  bool is_hydras = line.certain_dialect == Dialect::hydra || has_spelling_of(typed, Dialect::hydra);
  const bool fits_both = !is_open_mpis && !is_hydras;
  if (fits_both) {
    is_open_mpis = installed.first_on_path.value_or(by_name) == Dialect::open_mpi;
    is_hydras = !is_open_mpis;
  }
  // Where either launcher could run the line, whoever exported a variable meant it for this one.
  const SourceKind others = fits_both ? SourceKind::ordinary : SourceKind::foreign;

  Sources sources;
  if (is_open_mpis) sources = OpenMpiSources(typed, environment, installed.open_mpi).read();
  if (is_hydras) append(sources, read_hydra_files(typed, environment));
  sources.push_back(hydra_variables(environment, is_hydras ? SourceKind::ordinary : others));
  if (is_open_mpis) return sources;
  if (fits_both && !installed.first_on_path) {
    // Open MPI has an mpiexec too, and nothing shows that the caller does not mean that one.
    append(sources, OpenMpiSources(typed, environment, installed.open_mpi).read());
  } else {
    append(sources, {mca_variables(environment, "PRTE_MCA_", others),
                     mca_variables(environment, "OMPI_MCA_", others)});
  }
  return sources;
}

}  // namespace ramify::cmd::mpirun
