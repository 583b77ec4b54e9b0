#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "launcher/farm/task.h"

namespace ramify::farm {

// Decides where each task runs, and whether it runs again. It holds only the tasks that are placed
// and a few that come next. It does no I/O and reads no clock.
class Scheduler {
 public:
  // A task that loses so many hosts may be what brings them down.
  static constexpr std::uint32_t max_losses = 5;

  struct Options {
    std::uint32_t hosts = 0;
    std::uint32_t ranks = 0;  // As in FarmSettings.
    std::uint32_t retries = 0;
  };

  // None of these may call back into the scheduler.
  struct Actions {
    std::function<void(const Attempt&)> start;
    std::function<void(const Attempt&)> kill;
    std::function<void(const Attempt&, const Outcome&, bool runs_again)> record;
  };

  Scheduler(Options options, Actions actions);

  void add(Task task);
  // Starts the tasks for which there is room.
  void dispatch();
  // Drops the tasks that wait, and retries none.
  void stop();

  // The host's agent is being started, and any earlier one there is gone.
  void on_host_starting(HostId host) { withdraw(host, State::starting); }
  void on_host_ready(HostId id, std::uint32_t slots);
  void on_host_lost(HostId host) { withdraw(host, State::lost); }
  void on_ended(Outcome outcome);
  // The host has not started the attempt, because earlier ones take long or the farm is ending.
  void on_returned(AttemptId id);

  bool wants_tasks() const;
  bool is_placed(AttemptId id) const { return attempts_.contains(id); }
  bool is_idle() const { return attempts_.empty() && !has_waiting(); }
  // Whether tasks wait that the hosts will never have room for.
  bool is_stuck() const { return has_waiting() && starting_.empty() && slots_ < width(); }
  const HostSet& starting_hosts() const { return starting_; }
  std::uint64_t slots() const { return slots_; }
  std::uint64_t running() const { return (slots_ - free_slots_) / width(); }

 private:
  enum class State { starting, ready, lost };

  struct Host {
    State state = State::starting;
    std::uint32_t slots = 0;
    // Plain processes beyond the slots wait on the host, so that no slot idles for a round trip.
    std::uint32_t max_queued = 0;
    std::int64_t room = 0;  // Free slots, or minus the number of attempts that wait there.
    SlotSet free;           // Kept only for steps.
    std::set<AttemptId> attempts;
    AttemptId latest{};
    std::chrono::microseconds mean_duration{};
  };
  // Hosts with the most room come first, and among those the one that has waited longest.
  using Candidate = std::tuple<std::int64_t, AttemptId, HostId>;

  std::uint32_t width() const { return std::max(options_.ranks, 1U); }
  bool has_waiting() const { return !fresh_.empty() || !again_.empty(); }
  void change_host(HostId id, const std::function<void(Host&)>& change);
  bool place_next();
  std::deque<Task>& queue_for(HostId host);
  Attempt::Part take_room(HostId id, AttemptId attempt, std::uint32_t ranks);
  Attempt release(AttemptId id);
  void adapt_queue(HostId id, std::chrono::microseconds duration);
  void withdraw(HostId id, State state);
  void run_again(Task task);

  Options options_;
  Actions actions_;
  std::vector<Host> hosts_;
  HostSet starting_;
  std::set<Candidate> candidates_;
  std::uint64_t slots_ = 0;
  std::uint64_t free_slots_ = 0;

  std::deque<Task> fresh_;
  std::size_t fresh_bytes_ = 0;
  std::deque<Task> again_;  // In the order of their lines.
  std::map<AttemptId, Attempt> attempts_;
  std::uint64_t next_id_ = 1;
  bool is_stopped_ = false;
};

}  // namespace ramify::farm
