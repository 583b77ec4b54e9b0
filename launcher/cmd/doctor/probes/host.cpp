#include <fcntl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <set>

#include "base/environment.h"
#include "base/file.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "launcher/client/inventory_loader.h"
#include "launcher/cmd/doctor/host_facts.h"
#include "launcher/cmd/doctor/probes/probes.h"
#include "launcher/container/namespaces.h"
#include "launcher/spec/invocation_context.h"
#include "pmi/pmix/library.h"
#include "pmi/pmix/workarounds/relay.h"
#include "tree/net/secure_channel.h"

namespace ramify::cmd::doctor::probes {
namespace {

using std::filesystem::path;

template <class Value>
void print_fact(std::string_view name, const Value& value) {
  write_all(STDOUT_FILENO, fmt::format("{}={}\n", name, value));
}

std::set<std::string> names_in(const path& directory, std::string_view prefix = "") {
  std::set<std::string> names;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(directory, absent)) {
    if (std::string name = entry.path().filename(); name.starts_with(prefix))
      names.insert(std::move(name));
  }
  return names;
}

// Returns what follows `key` on the first line that begins with it.
std::string setting_in(const path& file, std::string_view key) {
  const std::string text = read_file(file).value_or("");
  for (const std::string_view line : words(text, "\n")) {
    if (line.starts_with(key)) return join(words(line.substr(key.size()), " \t:=\""), " ");
  }
  return "unknown";
}

// Returns the file's real path and a digest of its bytes.
std::string identity_of(const path& file) {
  const Fd opened(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  std::error_code absent;
  std::string place = std::filesystem::canonical(file, absent);
  if (!opened) return place;
  std::uint64_t sum = 0;
  for (ReadResult block; !block.ended; block = read_some(opened.get()))
    sum = sum * 31 + tree::net::digest(block.data);
  return fmt::format("{} ({:08x})", place, static_cast<std::uint32_t>(sum));
}

void print_hardware(const sched::Node& node) {
  print_fact(fact::cpus, node.cpus());
  print_fact(fact::threads, node.threads);
  print_fact(fact::sockets, node.sockets);
  print_fact(fact::gpus, node.total.gpus);
  print_fact(fact::memory, node.total.memory);
  print_fact(fact::features, join(node.features, ","));
  print_fact("NUMA nodes", names_in("/sys/devices/system/node", "node").size());
  print_fact("processor", setting_in("/proc/cpuinfo", "model name"));
  std::set<std::string> devices = names_in("/sys/class/infiniband");
  devices.merge(names_in("/sys/class/cxi"));
  print_fact(fact::fabrics, devices.empty() ? fact::none : join(devices, ","));
}

void print_system() {
  utsname system{};
  uname(&system);
  print_fact("kernel", std::string(system.release));
  print_fact("system", setting_in("/etc/os-release", "PRETTY_NAME"));
  // Above 0, it may keep ranks from copying straight from each other's memory.
  print_fact("ptrace scope", setting_in("/proc/sys/kernel/yama/ptrace_scope", ""));
}

void print_libpmix() {
  if (!load_chosen_libpmix()) {
    print_fact("libpmix", fact::missing);
    return;
  }
  print_fact("libpmix", pmi::pmix::libpmix().release.to_string());
  if (const Status known = pmi::pmix::workarounds::check_relay_knows(pmi::pmix::libpmix().release);
      !known)
    print_fact(fact::workaround_off, known.error().message);
}

// The probe is a rank, so it has the caller's limits, lowered to the host's hard limits.
void print_limits() {
  const auto text_of = [](rlim_t limit) {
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
    print_fact(name, text_of(limit.rlim_cur));
    print_fact(std::string(fact::hard) + name, text_of(limit.rlim_max));
  }
}

std::string_view condition_of(const char* directory) {
  std::error_code absent;
  const auto room = std::filesystem::space(directory, absent);
  if (absent) return fact::missing;
  if (access(directory, W_OK | X_OK) != 0) return "not writable";
  return room.available < room.capacity / 10 ? "over 90% full" : "usable";
}

void print_directories() {
  std::error_code absent;
  const std::uint64_t size = std::filesystem::space("/dev/shm", absent).capacity;
  print_fact(fact::shm_size, absent ? 0 : size);
  print_fact("/dev/shm", condition_of("/dev/shm"));
  print_fact("temporary folder", condition_of(getenv_or("TMPDIR", "/tmp").c_str()));
}

// Reads the file that the loader's LD_DEBUG has left for each process.
void print_libraries(const path& directory, std::string_view prefix) {
  constexpr std::string_view sign = "calling init: /";
  std::set<path> libraries;
  for (const std::string& name : names_in(directory, prefix)) {
    const std::string trace = read_file(directory / name).value_or("");
    for (const std::string_view line : words(trace, "\n")) {
      if (const std::size_t at = line.find(sign); at != npos)
        libraries.emplace(line.substr(at + sign.size() - 1));
    }
  }
  for (const path& library : libraries)
    print_fact(fact::library + library.filename().string(), identity_of(library));
}

}  // namespace

Status probe_host(Words program) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  print_fact(fact::clock, std::chrono::floor<Duration>(now).count());
  print_system();
  print_libpmix();
  print_limits();
  print_directories();
  const Status containers = container::check_containers_work(
      current_environment(), path(getenv_or("RAMIFY_HOSTFILE")).replace_filename("empty-image"));
  print_fact(fact::no_containers, containers ? "" : containers.error().message);
  if (!program.empty()) {
    const auto file = find_in_path(program.front(), getenv_or("PATH"));
    print_fact(fact::program, file ? identity_of(*file) : fact::missing);
  }
  return client::detect_this_node("").map(print_hardware);
}

// Unlike ldd, a real run sees through wrapper scripts, and sees the plug-ins that MPI opens.
Status probe_libraries(Words command) {
  constexpr std::string_view prefix = "loader-trace";
  auto caller = spec::InvocationContext::capture();
  if (!caller) return fail(caller.error());
  if (command.empty()) return fail("no program was named");
  // This is the step's temporary directory, which the agent removes.
  const path directory =
      path(find_variable(caller->environment, "RAMIFY_HOSTFILE").value_or("")).parent_path();
  set_variables(
      caller->environment,
      std::array{std::string("LD_DEBUG=libs"), "LD_DEBUG_OUTPUT=" + (directory / prefix).string()});
  const Fd null = open_null();
  const auto pid = os::spawn({.command = command,
                              .search_path = search_path_of(caller->environment),
                              .environment = to_envp(caller->environment).data(),
                              .standard_streams = {STDIN_FILENO, null.get(), null.get()},
                              .extra = os::extra_descriptor,
                              .attributes = caller->attributes,
                              .isolation = os::SpawnRequest::Isolation::none,
                              .parent_death_signal = SIGKILL});
  if (!pid) return fail("cannot start the program: {}", errno_text(pid.error().error));
  int wait_status = 0;
  waitpid(*pid, &wait_status, 0);
  print_libraries(directory, prefix);
  return wait_status == 0 ? Status()
                          : fail("the program {}", os::describe_wait_status(wait_status));
}

}  // namespace ramify::cmd::doctor::probes
