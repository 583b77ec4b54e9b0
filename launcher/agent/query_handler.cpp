#include "launcher/agent/query_handler.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/os/executable.h"

namespace ramify::agent {
namespace {

// In rising order of how likely a process is to be the user's program.
enum class Role { ramify, utility, wrapper, program };

Role role_of(std::string_view executable) {
  constexpr std::array wrappers{"sh",   "dash",    "bash", "ksh",     "zsh",    "csh",
                                "tcsh", "busybox", "time", "timeout", "strace", "perf"};
  constexpr std::array utilities{"sleep", "tee", "cat"};
  const std::string_view name = executable.substr(executable.rfind('/') + 1);
  if (name == "ramify") return Role::ramify;
  if (std::ranges::count(wrappers, name) > 0) return Role::wrapper;
  return std::ranges::count(utilities, name) > 0 ? Role::utility : Role::program;
}

}  // namespace

const cgroup::Process& choose_program(std::span<const cgroup::Process> processes, pid_t own,
                                      const std::function<std::string(pid_t)>& executable) {
  if (processes.size() == 1) return processes.front();
  return *std::ranges::max_element(processes, {}, [&](const cgroup::Process& process) {
    const Role role = role_of(executable(process.pid));
    return std::tuple(role, role == Role::program ? process.resident_bytes : 0, process.pid == own);
  });
}

QueryHandler::QueryHandler(EventLoop& loop, os::Signals& signals, const Reporter& reporter,
                           FenceMonitor& fence_monitor,
                           const std::optional<ProcessTracker>& tracker)
    : loop_(loop),
      signals_(signals),
      reporter_(reporter),
      fence_monitor_(fence_monitor),
      tracker_(tracker),
      send_timer_(loop),
      next_samples_(loop) {}

void QueryHandler::on_query(std::string_view query) {
  if (!deserialize(query, query_)) return;
  tracers_.reset();
  next_samples_.cancel();
  unsent_.reset();
  awaited_ = reporter_.overlay().hosts_below();
  awaited_.insert(host_);
  send_timer_.after(stacks::keepalive_interval, [this] { send(); });

  if (query_.subject() == proto::InspectQuery::STACKS) {
    trace();
  } else if (query_.subject() == proto::InspectQuery::PROGRESS) {
    check_progress();
  } else if (query_.subject() == proto::InspectQuery::PROCESSES) {
    answer_processes();
  } else if (ranks_have_started_) {
    answer_pids();
  }
}

void QueryHandler::on_child_result(std::string_view result) {
  proto::QueryResult page;
  if (deserialize(result, page) && page.number() == query_.number()) add(page);
}

void QueryHandler::on_ranks_started() {
  ranks_have_started_ = true;
  if (query_.subject() == proto::InspectQuery::PIDS && awaited_.contains(host_)) answer_pids();
}

QueryHandler::Processes QueryHandler::list_ranks() const {
  Processes processes;
  for (const Rank rank : fence_monitor_.local_ranks().members()) {
    processes[rank].set_rank(number(rank));
    processes[rank].set_host(number(host_));
  }
  if (!tracker_) return processes;
  for (const auto& [pid, rank] : tracker_->leaders()) processes[rank].set_pid(pid);
  return processes;
}

QueryHandler::Processes QueryHandler::find_programs() const {
  Processes processes = list_ranks();
  if (!tracker_) return processes;
  for (const auto& [rank, members] :
       tracker_->processes_by_rank(tracker_->process_set().processes())) {
    proto::RankProcess& process = processes[rank];
    const cgroup::Process& program = choose_program(members, process.pid(), os::executable_of);
    if (program.pid != process.pid()) process.set_wrapper_pid(process.pid());
    process.set_pid(program.pid);
    process.set_state(static_cast<unsigned char>(program.state));
    process.set_name(program.name);
    for (const cgroup::Process& member : members)
      process.set_resident_bytes(process.resident_bytes() + member.resident_bytes);
  }
  return processes;
}

// Every launch asks for the pids, so this scans the host's processes only if it must. Before
// MPI_Init, what runs below a wrapper may be any passing command, and is not reported.
void QueryHandler::answer_pids() {
  Processes processes = list_ranks();
  Processes programs;
  for (auto& [rank, process] : processes) {
    process.set_executable(os::executable_of(process.pid()));
    const Role role = role_of(process.executable());
    if (role != Role::ramify && role != Role::wrapper) continue;
    process.set_is_wrapper(!fence_monitor_.is_in_mpi(rank));
    if (process.is_wrapper()) continue;
    if (programs.empty()) programs = find_programs();
    process.set_pid(programs[rank].pid());
    process.set_executable(os::executable_of(process.pid()));
  }
  answer(processes);
}

void QueryHandler::answer_processes() {
  fence_monitor_.poll();
  Processes processes = find_programs();
  const RankSet waiting = fence_monitor_.fences().waiting_ranks();
  const RankSet missing = fence_monitor_.fences().missing_from();
  for (auto& [rank, process] : processes) {
    process.set_in_fence(waiting.contains(rank));
    process.set_missing_from_fence(missing.contains(rank));
  }
  answer(processes);
}

void QueryHandler::trace() {
  const auto found = [this](Rank rank, const proto::Stack& stack) {
    if (!unsent_) unsent_.emplace();
    unsent_->add(stack, RankSet({number(rank), number(rank) + 1}),
                 HostSet({number(host_), number(host_) + 1}));
  };
  tracers_.emplace(loop_, signals_, query_, find_programs(), found, [this] { answer({}); });
}

void QueryHandler::check_progress() {
  if (!ranks_have_started_) {
    proto::QueryResult result;
    result.mutable_progress()->set_works(true);
    answer({}, std::move(result));
    return;
  }
  const std::vector<cgroup::Process> all = tracker_->process_set().processes();
  std::map<Rank, ProgressMonitor::Subject> ranks;
  std::set<pid_t> owned;
  for (const auto& [rank, members] : tracker_->processes_by_rank(all)) {
    ProgressMonitor::Subject& subject = ranks[rank];
    subject.program = choose_program(members, members.front().pid, os::executable_of).pid;
    subject.uses_mpi = fence_monitor_.has_connected(rank);
    for (const cgroup::Process& member : members) {
      subject.processes.push_back(member.pid);
      owned.insert(member.pid);
    }
  }
  // A process that has left its rank, as a daemon does, may still do the work that ranks wait for.
  for (const cgroup::Process& process : all) {
    if (!ranks.empty() && !owned.contains(process.pid))
      ranks.begin()->second.processes.push_back(process.pid);
  }
  progress_.begin(std::move(ranks), query_.begins_wait());
  sample_next();
}

void QueryHandler::sample_next() {
  Processes wanted = progress_.next_to_sample();
  if (wanted.empty()) {
    proto::QueryResult result;
    *result.mutable_progress() = progress_.result();
    answer({}, std::move(result));
    return;
  }
  // The pool that reports its end must not be replaced from within that call.
  tracers_.emplace(loop_, signals_, query_, std::move(wanted),
                   std::bind_front(&ProgressMonitor::on_stack, &progress_),
                   [this] { next_samples_.soon([this] { sample_next(); }); });
}

void QueryHandler::answer(const Processes& processes, proto::QueryResult result) {
  for (const auto& [rank, process] : processes) *result.add_processes() = process;
  store_ranges(HostSet({number(host_), number(host_) + 1}), *result.mutable_answered_hosts());
  add(result);
}

void QueryHandler::add(const proto::QueryResult& result) {
  if (!unsent_) unsent_.emplace();
  unsent_->add(result);
  awaited_ = awaited_ - unsent_->answered();
  if (awaited_.empty() || !send_timer_.pending()) send();
}

// Tracing may take long, so meanwhile even an empty page is sent, to show that the host is alive.
void QueryHandler::send() {
  if (!unsent_ && tracers_ && awaited_.contains(host_)) unsent_.emplace();
  if (!unsent_) return;
  for (const proto::QueryResult& page : unsent_->pages(query_.number())) {
    proto::AgentReport report;
    report.set_query_result(page.SerializeAsString());
    reporter_.overlay().report(report);
  }
  unsent_.reset();
  send_timer_.after(stacks::keepalive_interval, [this] { send(); });
}

}  // namespace ramify::agent
