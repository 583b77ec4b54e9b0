#include "launcher/step/step_logger.h"

#include "base/size.h"
#include "base/text.h"
#include "launcher/spec/placement.h"

namespace ramify::step {
namespace {

std::string format_cpu_time(std::uint64_t microseconds) {
  return format_duration(std::chrono::ceil<Duration>(std::chrono::microseconds(microseconds)));
}

}  // namespace

StepLogger::StepLogger(EventLoop& loop, const spec::JobSpec& job_spec, const Worlds& worlds,
                       Console& console, Fd events_file, Callback on_events_lost)
    : job_spec_(job_spec),
      worlds_(worlds),
      console_(console),
      events_(Clock::now(), std::chrono::system_clock::now(),
              events_file ? [this](const std::string& line) { events_file_->add(line); }
                          : eventlog::EventLog::Write()),
      linked_at_(worlds.host_names().size()) {
  if (!events_file) return;
  events_file_.emplace(
      loop, std::move(events_file),
      [this, on_lost = std::move(on_events_lost)](std::string_view why) {
        console_.print(fmt::format("cannot write the events to {}: {}. The rest are lost",
                                   *job_spec_.io.events_path, why));
        on_lost();
      });
}

void StepLogger::step_started(const proto::LaunchPlan& plan) {
  is_over_fabric_ = plan.tree().over_fabric();
  if (!events_file_) return;
  eventlog::EventLog::Step step{plan.job_id(), "0", plan.world().hosts(),
                                worlds_.first().layout.host_count(), worlds_.first().size()};
  for (const auto& program : plan.programs()) step.programs.push_back(program.command(0));
  events_.step_started(Clock::now(), step);
}

void StepLogger::spawned(const proto::LaunchPlan& plan) const {
  if (!job_spec_.io.verbose) return;
  const pmi::World& world = worlds_[worlds_.count() - 1];
  console_.print(fmt::format(
      "spawn {}: {} as {} on {}", worlds_.count() - 1, quote(plan.programs(0).command(0)),
      spec::describe(world.in_step(world.all_ranks())), plan.world().hosts()));
}

void StepLogger::on_report(const proto::AgentReport& report) {
  if (report.has_warning()) {
    const proto::AgentReport::Warning& warning = report.warning();
    const std::string& host = name_of(warning.host());
    notice(warning.has_rank()
               ? fmt::format("{} {}", worlds_.describe(Rank{warning.rank()}), warning.text())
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

void StepLogger::failure(const StepResult& result) {
  console_.print(result.message);
  std::optional<std::string_view> host;
  if (result.host) host = name_of(number(*result.host));
  events_.failure(result, host);
}

void StepLogger::usage(const proto::ResourceUsage& usage) {
  if (usage.rank_bytes().amount() == 0) return;  // No rank ran.
  if (job_spec_.io.summary) summarize(usage);
  if (!events_file_) return;
  events_.usage(Clock::now(), {usage.rank_bytes().amount(), usage.rank_bytes().owner(),
                               worlds_.host_of(Rank{usage.rank_bytes().owner()}),
                               std::chrono::microseconds(usage.microseconds())});
}

void StepLogger::summarize(const proto::ResourceUsage& usage) {
  const proto::ResourceUsage::Maximum& largest = usage.rank_bytes();
  std::string memory =
      fmt::format("peak memory: {}{} in {}", largest.is_upper_bound() ? "at most " : "",
                  format_size(largest.amount()), worlds_.describe(Rank{largest.owner()}));
  if (usage.host_bytes().amount() > 0) {
    memory += fmt::format("; {} on {} as a whole", format_size(usage.host_bytes().amount()),
                          name_of(usage.host_bytes().owner()));
  }
  console_.print(memory);

  const proto::ResourceUsage::Maximum& busiest = usage.rank_microseconds();
  console_.print(fmt::format("CPU time: {} in {}; {} in all", format_cpu_time(busiest.amount()),
                             worlds_.describe(Rank{busiest.owner()}),
                             format_cpu_time(usage.microseconds())));
}

void StepLogger::step_ended(int status, Callback done) {
  events_.step_ended(Clock::now(), status);
  events_file_ ? events_file_->finish(std::move(done)) : done();
}

}  // namespace ramify::step
