#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "launcher/cluster/survey.h"
#include "launcher/doctor/probes/probes.h"
#include "launcher/doctor/survey.h"
#include "launcher/process/caller.h"
#include "launcher/process/spawn.h"
#include "launcher/step/variables.h"
#include "pmi/pmix_library.h"
#include "pmi/pmix_relay.h"
#include "tree/cipher.h"

namespace ramify::doctor {
namespace {

using std::filesystem::path;

template <class Value>
void state(std::string_view name, const Value& value) {
  write_all(STDOUT_FILENO, fmt::format("{}={}\n", name, value));
}

std::set<std::string> names_in(const path& folder, std::string_view opening = "") {
  std::set<std::string> names;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
    if (std::string name = entry.path().filename(); name.starts_with(opening))
      names.insert(std::move(name));
  }
  return names;
}

// What follows `key` on the first line that has it.
std::string setting_in(const path& file, std::string_view key) {
  const std::string text = read_file(file).value_or("");
  for (const std::string_view line : words(text, "\n")) {
    if (!line.starts_with(key)) continue;
    return fmt::to_string(fmt::join(words(line.substr(key.size()), " \t:=\""), " "));
  }
  return "unknown";
}

// Where the file really is, and a digest of its bytes.
std::string identity_of(const path& file) {
  const Fd opened(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  std::error_code absent;
  std::string place = std::filesystem::canonical(file, absent);
  if (!opened) return place;
  std::uint64_t sum = 0;
  for (ReadResult block; !block.ended; block = read_some(opened.get()))
    sum = sum * 31 + tree::digest(block.data);
  return fmt::format("{} ({:08x})", place, static_cast<std::uint32_t>(sum));
}

void state_hardware(const sched::Node& node) {
  state(fact::cpus, node.cpus());
  state(fact::threads, node.threads);
  state(fact::sockets, node.sockets);
  state(fact::gpus, node.size.gpus);
  state(fact::memory, node.size.memory);
  state(fact::features, fmt::to_string(fmt::join(node.features, ",")));
  state("NUMA nodes", names_in("/sys/devices/system/node", "node").size());
  state("processor", setting_in("/proc/cpuinfo", "model name"));
  std::set<std::string> devices = names_in("/sys/class/infiniband");
  devices.merge(names_in("/sys/class/cxi"));
  state(fact::fabrics, devices.empty() ? fact::none : fmt::to_string(fmt::join(devices, ",")));
}

void state_system() {
  utsname system{};
  uname(&system);
  state("kernel", std::string(system.release));
  state("system", setting_in("/etc/os-release", "PRETTY_NAME"));
  // Above 0, it may keep ranks from copying straight from each other's memory.
  state("ptrace scope", setting_in("/proc/sys/kernel/yama/ptrace_scope", ""));
}

void state_libpmix() {
  if (!load_chosen_libpmix()) {
    state("libpmix", fact::missing);
    return;
  }
  state("libpmix", pmi::libpmix().release.to_string());
  if (const Status known = pmi::check_relay_knows(pmi::libpmix().release); !known)
    state(fact::workaround_off, known.error().message);
}

// As ranks get them: the caller's, cut to the host's hard limits.
void state_limits() {
  const auto spell = [](rlim_t limit) {
    return limit == RLIM_INFINITY ? "unlimited" : std::to_string(limit);
  };
  for (const auto& [resource, name] : {std::pair{RLIMIT_MEMLOCK, fact::locked_memory},
                                       {RLIMIT_STACK, fact::stack},
                                       {RLIMIT_AS, fact::address_space},
                                       {RLIMIT_NPROC, fact::processes},
                                       {RLIMIT_NOFILE, "limit on open files"},
                                       {RLIMIT_FSIZE, "limit on a file's bytes"},
                                       {RLIMIT_CPU, "limit on CPU seconds"}}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    state(name, spell(limit.rlim_cur));
    state(std::string(fact::hard) + name, spell(limit.rlim_max));
  }
}

std::string_view condition_of(const char* folder) {
  std::error_code absent;
  const auto room = std::filesystem::space(folder, absent);
  if (absent) return fact::missing;
  if (access(folder, W_OK | X_OK) != 0) return "not writable";
  return room.available < room.capacity / 10 ? "over 90% full" : "usable";
}

void state_folders() {
  std::error_code absent;
  const std::uint64_t size = std::filesystem::space("/dev/shm", absent).capacity;
  state(fact::shm_size, absent ? 0 : size);
  state("/dev/shm", condition_of("/dev/shm"));
  const char* temporary = std::getenv("TMPDIR");
  state("temporary folder", condition_of(temporary && *temporary ? temporary : "/tmp"));
}

std::string identity_of_program(const std::string& name) {
  const char* search_path = std::getenv("PATH");
  const bool is_searched_for = search_path && name.find('/') == npos;
  for (const std::string_view folder : split(is_searched_for ? search_path : "", ':')) {
    if (const path file = path(folder) / name; access(file.c_str(), X_OK) == 0)
      return identity_of(file);
  }
  return fact::missing;
}

// The loader has left a file for each process.
void state_libraries(const path& folder, std::string_view prefix) {
  constexpr std::string_view sign = "calling init: /";
  std::set<path> libraries;
  for (const std::string& name : names_in(folder, prefix)) {
    const std::string trace = read_file(folder / name).value_or("");
    for (const std::string_view line : words(trace, "\n")) {
      if (const std::size_t at = line.find(sign); at != npos)
        libraries.emplace(line.substr(at + sign.size() - 1));
    }
  }
  for (const path& library : libraries)
    state(fact::library + library.filename().string(), identity_of(library));
}

}  // namespace

Status probe_host(Operands program) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  state(fact::clock, std::chrono::floor<Duration>(now).count());
  state_system();
  state_libpmix();
  state_limits();
  state_folders();
  if (!program.empty()) state(fact::program, identity_of_program(program.front()));
  return cluster::survey_this_host("").map(state_hardware);
}

// Unlike ldd, a real run sees through wrapper scripts, and sees the plug-ins that MPI opens.
Status probe_libraries(Operands command) {
  constexpr std::string_view prefix = "loader-trace";
  auto caller = Caller::capture();
  if (!caller) return fail(caller.error());
  if (command.empty()) return fail("no program was named");
  // The step's own folder, which goes with it.
  const path folder =
      path(find_variable(caller->environment, "RAMIFY_HOSTFILE").value_or("")).parent_path();
  set_variables(caller->environment, std::array{std::string("LD_DEBUG=libs"),
                                                "LD_DEBUG_OUTPUT=" + (folder / prefix).string()});
  const Fd null = open_null();
  const auto pid = spawn({.command = command,
                          .search_path = search_path_of(caller->environment),
                          .environment = pointers_to(caller->environment).data(),
                          .standard_streams = {STDIN_FILENO, null.get(), null.get()},
                          .extra = extra_descriptor,
                          .heritage = caller->heritage,
                          .apart = SpawnRequest::Apart::none,
                          .signal_on_our_death = SIGKILL});
  if (!pid) return fail("cannot start the program: {}", errno_text(pid.error().error));
  int wait_status = 0;
  waitpid(*pid, &wait_status, 0);
  state_libraries(folder, prefix);
  return wait_status == 0 ? Status() : fail("the program {}", describe_wait_status(wait_status));
}

}  // namespace ramify::doctor
