#include "launcher/agent/progress_monitor.h"

#include <algorithm>

namespace ramify::agent {

void ProgressMonitor::begin(std::map<Rank, Subject> ranks, bool begins_wait) {
  unread_ = std::move(ranks);
  sampled_.clear();
  result_.Clear();
  const auto has_exited = [this](const auto& entry) { return !unread_.contains(entry.first); };
  result_.set_works(std::erase_if(histories_, has_exited) > 0);
  if (!unread_.empty() && !unread_.contains(last_worker_)) last_worker_ = unread_.begin()->first;
  if (!begins_wait) return;
  for (auto& [rank, history] : histories_) history.progress.begin_wait();
}

std::map<Rank, proto::RankProcess> ProgressMonitor::next_to_sample() {
  bool has_worker = false;
  for (const Rank rank : std::exchange(sampled_, {})) has_worker |= conclude(rank);

  std::map<Rank, proto::RankProcess> wanted;
  while (!has_worker && !unread_.empty() && !wanted.contains(last_worker_)) {
    const auto next = unread_.extract(unread_.contains(last_worker_) ? unread_.find(last_worker_)
                                                                     : unread_.begin());
    const std::vector<pid_t> threads = read(next.key(), next.mapped());
    if (threads.empty()) {
      has_worker = conclude(next.key());
      continue;
    }
    proto::RankProcess& process = wanted[next.key()];
    process.set_pid(next.mapped().program);
    process.set_state('R');
    process.mutable_sampled_threads()->Add(threads.begin(), threads.end());
    sampled_.push_back(next.key());
  }
  if (!has_worker) return wanted;
  // The others start afresh when it has stopped working, since they are not followed meanwhile.
  std::erase_if(histories_, [this](const auto& entry) { return entry.first != last_worker_; });
  return {};
}

std::vector<pid_t> ProgressMonitor::read(Rank rank, const Subject& subject) {
  const cgroup::ProcessTable table;
  RankProgress::Reading reading{
      .time = Clock::now(), .main_thread = subject.program, .uses_mpi = subject.uses_mpi};
  for (const pid_t pid : subject.processes) {
    std::ranges::move(table.activity_of(pid), std::back_inserter(reading.threads));
    reading.bytes_moved += table.bytes_moved(pid);
  }
  History& history = histories_[rank];
  history.untraced.clear();
  std::erase_if(history.probes, [&](const auto& probe) {
    return std::ranges::count(reading.threads, probe.first, &cgroup::ThreadActivity::id) == 0;
  });
  return history.progress.on_reading(reading);
}

void ProgressMonitor::on_stack(Rank rank, const proto::Stack& stack) {
  History& history = histories_[rank];
  history.untraced = stack.remark();
  const proto::ThreadSample& sample = stack.sample();
  if (sample.stops() == 0) return;
  // The new probe is set before the old one is read, so that no return falls between the two.
  const auto old = history.probes.extract(sample.thread());
  if (const std::uint64_t address = sample.mpi_return_address()) {
    if (auto probe = stacks::ReturnProbe::set(sample.thread(), address))
      history.probes.emplace(sample.thread(), std::move(*probe));
  }
  history.progress.on_sample(sample, old && old.mapped().has_returned());
}

bool ProgressMonitor::conclude(Rank rank) {
  History& history = histories_[rank];
  const RankProgress::State state = history.progress.conclude();
  if (state == RankProgress::State::waits) result_.set_waits(true);
  if (state >= RankProgress::State::unknown) result_.set_works(true);
  if (state != RankProgress::State::works) return false;
  if (!history.untraced.empty())
    result_.set_untraced(fmt::format("rank {}: {}", number(rank), history.untraced));
  last_worker_ = rank;
  return true;
}

}  // namespace ramify::agent
