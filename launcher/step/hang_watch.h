#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/step_result.h"
#include "launcher/step/hang_schedule.h"
#include "launcher/step/inspect_server.h"

namespace ramify::step {

// Enforces --hang-timeout for one attempt of a step. Destroying it stops it.
class HangWatch {
 public:
  struct Actions {
    std::function<void(StepResult)> fail;
    std::function<void(const std::string& message)> print;
    // Whether output waits for its reader, which blocks the ranks through no fault of theirs.
    std::function<bool()> reader_is_behind;
  };

  // The tree must be complete.
  HangWatch(EventLoop& loop, InspectServer& inspection, const Worlds& worlds, Duration timeout,
            const Actions& actions);

  // Some rank has printed, or the step has been resumed after a stop.
  void on_progress() { schedule_.on_progress(Clock::now()); }

 private:
  using Handler = void (HangWatch::*)(const proto::InspectResponse&);

  void query_when_due();
  void ask(const proto::InspectQuery& query, Handler handler);
  void on_answer(const proto::InspectResponse& answer);
  void on_stacks(const proto::InspectResponse& response);

  InspectServer& inspection_;
  Duration timeout_;
  Actions actions_;
  HangSchedule schedule_;
  Timer timer_;
  bool has_warned_ = false;
  std::shared_ptr<void> lifetime_ = std::make_shared<char>();  // An answer may outlive this object.
};

}  // namespace ramify::step
