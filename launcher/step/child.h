#pragma once

#include <memory>
#include <optional>
#include <string>

#include "launcher/process/signals.h"
#include "launcher/step/branch.h"
#include "launcher/step/starter.h"
#include "tree/dialer.h"

namespace ramify {

// One child agent, as its parent runs it: the starter's process, the dialling, and then the link.
// It tells the Branch how that goes, and if badly, what the starter had to say.
class Child {
 public:
  struct Context {
    EventLoop& loop;
    Signals& signals;
    Branch& branch;
    std::string search_path;
    Duration start_timeout;
    Duration link_timeout;
    Callback starter_exited;
  };

  Child(const Context& context, tree::Neighbour id, Starter starter, tree::Invitation invitation);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  // Tells the agent, by closing its link, to end itself and all below it. Nothing more is reported.
  void dismiss();
  // The starter has outstayed its dismissal.
  void abandon() const;
  std::optional<pid_t> starter_pid() const { return pid_; }
  void signal_starter(int signal) const;

 private:
  enum class State { starting, linked, failing, over };

  void attempt();
  Status start();
  Status knock();
  void invite(Fd pipe, std::string_view opening);
  void linked(std::unique_ptr<tree::Link> link, tree::Medium medium);
  void starter_exited(int wait_status);
  void read_last_words();
  void await_last_words(std::string cause);
  bool retry(const std::string& cause);
  void fail_now(const std::string& cause);
  std::string explain(const std::string& cause);

  const Context& context_;
  tree::Neighbour id_;
  Starter starter_;
  tree::Invitation invitation_;
  unsigned failures_ = 0;
  State state_ = State::starting;
  Timer timer_;

  std::optional<pid_t> pid_;
  std::optional<int> wait_status_;
  std::optional<Watch> starter_errors_;
  std::string last_words_;
  std::string cause_;

  std::optional<Watch> door_;  // A node daemon's.
  std::optional<tree::Dialer> dialer_;
  std::unique_ptr<tree::Link> link_;
};

}  // namespace ramify
