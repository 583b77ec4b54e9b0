#pragma once

#include "launcher/step/control_socket.h"
#include "launcher/step/mpir_proctable.h"
#include "launcher/step/worlds.h"

namespace ramify::step {

// The time allowed to gather stacks, including a wait for any earlier query.
inline constexpr std::chrono::seconds stacks_timeout{45};

// The launcher's side of 'ramify ps', 'ramify stacks' and the MPIR debugger interface.
class InspectServer {
 public:
  // If a debugger has started the launcher, this changes the plan so that ranks start stopped.
  InspectServer(EventLoop& loop, overlay::OverlayNode& overlay, proto::LaunchPlan& plan,
                const Worlds& worlds);

  void on_tree_linked() { proctable_.on_tree_linked(); }
  void on_result(std::string_view result) { broadcaster_.on_result(result); }

  // `done` gets the stacks as 'ramify stacks' prints them.
  void gather_stacks(std::function<void(const std::string& text)> done);

 private:
  void on_query(const proto::InspectQuery& query, ControlSocket::Reply reply);
  proto::InspectResponse empty_response() const;

  const Worlds& worlds_;
  proto::StepSummary step_;
  TimePoint start_ = Clock::now();
  QueryBroadcaster broadcaster_;
  MpirProctable proctable_;
  ControlSocket control_socket_;
};

}  // namespace ramify::step
