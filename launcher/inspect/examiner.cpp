#include "launcher/inspect/examiner.h"

#include "launcher/inspect/program.h"

namespace ramify::inspect {
namespace {

wire::Findings findings_of(std::map<Rank, wire::Process> processes) {
  wire::Findings findings;
  for (auto& [rank, process] : processes) *findings.add_processes() = std::move(process);
  return findings;
}

}  // namespace

Examiner::Examiner(EventLoop& loop, Signals& signals, Branch& branch, Host host)
    : loop_(loop), signals_(signals), branch_(branch), host_(std::move(host)), timer_(loop) {}

void Examiner::obey(std::string_view inquiry) {
  if (!deserialize(inquiry, inquiry_)) return;
  is_answered_ = false;
  tracers_.reset();
  timer_.cancel();
  relay_.emplace(loop_, branch_, host_.id, inquiry_.number());

  if (inquiry_.subject() == wire::Inquiry::STACKS) {
    trace();
  } else if (inquiry_.subject() == wire::Inquiry::PROCESSES) {
    host_.lookout.look();
    tell_processes();
  } else if (ranks_started_) {
    tell_pids();
  }
}

void Examiner::take(std::string_view findings) {
  if (wire::Findings page; relay_ && deserialize(findings, page)) relay_->take(page);
}

void Examiner::ranks_started() {
  ranks_started_ = true;
  if (!is_answered_ && inquiry_.subject() == wire::Inquiry::PIDS) tell_pids();
}

std::map<Rank, wire::Process> Examiner::list_ranks() const {
  std::map<Rank, wire::Process> processes;
  for (const Rank rank : host_.ranks.members()) {
    processes[rank].set_rank(number(rank));
    processes[rank].set_host(number(host_.id));
  }
  if (!host_.custody) return processes;
  for (const auto& [pid, rank] : host_.custody->leaders()) processes[rank].set_pid(pid);
  return processes;
}

std::map<Rank, wire::Process> Examiner::find_programs() const {
  std::map<Rank, wire::Process> processes = list_ranks();
  if (!host_.custody) return processes;
  const Custody& custody = *host_.custody;
  for (const auto& [rank, family] : custody.families(custody.container().processes())) {
    wire::Process& process = processes[rank];
    const cgroup::Process& program = choose_program(family, process.pid(), executable_of);
    if (program.pid != process.pid()) process.set_wrapper_pid(process.pid());
    process.set_pid(program.pid);
    process.set_state(static_cast<unsigned char>(program.state));
    process.set_name(program.name);
    for (const cgroup::Process& member : family)
      process.set_resident_bytes(process.resident_bytes() + member.resident_bytes);
  }
  return processes;
}

// Every launch asks this, so it goes through the host's processes only if it must. What runs below
// a wrapper before MPI_Init may be any passing command.
void Examiner::tell_pids() {
  std::map<Rank, wire::Process> processes = list_ranks();
  std::map<Rank, wire::Process> programs;
  for (auto& [rank, process] : processes) {
    process.set_executable(executable_of(process.pid()));
    if (!is_wrapper(process.executable())) continue;
    if (!host_.lookout.is_within_mpi(rank)) {
      process.set_is_wrapper(true);
      continue;
    }
    if (programs.empty()) programs = find_programs();
    process.set_pid(programs[rank].pid());
    process.set_executable(executable_of(process.pid()));
  }
  answer(findings_of(std::move(processes)));
}

void Examiner::tell_processes() {
  std::map<Rank, wire::Process> processes = find_programs();
  const RankSet waiting = host_.lookout.fences().waiting();
  const RankSet awaited = host_.lookout.fences().absent_from();
  for (auto& [rank, process] : processes) {
    process.set_in_fence(waiting.contains(rank));
    process.set_is_awaited(awaited.contains(rank));
  }
  answer(findings_of(std::move(processes)));
}

void Examiner::trace() {
  const auto found = [this](Rank rank, const wire::Stack& stack) {
    wire::Findings findings;
    findings.set_number(inquiry_.number());
    wire::Group& group = *findings.add_groups();
    *group.mutable_stack() = stack;
    store_bounds(RankSet({number(rank), number(rank) + 1}), *group.mutable_ranks());
    store_bounds(HostSet({number(host_.id), number(host_.id) + 1}), *group.mutable_hosts());
    relay_->take(findings);
  };
  std::deque<Tracers::Target> targets;
  for (const auto& [rank, process] : find_programs()) {
    if (process.state() != 0) {
      targets.push_back({rank, process.pid()});
    } else {
      found(rank, missing_stack(process.pid() != 0 ? "it has exited" : "it has yet to start"));
    }
  }
  tracers_.emplace(loop_, signals_, inquiry_, std::move(targets),
                   Tracers::Events{.found = found, .finished = [this] { answer({}); }});
  keep_pulse();
}

void Examiner::keep_pulse() {
  wire::Findings nothing_yet;
  nothing_yet.set_number(inquiry_.number());
  relay_->take(nothing_yet);
  timer_.after(pulse, [this] { keep_pulse(); });
}

void Examiner::answer(wire::Findings findings) {
  is_answered_ = true;
  timer_.cancel();
  findings.set_number(inquiry_.number());
  findings.add_answered(number(host_.id));
  findings.add_answered(number(host_.id) + 1);
  relay_->take(findings);
}

}  // namespace ramify::inspect
