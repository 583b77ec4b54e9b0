#include "launcher/farm/scheduler.h"

#include <algorithm>
#include <utility>

namespace ramify::farm {
namespace {

constexpr std::size_t max_fresh_bytes = std::size_t{64} * 1024;
constexpr std::size_t max_queued_command_size = std::size_t{4} * 1024;
// A host's queue holds work for about this long, so only short tasks ever wait there.
constexpr std::chrono::milliseconds queue_time{20};
constexpr std::int64_t max_queued_per_slot = 16;

std::size_t bytes_of(const Task& task) { return sizeof task + task.command.size(); }

}  // namespace

Scheduler::Scheduler(Options options, Actions actions)
    : options_(options),
      actions_(std::move(actions)),
      hosts_(options.hosts),
      starting_({0, options.hosts}) {}

void Scheduler::add(Task task) {
  if (is_stopped_) return;
  fresh_bytes_ += bytes_of(task);
  fresh_.push_back(std::move(task));
}

bool Scheduler::wants_tasks() const { return !is_stopped_ && fresh_bytes_ < max_fresh_bytes; }

void Scheduler::stop() {
  is_stopped_ = true;
  fresh_.clear();
  again_.clear();
}

// Every change to a host goes through here, which keeps the sums and the candidates true.
void Scheduler::change_host(HostId id, const std::function<void(Host&)>& change) {
  Host& host = hosts_[number(id)];
  const auto candidate = [&] { return Candidate{-host.room, host.latest, id}; };
  const auto free_slots = [&] { return std::max<std::int64_t>(host.room, 0); };
  candidates_.erase(candidate());
  slots_ -= host.slots;
  free_slots_ -= free_slots();
  change(host);
  slots_ += host.slots;
  free_slots_ += free_slots();
  if (host.room + host.max_queued > 0) candidates_.insert(candidate());
}

void Scheduler::dispatch() {
  while (has_waiting() && !candidates_.empty() && place_next()) continue;
}

bool Scheduler::place_next() {
  const auto best_host = [this] { return std::get<HostId>(*candidates_.begin()); };
  std::deque<Task>& queue = queue_for(best_host());
  const bool may_queue =
      options_.ranks == 0 && queue.front().command.size() <= max_queued_command_size;
  if (free_slots_ < width() && !may_queue) return false;

  if (&queue == &fresh_) fresh_bytes_ -= bytes_of(queue.front());
  const AttemptId id{next_id_++};
  Attempt& attempt = attempts_.emplace(id, Attempt{id, std::move(queue.front())}).first->second;
  queue.pop_front();
  std::uint32_t left = options_.ranks;
  do {
    left -= attempt.parts.emplace_back(take_room(best_host(), id, left)).slots.size();
  } while (left > 0);
  actions_.start(attempt);
  return true;
}

// The fault may be the host's, so a retry waits for another while there is other work for this one.
std::deque<Task>& Scheduler::queue_for(HostId host) {
  if (again_.empty()) return fresh_;
  const bool waits = again_.front().failed_on == host && !fresh_.empty() &&
                     again_.size() < slots_ - hosts_[number(host)].slots;
  return waits ? fresh_ : again_;
}

Attempt::Part Scheduler::take_room(HostId id, AttemptId attempt, std::uint32_t ranks) {
  Attempt::Part part{id};
  change_host(id, [&](Host& host) {
    for (const Range range : host.free.ranges()) {
      const std::uint32_t count = std::min(range.size(), ranks - part.slots.size());
      part.slots.insert({range.first, range.first + count});
    }
    host.free = host.free - part.slots;
    host.room -= std::max(part.slots.size(), 1U);
    host.attempts.insert(host.latest = attempt);
  });
  return part;
}

Attempt Scheduler::release(AttemptId id) {
  Attempt attempt = std::move(attempts_.extract(id).mapped());
  for (const Attempt::Part& part : attempt.parts) {
    change_host(part.host, [&](Host& host) {
      if (host.attempts.erase(id) == 0) return;  // The host has been withdrawn.
      host.free |= part.slots;
      host.room += std::max(part.slots.size(), 1U);
    });
  }
  return attempt;
}

void Scheduler::on_host_ready(HostId id, std::uint32_t slots) {
  if (hosts_[number(id)].state != State::starting) return;
  starting_.erase(id);
  change_host(id, [&](Host& host) {
    host = {.state = State::ready, .slots = slots, .room = slots};
    if (options_.ranks > 0) host.free.insert({0, slots});
  });
}

// A host starts its attempts in order, so those beyond its slots were still waiting.
void Scheduler::withdraw(HostId id, State state) {
  Host former;
  change_host(id, [&](Host& host) { former = std::exchange(host, {.state = state}); });
  state == State::starting ? starting_.insert(id) : starting_.erase(id);
  for (std::uint32_t position = 0; const AttemptId lost : former.attempts) {
    Attempt& attempt = attempts_.at(lost);
    if (position++ >= former.slots) {
      run_again(release(lost).task);
    } else if (attempt.first_host() == id) {
      Outcome outcome;
      outcome.set_id(number(lost));
      outcome.set_cause(Outcome::HOST_LOST);
      on_ended(outcome);
    } else if (!std::exchange(attempt.has_lost_host, true)) {
      actions_.kill(attempt);  // Its other slots are taken until its first host reports the end.
    }
  }
}

void Scheduler::on_ended(Outcome outcome) {
  if (!is_placed(AttemptId{outcome.id()})) return;
  Attempt attempt = release(AttemptId{outcome.id()});
  if (attempt.has_lost_host && !is_success(outcome)) outcome.set_cause(Outcome::HOST_LOST);
  adapt_queue(attempt.first_host(), std::chrono::microseconds(outcome.microseconds()));

  Task& task = attempt.task;
  const bool is_loss = outcome.cause() == Outcome::HOST_LOST;
  const bool runs_again =
      !is_stopped_ && !is_success(outcome) &&
      (is_loss ? task.losses + 1 < max_losses : task.failures < options_.retries);
  actions_.record(attempt, outcome, runs_again);
  if (!runs_again) return;
  ++(is_loss ? task.losses : task.failures);
  task.failed_on = attempt.first_host();
  run_again(std::move(task));
}

void Scheduler::adapt_queue(HostId id, std::chrono::microseconds duration) {
  if (options_.ranks > 0) return;
  change_host(id, [&](Host& host) {
    const std::chrono::microseconds earlier = std::min<std::chrono::microseconds>(
        host.mean_duration.count() > 0 ? host.mean_duration : duration, 2 * queue_time);
    host.mean_duration = std::max((3 * earlier + duration) / 4, std::chrono::microseconds(1));
    const std::int64_t per_slot = std::min(queue_time / host.mean_duration, max_queued_per_slot);
    host.max_queued = host.slots * static_cast<std::uint32_t>(per_slot);
  });
}

void Scheduler::on_returned(AttemptId id) {
  if (!is_placed(id)) return;
  Attempt attempt = release(id);
  change_host(attempt.first_host(), [](Host& host) {
    host.max_queued = 0;
    host.mean_duration = 2 * queue_time;
  });
  run_again(std::move(attempt.task));
}

void Scheduler::run_again(Task task) {
  if (is_stopped_) return;
  const auto place = std::ranges::upper_bound(again_, task.line, {}, &Task::line);
  again_.insert(place, std::move(task));
}

}  // namespace ramify::farm
