#pragma once

#include <functional>
#include <optional>
#include <string>

#include "launcher/overlay/launch_method.h"
#include "launcher/overlay/overlay_node.h"

namespace ramify::overlay {

// Follows one child agent from its launch to the end of its link. It decides when to retry and
// when to give up, and tells the OverlayNode why. It does no I/O and reads no clock.
class ChildStateMachine {
 public:
  // The "process" is what the launch method runs, such as ssh. A node daemon needs none.
  class Shell {
   public:
    virtual ~Shell() = default;

    virtual Status launch(const LaunchMethod& method) = 0;
    // Closes the link, or whatever is open while it is being made. Only a tree that heals uses the
    // farewell.
    virtual void close(tree::net::Farewell farewell) = 0;
    virtual void signal_process(int signal) = 0;
    // Replaces any earlier task. An empty task only cancels.
    virtual void set_timer(Duration delay, std::function<void()> task) = 0;
    // For the debug log.
    virtual void log(std::string_view /*event*/) {}
    // What the process last wrote to standard error, and what a login script wrote to its output.
    virtual std::string_view stderr_tail() { return {}; }
    virtual std::string_view login_text() const { return {}; }
  };

  ChildStateMachine(Shell& shell, OverlayNode& node, tree::Neighbour id, LaunchMethod method,
                    Duration start_timeout)
      : shell_(shell),
        node_(node),
        id_(id),
        method_(std::move(method)),
        start_timeout_(start_timeout) {}

  const LaunchMethod& method() const { return method_; }

  void start();
  // Closes the link, which tells the agent to end itself and all below it. Nothing more is
  // reported. A process that may not notice that gets SIGTERM, as does any if `is_cancelled`.
  void disconnect(bool is_cancelled = false);

  void on_linked(bool by_pipe);
  // No error means that the other side closed the connection.
  void on_link_failed(const std::optional<Error>& error);
  void on_link_lost(const Error& error);
  void on_process_exit(int wait_status);
  // More of Ramify has been sent to the host. The start timeout begins anew.
  void on_transfer_progress();

 private:
  enum class State { starting, linked, failing, closed };

  void await_link();
  void await_exit(std::string cause);
  void give_up(const Error& cause);
  bool retry(const std::string& reason);

  Shell& shell_;
  OverlayNode& node_;
  tree::Neighbour id_;
  LaunchMethod method_;
  Duration start_timeout_;
  State state_ = State::starting;
  bool was_linked_ = false;
  unsigned failures_ = 0;
  std::optional<int> wait_status_;
  std::string cause_;
};

}  // namespace ramify::overlay
