#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/duration.h"

// The words in which the doctor's reasoning talks to whatever runs its trials.
namespace ramify::cmd::doctor {

// What a trial runs. Each relies on those before it.
enum class Layer { reach, survey, start, pmi, pmix, network, mpi, libraries };
std::string_view label_of(Layer layer);
inline bool runs_program(Layer layer) { return layer >= Layer::mpi; }

struct HostRanks {
  std::string host;
  std::uint32_t ranks = 1;
};

// One launch.
struct TestRun {
  Layer layer;
  std::vector<HostRanks> host_ranks;
  std::vector<std::string> variables;  // NAME=VALUE.
  bool sends_program = false;          // On standard input, since some host has no such file.
  bool is_retry = false;
  bool is_timed = false;

  std::uint64_t ranks() const;
  std::vector<std::string> hosts() const;
};

struct OutputLine {
  std::uint32_t rank;
  std::string text;
};

struct TestResult {
  enum class Kind { passed, unreachable, signal, exit, missing_library, hang, singletons, other };

  Kind kind = Kind::passed;
  std::string symptom;  // "SIGSEGV". It names neither rank nor host, so that equal ones compare.
  std::string message;  // The launcher's own words.
  std::optional<std::uint32_t> rank;
  std::vector<OutputLine> output;
  std::string command;  // For a shell.

  bool used_pmi = false;
  Duration took{};
  Duration ranks_took{};  // From the start of the ranks to their end, on the slowest host.
  Duration deadline{};
  std::chrono::system_clock::time_point began;
  bool may_be_slow = false;  // It hung, but only by a deadline that was a guess.

  bool passed() const { return kind == Kind::passed; }
};
std::string_view label_of(TestResult::Kind kind);

// Thrown by whatever waits for trials, once all that ran have ended.
struct Interruption {
  int signal;
};

class AdaptiveTimeout;

class TestRunner {
 public:
  virtual ~TestRunner() = default;

  // Runs the trials side by side. `patience` learns of each that passes, which may move the
  // deadlines of those that still run.
  virtual std::vector<TestResult> run(std::span<const TestRun> tests,
                                      AdaptiveTimeout& timeouts) = 0;
  // A line for a shell that makes the same trial.
  virtual std::string command_for(const TestRun& test) const = 0;
};

}  // namespace ramify::cmd::doctor
