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

StepLogger::StepLogger(EventLoop& loop, const spec::StepSpec& request, const Worlds& worlds,
                       Fd events_file, Actions actions)
    : request_(request), worlds_(worlds), actions_(std::move(actions)) {
  if (!events_file) return;
  events_file_.emplace(loop, std::move(events_file), [this](std::string_view why) {
    actions_.events_lost(
        {status::own_failure, fmt::format("cannot write the events to {}: {}. The rest are lost",
                                          *request_.events_path, why)});
  });
  events_.emplace(Clock::now(), std::chrono::system_clock::now(),
                  [this](const std::string& line) { events_file_->add(line); });
  linked_at_.resize(worlds.host_names().size());
}

void StepLogger::step_started(const proto::LaunchPlan& plan) {
  if (!events_) return;
  eventlog::EventLog::Step step{plan.job_id(), "0", plan.world().hosts(),
                                worlds_.first().layout.host_count(), worlds_.first().size()};
  for (const auto& program : plan.programs()) step.programs.push_back(program.command(0));
  events_->step_started(Clock::now(), step);
}

void StepLogger::spawned(const proto::LaunchPlan& plan) const {
  if (!request_.verbose) return;
  const pmi::World& world = worlds_[worlds_.count() - 1];
  actions_.print(fmt::format(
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
           warning.is_singleton() ? std::optional("singletons") : std::nullopt);
  } else if (report.has_note()) {
    actions_.print(fmt::format("{}: {}", name_of(report.note().host()), report.note().text()));
  } else if (report.has_linked()) {
    host_linked(report.linked());
  } else if (report.has_stage() && events_) {
    const proto::AgentReport::Stage& stage = report.stage();
    events_->host_reached(
        linked_at_.at(stage.host()) + std::chrono::microseconds(stage.microseconds()),
        name_of(stage.host()), static_cast<eventlog::HostStage>(stage.stage()));
  }
}

void StepLogger::host_linked(const proto::AgentReport::Linked& link) {
  const char* network = request_.transport == spec::StepSpec::Transport::ofi ? "ofi" : "tcp";
  const std::string_view medium = link.by_pipe() ? "pipe" : network;
  std::optional<std::string_view> parent;
  if (link.has_parent()) parent = name_of(link.parent());
  if (request_.verbose) {
    actions_.print(fmt::format("{}: started by {}, linked by {}", name_of(link.host()),
                               parent.value_or("the launcher"), medium));
  }
  if (!events_ || link.host() >= linked_at_.size()) return;
  events_->host_linked(linked_at_.at(link.host()) = Clock::now(), name_of(link.host()), parent,
                       medium);
}

void StepLogger::notice(std::string_view message, std::optional<std::string_view> cause) {
  actions_.print(message);
  if (events_) events_->notice(Clock::now(), message, cause);
}

void StepLogger::tree_linked() {
  if (events_) events_->tree_linked(Clock::now());
}

void StepLogger::signal_received(int signal) {
  if (events_) events_->signal_received(Clock::now(), signal);
}

void StepLogger::signal_sent(int signal) {
  if (events_) events_->signal_sent(Clock::now(), signal);
}

void StepLogger::failure(const StepResult& result) {
  actions_.print(result.message);
  if (!events_) return;
  std::optional<std::string_view> host;
  if (result.host) host = name_of(number(*result.host));
  events_->failure(result, host);
}

void StepLogger::usage(const proto::ResourceUsage& usage) {
  if (usage.rank_bytes().amount() == 0) return;  // No rank ran.
  if (request_.summary) summarize(usage);
  if (!events_) return;
  events_->usage(Clock::now(), {usage.rank_bytes().amount(), usage.rank_bytes().owner(),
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
  actions_.print(memory);

  const proto::ResourceUsage::Maximum& busiest = usage.rank_microseconds();
  actions_.print(fmt::format("CPU time: {} in {}; {} in all", format_cpu_time(busiest.amount()),
                             worlds_.describe(Rank{busiest.owner()}),
                             format_cpu_time(usage.microseconds())));
}

void StepLogger::step_ended(int status, Callback done) {
  if (!events_) {
    done();
    return;
  }
  events_->step_ended(Clock::now(), status);
  events_.reset();  // Not even a signal is recorded after it.
  events_file_->finish(std::move(done));
}

}  // namespace ramify::step
