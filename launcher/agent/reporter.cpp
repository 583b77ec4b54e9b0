#include "launcher/agent/reporter.h"

namespace ramify::agent {

void Reporter::fail(Rank rank, proto::Failure cause) const {
  cause.set_host(number(host_));
  cause.set_rank(number(rank));
  overlay_.report(std::move(cause));
}

void Reporter::warn(std::optional<Rank> rank, std::string what, bool is_error) const {
  proto::AgentReport report;
  proto::AgentReport::Warning& warning = *report.mutable_warning();
  warning.set_host(number(host_));
  if (rank) warning.set_rank(number(*rank));
  warning.set_text(std::move(what));
  warning.set_fails_step(is_error);
  overlay_.report(report);
}

void Reporter::note(std::string what) const {
  proto::AgentReport report;
  report.mutable_note()->set_host(number(host_));
  report.mutable_note()->set_text(std::move(what));
  overlay_.report(report);
}

void Reporter::reach(eventlog::HostStage stage) {
  if (!report_stages_ || !reached_.insert(stage).second) return;
  proto::AgentReport report;
  report.mutable_stage()->set_host(number(host_));
  report.mutable_stage()->set_stage(number(stage));
  report.mutable_stage()->set_microseconds((Clock::now() - start_) / std::chrono::microseconds(1));
  overlay_.report(report);
}

}  // namespace ramify::agent
