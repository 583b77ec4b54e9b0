#include "launcher/agent/rank_progress.h"

#include <algorithm>

namespace ramify::agent {
namespace {

using Activity = RankProgress::State;
using cgroup::ThreadActivity;

// A thread that wakes more often than this runs a loop of its own, and does not just poll.
constexpr Duration max_loop_period{333};
// A tracer's stop puts a thread to sleep, and then it resumes its own wait.
constexpr std::uint64_t sleeps_per_stop = 2;

// Libraries keep threads that wake on a timer even in a hung program, as Gloo does every 10 ms.
// This is the most CPU time that such waking can explain.
Clock::duration idle_cpu_time(std::uint64_t wakes, Clock::duration elapsed) {
  constexpr std::chrono::microseconds slack{500};
  constexpr std::chrono::microseconds per_wake{200};
  constexpr int max_percent = 3;
  return slack + elapsed / 5000 +
         std::min<Clock::duration>(per_wake * wakes, elapsed * max_percent / 100);
}

Activity judge_counters(const ThreadActivity& before, const ThreadActivity& now,
                        Clock::duration elapsed, bool is_main) {
  const std::uint64_t wakes = now.sleeps - std::min(now.sleeps, before.sleeps);
  if (now.cpu_time - before.cpu_time > idle_cpu_time(wakes, elapsed)) return Activity::works;
  if (wakes == 0)
    return now.state == 'R' ? Activity::works : Activity::waits;  // It may lack a CPU.
  if (now.state == 'D') return Activity::works;  // Its reads or writes do complete.
  const bool loops = wakes > 1 + static_cast<std::uint64_t>(elapsed / max_loop_period);
  if (is_main) return loops ? Activity::works : Activity::idles;
  // A loop of short sleeps may be a worker's or a watchdog's.
  return loops && now.kernel_function.ends_with("nanosleep") ? Activity::idles : Activity::waits;
}

}  // namespace

std::vector<pid_t> RankProgress::on_reading(const Reading& reading) {
  const std::optional<TimePoint> last_time = std::exchange(time_, reading.time);
  bool has_changed = std::exchange(bytes_moved_, reading.bytes_moved) != reading.bytes_moved ||
                     threads_.size() != reading.threads.size();
  std::map<pid_t, Thread> earlier = std::exchange(threads_, {});
  least_ = State::waits;
  main_thread_ = reading.main_thread;
  std::vector<pid_t> doubtful;
  for (const ThreadActivity& now : reading.threads) {
    const bool is_main = now.id == reading.main_thread;
    Thread& thread = threads_[now.id] = {now};
    if (const auto before = earlier.find(now.id); before != earlier.end()) {
      thread.state =
          judge_counters(before->second.counters, now, reading.time - *last_time, is_main);
      thread.sample = before->second.sample;
    } else {
      has_changed = true;
    }
    if (now.state == 'T') least_ = std::max(least_, State::idles);
    if (now.state == 't') least_ = State::works;  // Somebody is debugging it.
    if (thread.state == State::works || (is_main && thread.state != State::waits))
      doubtful.insert(is_main ? doubtful.begin() : doubtful.end(), now.id);
  }
  if (last_time && has_changed) least_ = State::works;
  if (!reading.uses_mpi || least_ == State::works) doubtful.clear();
  return doubtful;
}

void RankProgress::on_sample(const proto::ThreadSample& sample, bool has_returned) {
  const auto found = threads_.find(sample.thread());
  if (found == threads_.end() || sample.stops() == 0) return;
  Thread& thread = found->second;
  thread.counters.sleeps += sleeps_per_stop * sample.stops();
  const auto before = std::exchange(thread.sample, sample);
  const bool is_in_mpi = sample.mpi_return_address() != 0;
  const bool computes =
      !is_in_mpi && thread.state == State::unknown && thread.counters.state == 'R';
  if (computes || has_returned || sample.has_moved() ||
      (before && before->digest() != sample.digest())) {
    thread.state = State::works;
  } else if (is_in_mpi) {
    thread.state = before ? State::waits : State::unknown;
  } else if (thread.state == State::idles && before && sample.digest() != 0) {
    thread.state = State::waits;  // It has woken only to sleep again, with nothing changed.
  }
}

RankProgress::State RankProgress::conclude() {
  State state = threads_.empty() ? State::unknown : least_;
  const auto main = threads_.find(main_thread_);
  const bool is_in_mpi = main != threads_.end() && main->second.sample &&
                         main->second.sample->mpi_return_address() != 0;
  for (const auto& [id, thread] : threads_) {
    // A rank that waits in MPI waits for its peers, and not for its own idle threads.
    if (!is_in_mpi || id == main_thread_ || thread.state != State::idles)
      state = std::max(state, thread.state);
  }
  has_idled_ |= state == State::idles;
  return has_idled_ ? std::max(state, State::idles) : state;
}

}  // namespace ramify::agent
