#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/duration.h"

// Test runs: the small launches from which the doctor diagnoses a fault, and their results.
namespace ramify::cmd::doctor {

using HostNames = std::vector<std::string>;

// What a test run exercises. Each layer relies on those before it.
enum class Layer { reach, facts, start, pmi, pmix, network, mpi, libraries };
inline bool runs_program(Layer layer) { return layer >= Layer::mpi; }

struct LayerInfo {
  std::string_view name;      // In the JSON report.
  std::string_view probe;     // The ranks run 'ramify probe' with this word, if there is one.
  std::string_view activity;  // For the progress line. "{}" is where it runs.
  std::string_view context;   // Follows a symptom, to say what is known to work.
};

inline const LayerInfo& info_of(Layer layer) {
  static constexpr auto layers = std::to_array<LayerInfo>({
      {"reach", "", "reaching each host", ""},
      {"survey", "facts", "reading hardware and limits",
       ", while reading its hardware and limits; 'true' runs there"},
      {"start", "", "starting 'true' in every slot", ", running only 'true'"},
      {"pmi", "pmi", "wiring up PMI-1 {}", ", in PMI-1 with no MPI; ranks start"},
      {"pmix", "pmix", "wiring up PMIx {}",
       ", in PMIx with no MPI; ranks start, and PMI-1 is fine"},
      {"network", "network", "connecting hosts to each other",
       ", while connecting to other hosts; the launcher and PMI are fine"},
      {"mpi", "", "running the program {}", "; the launcher and PMI are fine"},
      {"libraries", "libraries", "listing the program's libraries", ""},
  });
  return layers.at(static_cast<std::size_t>(layer));
}

struct HostRanks {
  std::string host;
  std::uint32_t ranks = 1;
};

struct TestRun {
  Layer layer;
  std::vector<HostRanks> host_ranks;
  std::vector<std::string> variables;  // NAME=VALUE.
  bool sends_program = false;          // On standard input, since some host has no such file.
  bool is_retry = false;               // It gets a longer timeout.
  bool is_timed = false;               // It measures the start-up time.

  std::uint64_t ranks() const {
    std::uint64_t total = 0;
    for (const HostRanks& each : host_ranks) total += each.ranks;
    return total;
  }

  HostNames hosts() const {
    HostNames names;
    names.reserve(host_ranks.size());
    for (const HostRanks& each : host_ranks) names.push_back(each.host);
    return names;
  }
};

struct OutputLine {
  std::uint32_t rank;
  std::string text;
};

struct TestResult {
  enum class Kind { passed, unreachable, signal, exit, missing_library, hang, singletons, other };

  Kind kind = Kind::passed;
  std::string symptom;  // Such as "SIGSEGV". It names no rank or host, so hosts can be grouped.
  std::string message;  // The launcher's message, which is only ever quoted.
  std::optional<std::uint32_t> rank;
  std::vector<OutputLine> output;
  std::string command;  // A shell command that repeats the run.

  bool used_pmi = false;
  bool saw_singleton = false;  // An agent saw MPI start without contacting it.
  Duration took{};
  Duration ranks_took{};  // From the start of the ranks to their end, on the slowest host.
  Duration deadline{};
  std::chrono::system_clock::time_point began;
  bool may_be_slow = false;  // It counts as hung, but a retry would get more time.

  bool passed() const { return kind == Kind::passed; }
};

// Thrown by a TestRunner when the user interrupts it, once its processes have ended.
struct Interruption {
  int signal;
};

class AdaptiveTimeout;

// The interface through which the checks do all their I/O.
class TestRunner {
 public:
  virtual ~TestRunner() = default;

  // Runs the tests in parallel. It tells `timeouts` of each that passes, which may move the
  // deadlines of those that still run.
  virtual std::vector<TestResult> run(std::span<const TestRun> tests,
                                      AdaptiveTimeout& timeouts) = 0;
  // Returns a shell command that makes the same test run.
  virtual std::string command_for(const TestRun& test) const = 0;
};

}  // namespace ramify::cmd::doctor
