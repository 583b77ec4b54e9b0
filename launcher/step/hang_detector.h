#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/duration.h"
#include "launcher/spec/messages.pb.h"

namespace ramify::step {

// Reports which ranks and hosts a slow start or a slow fence is waiting for. It tells every agent
// of the slow fences, and then queries their status. It does no I/O and reads no clock.
class HangDetector {
 public:
  struct Actions {
    std::function<void(const proto::AgentCommand&)> broadcast;
    std::function<void(std::string message)> print;
    // This is unset if there is no terminal. An empty line erases the previous one.
    std::function<void(std::string line)> show_progress;
  };
  using Answer = std::function<void(const proto::StatusReply&, TimePoint now)>;

  // The detector keeps a reference to the names, since each spawn adds to them.
  HangDetector(const std::vector<std::string>& host_names, TimePoint now, Actions actions);

  void on_tree_linked();
  void on_world_added() { linked_ = false; }
  void on_slow_fence(const proto::FenceId& fence, TimePoint now);
  void on_reply(const proto::StatusReply& reply, TimePoint now);
  // Asks about one fence, or all. The answer comes after each host has executed all earlier
  // commands, or has been found silent.
  void query_status(Answer answer, const std::string& fence_name = "");
  // The step is ending: nothing more is printed.
  void stop();

  // For example, "ranks 2-3 on n2 had not entered the fence that the others wait in".
  std::string explain(const proto::StatusReply& reply) const;

  // When tick() is next due.
  std::optional<TimePoint> deadline() const;
  void tick(TimePoint now);

 private:
  struct Wait {
    proto::FenceId fence;
    TimePoint began;
    std::optional<TimePoint> checked;  // The last check, or unset if the fence has ended.
  };
  using Waits = std::map<std::string, Wait>;

  void announce(const proto::FenceId& fence) const;
  Waits::const_iterator oldest_wait() const;
  void show_progress(const proto::StatusReply& reply, TimePoint now);

  const std::vector<std::string>& host_names_;
  TimePoint start_;
  Actions actions_;
  bool linked_ = false;
  bool stopped_ = false;

  Waits waits_;  // The latest slow fence of each name.
  Duration notice_interval_ = std::chrono::seconds(10);
  std::optional<TimePoint> next_progress_;

  std::uint32_t query_number_ = 0;
  Answer on_reply_;
};

}  // namespace ramify::step
