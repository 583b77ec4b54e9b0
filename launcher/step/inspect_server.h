#pragma once

#include <deque>
#include <memory>

#include "launcher/overlay/overlay_node.h"
#include "launcher/stacks/merger.h"
#include "launcher/step/control_socket.h"
#include "launcher/step/worlds.h"

namespace ramify::step {

// The time allowed to gather stacks, including a wait for any earlier query.
inline constexpr std::chrono::seconds stacks_timeout{45};

// The launcher's side of 'ramify ps', 'ramify stacks' and the MPIR debugger interface. It sends
// their queries to every agent, one query at a time, and merges the results.
class InspectServer {
 public:
  using Reply = ControlSocket::Reply;

  // If a debugger has started the launcher, this changes the plan so that ranks start stopped.
  InspectServer(EventLoop& loop, overlay::OverlayNode& overlay, proto::LaunchPlan& plan,
                const Worlds& worlds);
  ~InspectServer();

  void on_tree_linked();
  void on_result(std::string_view result);
  // `done` gets the stacks as 'ramify stacks' prints them.
  void gather_stacks(std::function<void(const std::string& text)> done);
  // Asks every agent, once the earlier queries have been answered.
  void enqueue(const proto::InspectQuery& query, Reply reply);

 private:
  class Proctable;

  void on_query(const proto::InspectQuery& query, Reply reply);
  void begin_query();
  void await_hosts();
  void finish_query();
  proto::InspectResponse empty_response() const;

  overlay::OverlayNode& overlay_;
  const Worlds& worlds_;
  proto::StepSummary step_;
  TimePoint start_ = Clock::now();
  std::deque<std::pair<proto::InspectQuery, Reply>> pending_;
  std::uint32_t query_number_ = 0;
  HostSet asked_;
  std::optional<stacks::ResultMerger> merger_;  // Set while the first pending query is out.
  Timer timer_;
  std::unique_ptr<Proctable> proctable_;
  ControlSocket control_socket_;
};

}  // namespace ramify::step
