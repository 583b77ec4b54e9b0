#include "launcher/cache/libraries.h"

#include <fcntl.h>
#include <link.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstring>

#include "base/environment.h"
#include "base/file.h"
#include "base/os/spawn.h"
#include "base/text.h"

namespace ramify::cache {
namespace {

using proto::Copy;

constexpr std::array parts_of_glibc{"libc",  "libm",      "libmvec", "libdl",  "libpthread",
                                    "librt", "libresolv", "libutil", "libanl", "libBrokenLocale"};

// A library that loads plug-ins, their folder beside its real file, and the variable that moves
// that.
struct PluginFolder {
  std::string_view library;
  const char* folder;
  const char* variable;
};
constexpr std::array plugin_folders{
    PluginFolder{"libopen-pal", "openmpi", "OMPI_MCA_mca_base_component_path"},
    PluginFolder{"libopen-pal", "openmpi3", "OMPI_MCA_mca_base_component_path"},
    PluginFolder{"libopen-pal", "openmpi/lib/openmpi3", "OMPI_MCA_mca_base_component_path"},
    PluginFolder{"libpmix", "pmix", "PMIX_MCA_mca_base_component_path"},
    PluginFolder{"libucs", "ucx", "UCX_MODULE_DIR"},
    PluginFolder{"libfabric", "libfabric", "FI_PROVIDER_PATH"}};

std::string_view stem_of(std::string_view library) {
  return library.substr(0, library.find(".so"));
}

// Unset for a script, a static program, or one of another word size. So it is for any loader but
// glibc's, which would run the program when asked for its libraries.
std::optional<std::string> loader_of(const Path& program) {
  const Fd file(open(program.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  ElfW(Ehdr) header{};
  ElfW(Phdr) segment{};
  if (pread(file.get(), &header, sizeof header, 0) != sizeof header ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof segment)
    return std::nullopt;
  for (std::size_t i = 0; i < header.e_phnum; ++i) {
    const auto offset = static_cast<off_t>(header.e_phoff + i * sizeof segment);
    std::array<char, PATH_MAX> path{};
    if (pread(file.get(), &segment, sizeof segment, offset) == sizeof segment &&
        segment.p_type == PT_INTERP &&
        pread(file.get(), path.data(), path.size() - 1, static_cast<off_t>(segment.p_offset)) > 0)
      return Path(path.data()).filename().native().starts_with("ld-linux") ||
                     Path(path.data()).filename().native().starts_with("ld64.so")
                 ? std::optional<std::string>(path.data())
                 : std::nullopt;
  }
  return std::nullopt;
}

// The loader lists what it would load, each as "NAME => PATH (ADDRESS)", and runs nothing.
std::vector<Copy> ask_loader(const std::string& loader, const Path& program,
                             std::vector<std::string> environment) {
  const Fd null = open_null();
  const Fd output = make_memory_file();
  const std::array<std::string, 2> command{loader, program};
  environment.emplace_back("LD_TRACE_LOADED_OBJECTS=1");
  const auto pid = os::spawn({.command = command,
                              .environment = to_envp(environment).data(),
                              .standard_streams = {null.get(), output.get(), null.get()},
                              .attributes = {},
                              .isolation = os::SpawnRequest::Isolation::none,
                              .parent_death_signal = SIGKILL});
  if (pid) waitpid(*pid, nullptr, 0);
  constexpr std::string_view arrow = " => ";
  const std::string own_folder = program.parent_path() / "";
  std::vector<Copy> libraries;
  for (const std::string text = read_memory_file(output);
       std::string_view line : words(text, "\n")) {
    line = trim(line.substr(0, line.rfind(" (0x")));
    const std::size_t split = line.find(arrow);
    if (split == npos || line.ends_with("not found")) continue;
    const std::string_view name = line.substr(0, split);
    if (name.find('/') != npos || std::ranges::count(parts_of_glibc, stem_of(name)) > 0) continue;
    Copy& library = libraries.emplace_back();
    library.set_use(Copy::LIBRARY);
    library.set_name(std::string(name));
    library.set_source(absolute(Path(line.substr(split + arrow.size()))));
    library.set_is_always_needed(library.source().starts_with(own_folder));
  }
  return libraries;
}

// Returns the files of the folders that it has added.
std::vector<std::string> add_plugin_folders(const std::vector<Copy>& libraries,
                                            std::vector<Copy>& folders) {
  std::vector<std::string> plugins;
  for (const Copy& library : libraries) {
    for (const auto& [owner, name, variable] : plugin_folders) {
      std::error_code error;
      if (stem_of(library.name()) != owner ||
          std::ranges::count(folders, variable, &Copy::name) > 0)
        continue;
      const Path folder = canonical(Path(library.source()), error).parent_path() / name;
      const std::size_t before = plugins.size();
      for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
           entry.increment(error)) {
        if (entry->path().filename().native().find(".so") != npos) plugins.push_back(entry->path());
      }
      if (plugins.size() == before) continue;
      Copy& copy = folders.emplace_back();
      copy.set_use(Copy::PLUGINS);
      copy.set_source(folder);
      copy.set_name(variable);
    }
  }
  return plugins;
}

}  // namespace

// Plug-ins need further libraries, which may have plug-ins of their own. So the loader is asked
// again with all of them preloaded. It then goes on past one whose libraries are not installed.
std::vector<Copy> libraries_of(const Path& program, std::span<const std::string> environment) {
  const auto loader = loader_of(program);
  if (!loader) return {};
  std::vector<std::string> variables(environment.begin(), environment.end());
  std::vector<std::string> preloaded{
      std::string(find_variable(environment, "LD_PRELOAD").value_or(""))};
  std::vector<Copy> folders;
  for (;;) {
    std::vector<Copy> libraries = ask_loader(*loader, program, variables);
    const std::vector<std::string> plugins = add_plugin_folders(libraries, folders);
    if (plugins.empty()) {
      libraries.insert(libraries.end(), folders.begin(), folders.end());
      return libraries;
    }
    preloaded.insert(preloaded.end(), plugins.begin(), plugins.end());
    set_variables(variables, std::vector{"LD_PRELOAD=" + join(preloaded, ":")});
  }
}

}  // namespace ramify::cache
