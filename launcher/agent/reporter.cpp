#include "launcher/agent/reporter.h"

#include "base/os/debug_log.h"
#include "launcher/agent/rank_exit.h"
#include "launcher/spec/failure.h"

namespace ramify::agent {

void Reporter::fail(Rank rank, proto::Failure cause) const {
  cause.set_host(number(host()));
  cause.set_rank(number(rank));
  // An exit has been judged already, by whoever knows what the rank had done.
  if (!cause.has_wait_status()) cause.set_is_survivable(is_survivable(plan_, cause, true));
  // The message is not logged, since it may quote a variable's value or what the rank sent.
  const StepResult result = spec::describe_failure(cause, "", "");
  os::debug("reporting rank {} to the launcher: {}, status {}", number(rank),
            name_of(result.reason), result.status);
  overlay_.report(std::move(cause));
}

void Reporter::fail_setup(const Error& error) const {
  proto::Failure failure;
  failure.set_setup_failed(error.message);
  fail(plan_.world.in_step(plan_.world.local_ranks.front()), std::move(failure));
}

void Reporter::warn(std::optional<Rank> rank, std::string what, bool is_error) const {
  proto::AgentReport::Warning warning;
  if (rank) warning.set_rank(number(*rank));
  warning.set_text(std::move(what));
  warning.set_fails_step(is_error);
  warn(std::move(warning));
}

void Reporter::warn(proto::AgentReport::Warning warning) const {
  warning.set_host(number(host()));
  proto::AgentReport report;
  *report.mutable_warning() = std::move(warning);
  overlay_.report(report);
}

void Reporter::note(std::string what) const {
  proto::AgentReport report;
  report.mutable_note()->set_host(number(host()));
  report.mutable_note()->set_text(std::move(what));
  overlay_.report(report);
}

void Reporter::note_if_verbose(std::string what) const {
  if (plan_.launch.report_containers()) note(std::move(what));
}

void Reporter::note_start(Rank rank, pid_t pid) const {
  if (!plan_.options().reports_processes()) return;
  proto::AgentReport report;
  report.mutable_process()->set_rank(number(rank));
  report.mutable_process()->set_pid(pid);
  report.mutable_process()->set_program(plan_.program_of(plan_.world.in_world(rank)).command(0));
  overlay_.report(report);
}

void Reporter::note_exit(Rank rank, int wait_status) const {
  if (!plan_.options().reports_processes()) return;
  proto::AgentReport report;
  report.mutable_process()->set_rank(number(rank));
  report.mutable_process()->set_wait_status(wait_status);
  overlay_.report(report);
}

void Reporter::reach(eventlog::HostStage stage) {
  if (!plan_.launch.report_stages() || !reached_.insert(stage).second) return;
  proto::AgentReport report;
  report.mutable_stage()->set_host(number(host()));
  report.mutable_stage()->set_stage(number(stage));
  report.mutable_stage()->set_microseconds((Clock::now() - start_) / std::chrono::microseconds(1));
  overlay_.report(report);
}

}  // namespace ramify::agent
