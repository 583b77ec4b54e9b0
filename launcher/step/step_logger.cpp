#include "launcher/step/step_logger.h"

#include "base/host_list.h"
#include "base/size.h"
#include "base/text.h"
#include "launcher/spec/placement.h"

namespace ramify::step {
namespace {

std::string format_cpu_time(std::uint64_t microseconds) {
  return format_duration(std::chrono::ceil<Duration>(std::chrono::microseconds(microseconds)));
}

eventlog::EventLog::Step step_of(const spec::Placement& placement) {
  return {.step = "0",
          .hosts = fold_hosts(placement.hosts),
          .host_count = placement.layout.host_count(),
          .ranks = placement.layout.size()};
}

}  // namespace

StepLogger::StepLogger(EventLoop& loop, const spec::JobSpec& job_spec, Console& console,
                       Fd events_file, Callback on_events_lost)
    : job_spec_(job_spec),
      console_(console),
      events_(Clock::now(), std::chrono::system_clock::now(),
              events_file ? [this](const std::string& line) { events_file_->add(line); }
                          : eventlog::EventLog::Write()) {
  if (!events_file) return;
  events_file_.emplace(
      loop, std::move(events_file),
      [this, on_lost = std::move(on_events_lost)](std::string_view why) {
        console_.print(fmt::format("cannot write the events to {}: {}. The rest are lost",
                                   *job_spec_.io.events_path, why));
        on_lost();
      });
}

void StepLogger::step_started(const std::string& job, const spec::Placement& placement) {
  if (!events_file_) return;
  eventlog::EventLog::Step step = step_of(placement);
  step.job = job;
  for (const spec::Program& program : job_spec_.tasks.programs)
    step.programs.push_back(program.command.front());
  events_.step_started(Clock::now(), step);
}

void StepLogger::attempt_started(const proto::LaunchPlan& plan, const spec::Placement& placement,
                                 const Worlds& worlds) {
  worlds_ = &worlds;
  is_over_fabric_ = plan.tree().over_fabric();
  linked_at_.assign(placement.hosts.size(), Clock::now());
  if (events_file_ && job_spec_.policy.restart.restarts > 0)
    events_.attempt_started(Clock::now(), plan.attempt(), step_of(placement));
}

void StepLogger::spawned(const proto::LaunchPlan& plan) const {
  if (!job_spec_.io.verbose) return;
  const pmi::World& world = (*worlds_)[worlds_->count() - 1];
  console_.print(fmt::format(
      "spawn {}: {} as {} on {}", worlds_->count() - 1, quote(plan.programs(0).command(0)),
      spec::describe(world.in_step(world.all_ranks())), plan.world().hosts()));
}

void StepLogger::on_report(const proto::AgentReport& report) {
  if (report.has_warning()) {
    const proto::AgentReport::Warning& warning = report.warning();
    const std::string& host = name_of(warning.host());
    notice(warning.has_rank()
               ? fmt::format("{} {}", worlds_->describe(Rank{warning.rank()}), warning.text())
               : fmt::format("{}: {}", host, warning.text()),
           warning.is_singleton() ? std::optional(eventlog::singletons_cause) : std::nullopt);
  } else if (report.has_note()) {
    console_.print(fmt::format("{}: {}", name_of(report.note().host()), report.note().text()));
  } else if (report.has_linked()) {
    host_linked(report.linked());
  } else if (report.has_stage()) {
    const proto::AgentReport::Stage& stage = report.stage();
    events_.host_reached(
        linked_at_.at(stage.host()) + std::chrono::microseconds(stage.microseconds()),
        name_of(stage.host()), static_cast<eventlog::HostStage>(stage.stage()));
  }
}

void StepLogger::host_linked(const proto::AgentReport::Linked& link) {
  const char* network = is_over_fabric_ ? "ofi" : "tcp";
  const std::string_view medium = link.by_pipe() ? "pipe" : network;
  std::optional<std::string_view> parent;
  if (link.has_parent()) parent = name_of(link.parent());
  if (job_spec_.io.verbose) {
    console_.print(fmt::format("{}: started by {}, linked by {}", name_of(link.host()),
                               parent.value_or("the launcher"), medium));
  }
  if (link.host() >= linked_at_.size()) return;
  events_.host_linked(linked_at_.at(link.host()) = Clock::now(), name_of(link.host()), parent,
                      medium);
}

void StepLogger::notice(std::string_view message, std::optional<std::string_view> cause) {
  console_.print(message);
  events_.notice(Clock::now(), message, cause);
}

void StepLogger::failure(const StepResult& result, std::optional<std::string_view> host) {
  console_.print(result.message);
  events_.failure(result, host);
}

void StepLogger::usage(const proto::ResourceUsage& usage) {
  if (usage.rank_bytes().amount() == 0) return;  // No rank ran.
  if (job_spec_.io.summary) summarize(usage);
  if (!events_file_) return;
  events_.usage(Clock::now(), {usage.rank_bytes().amount(), usage.rank_bytes().owner(),
                               worlds_->host_of(Rank{usage.rank_bytes().owner()}),
                               std::chrono::microseconds(usage.microseconds())});
}

void StepLogger::summarize(const proto::ResourceUsage& usage) {
  const proto::ResourceUsage::Maximum& largest = usage.rank_bytes();
  std::string memory =
      fmt::format("peak memory: {}{} in {}", largest.is_upper_bound() ? "at most " : "",
                  format_size(largest.amount()), worlds_->describe(Rank{largest.owner()}));
  if (usage.host_bytes().amount() > 0) {
    memory += fmt::format("; {} on {} as a whole", format_size(usage.host_bytes().amount()),
                          name_of(usage.host_bytes().owner()));
  }
  console_.print(memory);

  const proto::ResourceUsage::Maximum& busiest = usage.rank_microseconds();
  console_.print(fmt::format("CPU time: {} in {}; {} in all", format_cpu_time(busiest.amount()),
                             worlds_->describe(Rank{busiest.owner()}),
                             format_cpu_time(usage.microseconds())));
}

void StepLogger::step_ended(int status, Callback done) {
  events_.step_ended(Clock::now(), status);
  events_file_ ? events_file_->finish(std::move(done)) : done();
}

}  // namespace ramify::step
