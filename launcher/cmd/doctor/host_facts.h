#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/cmd/doctor/test_run.h"
#include "sched/inventory.h"

// Facts about each host's hardware, limits and libraries, and how they differ between hosts.
namespace ramify::cmd::doctor {

// The names of the facts that the doctor interprets. It only compares others. Sizes are in bytes.
namespace fact {
inline constexpr const char* cpus = "CPUs";
inline constexpr const char* threads = "threads in a core";
inline constexpr const char* sockets = "sockets";
inline constexpr const char* gpus = "GPUs";
inline constexpr const char* memory = "memory";
inline constexpr const char* features = "features";
inline constexpr const char* fabrics = "fabric devices";
inline constexpr const char* shm_size = "size of /dev/shm";
inline constexpr const char* locked_memory = "limit on locked memory";
inline constexpr const char* stack = "limit on the stack";
inline constexpr const char* address_space = "limit on address space";
inline constexpr const char* processes = "limit on processes";
inline constexpr const char* program = "program";
inline constexpr const char* no_containers = "no containers";  // Why not, or empty.
inline constexpr const char* workaround_off = "workaround for libpmix";
inline constexpr const char* hard = "hard ";        // Before a limit's name.
inline constexpr const char* clock = "clock";       // Milliseconds since 1970.
inline constexpr const char* library = "library ";  // Before its name.
inline constexpr const char* none = "none";
inline constexpr const char* missing = "missing";
}  // namespace fact

struct HostFacts {
  std::string host;
  std::map<std::string, std::string> facts;
  Duration clock_ahead{};  // The clock is ahead by at least this. Negative if it is behind.
  std::optional<sched::Node> configured;
  bool has_all_libraries = false;  // The program ran to its end.

  // Reads the NAME=VALUE lines that the probe printed.
  static HostFacts read(std::string host, const TestResult& result);
  void add_libraries(const TestResult& result);

  std::string text(const std::string& name) const;
  std::uint64_t amount(const std::string& name) const;
};

struct Difference {
  struct Group {
    std::string value;
    std::vector<std::string> hosts;
  };

  std::string what;
  std::vector<Group> groups;            // The smallest group comes first.
  std::optional<std::string> expected;  // The configured value, if the hosts differ from that.
};

std::vector<Difference> compare_hosts(std::span<const HostFacts> host_facts);

}  // namespace ramify::cmd::doctor
