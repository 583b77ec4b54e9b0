#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/duration.h"
#include "base/step_result.h"

namespace ramify::eventlog {

// What a host has done, in the order in which it does them.
enum class HostStage : std::uint8_t {
  linked,         // Its agent is in the tree.
  prepared,       // Topology, cgroup and PMIx server are ready.
  spawned,        // All its ranks have been started.
  fence_entered,  // All its ranks have entered their first fence.
  fence_left,     // That fence has ended.
  ranks_ended,
};

// docs/events.md says which changes need a new one.
inline constexpr std::uint32_t events_version = 1;

// The cause of a notice that says that each rank runs as an MPI job of its own.
inline constexpr std::string_view singletons_cause = "singletons";

inline constexpr std::array<std::string_view, number(HostStage::ranks_ended) + 1> host_stage_names{
    "linked", "prepared", "spawned", "fence_entered", "fence_left", "ranks_ended"};

// Writes a step's events as the JSON lines of docs/events.md. It does no I/O and reads no clock.
class EventLog {
 public:
  using Write = std::function<void(std::string line)>;  // The line ends with a newline.

  struct Step {
    std::string job;
    std::string step;
    std::string hosts;  // Folded.
    std::uint32_t host_count;
    std::uint32_t ranks;
    std::vector<std::string> programs;  // Without arguments, which may hold secrets.
  };

  struct Usage {
    std::uint64_t peak_bytes;  // Of the largest rank.
    std::uint32_t peak_rank;
    std::string peak_host;
    std::chrono::microseconds cpu_time;  // Of all ranks.
  };

  // `start` and `wall_start` are the same moment: when the launcher began.
  EventLog(TimePoint start, std::chrono::system_clock::time_point wall_start, Write write);

  void step_started(TimePoint time, const Step& step);
  void attempt_started(TimePoint time, std::uint32_t attempt, const Step& step);
  // `parent` is unset for the launcher; `link` is "tcp", "ofi" or "pipe".
  void host_linked(TimePoint time, std::string_view host, std::optional<std::string_view> parent,
                   std::string_view link);
  // This logs every stage but the first. Its time may lie before that of an earlier line.
  void host_reached(TimePoint time, std::string_view host, HostStage stage);
  void tree_linked(TimePoint time);
  void signal_received(TimePoint time, int signal);
  void signal_sent(TimePoint time, int signal);
  // This logs a message before the end: a warning, or the ranks that a fence waits for.
  void notice(TimePoint time, std::string_view message, std::optional<std::string_view> cause = {});
  // This logs the failure that decides the step's status.
  void failure(const StepResult& result, std::optional<std::string_view> host);
  void usage(TimePoint time, const Usage& usage);
  void step_ended(TimePoint time, int status);

 private:
  void emit(TimePoint time, std::string_view event, const nlohmann::ordered_json& fields);

  TimePoint start_;
  std::chrono::system_clock::time_point wall_start_;
  Write write_;
};

}  // namespace ramify::eventlog
