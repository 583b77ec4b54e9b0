#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "launcher/eventlog/event_log.h"
#include "launcher/spec/job_spec.h"
#include "launcher/spec/messages.pb.h"
#include "launcher/spec/placement.h"
#include "launcher/step/console.h"
#include "launcher/step/events_file.h"
#include "launcher/step/worlds.h"

namespace ramify::step {

// Writes Ramify's own messages about a step to the console, and its events to the --events file.
class StepLogger {
 public:
  // `events_file` may be unset. `on_events_lost` runs if it cannot be written.
  StepLogger(EventLoop& loop, const spec::JobSpec& job_spec, Console& console, Fd events_file,
             Callback on_events_lost);

  eventlog::EventLog& events() { return events_; }
  void step_started(const std::string& job, const spec::Placement& placement);
  // The reports that follow are of these worlds, which must last until the next such call.
  void attempt_started(const proto::LaunchPlan& plan, const spec::Placement& placement,
                       const Worlds& worlds);
  void spawned(const proto::LaunchPlan& plan) const;
  // Takes the reports that only inform.
  void on_report(const proto::AgentReport& report);
  void notice(std::string_view message, std::optional<std::string_view> cause = {});
  void failure(const StepResult& result, std::optional<std::string_view> host);
  void usage(const proto::ResourceUsage& usage);
  // `done` runs when the events have been written, or reported lost.
  void step_ended(int status, Callback done);

 private:
  void host_linked(const proto::AgentReport::Linked& link);
  void summarize(const proto::ResourceUsage& usage);
  const std::string& name_of(std::uint32_t host) const { return worlds_->host_names().at(host); }

  const spec::JobSpec& job_spec_;
  const Worlds* worlds_ = nullptr;
  Console& console_;
  std::optional<EventsFile> events_file_;
  eventlog::EventLog events_;
  std::vector<TimePoint> linked_at_;  // By host of the first world. Spawned hosts have no events.
  bool is_over_fabric_ = false;
};

}  // namespace ramify::step
