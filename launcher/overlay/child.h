#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/os/signals.h"
#include "launcher/overlay/launch_method.h"
#include "launcher/overlay/overlay_node.h"
#include "tree/net/dialer.h"

namespace ramify::overlay {

// One child agent, as its parent runs it: the starter's process, the dialling, and then the link.
// It tells the Branch how that goes, and if badly, what the starter had to say.
class Child {
 public:
  struct Context {
    EventLoop& loop;
    os::Signals& signals;
    OverlayNode& node;
    std::string search_path;
    Duration start_timeout;
    Duration link_timeout;
    Callback on_starter_exit;
  };

  Child(const Context& context, tree::Neighbour id, LaunchMethod method,
        tree::net::BootstrapRequest bootstrap);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  // Tells the agent, by closing its link, to end itself and all below it. Nothing more is reported.
  void disconnect();
  // The starter has outstayed its dismissal.
  void kill_starter() const;
  std::optional<pid_t> starter_pid() const { return pid_; }
  void signal_starter(int signal) const;

 private:
  enum class State { starting, linked, failing, closed };

  void attempt();
  Status start();
  Status connect_to_daemon();
  void send_bootstrap(Fd pipe, std::string_view opening);
  void on_linked(std::unique_ptr<tree::net::Link> link, tree::net::Medium medium);
  void on_starter_exited(int wait_status);
  void read_stderr();
  void await_starter_exit(std::string cause);
  bool retry(const std::string& cause);
  void fail_now(const std::string& cause, ErrorCode code = ErrorCode::other);
  std::string explain(const std::string& cause);

  const Context& context_;
  tree::Neighbour id_;
  LaunchMethod method_;
  tree::net::BootstrapRequest bootstrap_;
  unsigned failures_ = 0;
  State state_ = State::starting;
  Timer timer_;

  std::optional<pid_t> pid_;
  std::optional<int> wait_status_;
  std::optional<FdWatcher> starter_errors_;
  std::string stderr_tail_;
  std::string cause_;

  std::optional<FdWatcher> daemon_socket_;  // A node daemon's.
  std::optional<tree::net::Dialer> dialer_;
  std::unique_ptr<tree::net::Link> link_;
};

}  // namespace ramify::overlay
