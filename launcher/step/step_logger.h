#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "launcher/eventlog/event_log.h"
#include "launcher/spec/messages.pb.h"
#include "launcher/spec/step_spec.h"
#include "launcher/step/events_file.h"
#include "launcher/step/worlds.h"

namespace ramify::step {

// Tells what happens in a step: to the user, as far as was asked for, and to the events file.
class StepLogger {
 public:
  struct Actions {
    std::function<void(std::string_view message)> print;
    std::function<void(StepResult)> events_lost;
  };

  // `events_file` may be unset.
  StepLogger(EventLoop& loop, const spec::StepSpec& request, const Worlds& worlds, Fd events_file,
             Actions actions);

  void step_started(const proto::LaunchPlan& plan);
  void spawned(const proto::LaunchPlan& plan) const;
  // Takes those that only inform.
  void on_report(const proto::AgentReport& report);
  void notice(std::string_view message, std::optional<std::string_view> cause = {});
  void tree_linked();
  void signal_received(int signal);
  void signal_sent(int signal);
  void failure(const StepResult& result);
  void usage(const proto::ResourceUsage& usage);
  // `done` runs when the events have been written, or reported lost.
  void step_ended(int status, Callback done);

 private:
  void host_linked(const proto::AgentReport::Linked& link);
  void summarize(const proto::ResourceUsage& usage);
  const std::string& name_of(std::uint32_t host) const { return worlds_.host_names().at(host); }

  const spec::StepSpec& request_;
  const Worlds& worlds_;
  Actions actions_;
  std::optional<EventsFile> events_file_;
  std::optional<eventlog::EventLog> events_;
  std::vector<TimePoint> linked_at_;  // By host of the first world. Spawned hosts have no events.
};

}  // namespace ramify::step
