#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "launcher/spec/host_names.h"
#include "launcher/spec/messages.pb.h"
#include "launcher/spec/remote_shell.h"
#include "tree/net/bootstrap.h"

namespace ramify::overlay {

// How Ramify gets onto a host: a command whose standard input and output reach it there, or a
// connection to the host's node daemon.
struct LaunchMethod {
  std::vector<std::string> command;
  std::string name;        // What messages call it.
  std::string advice;      // What to try if it fails, unless it is remote.
  bool is_keeper = false;  // The command is the keeper itself, on this machine.
  // PBS finds a job's processes by their session, so a keeper there must not start its own.
  bool stays_in_session = false;
  std::optional<spec::RemoteCommand>
      remote;  // What `command` stands for, if it uses the remote shell.

  // In place of a command.
  std::string address;
  std::uint16_t port = 0;
  std::string launch_request;

  // If this is ssh in place of a manager's tool, how that failed.
  std::string tool_failure;

  // These describe a failure of the method, which printed `errors`. The third joins the first two.
  std::string with_tool_failure(const std::string& failure) const;
  std::string advice_for(std::string_view errors) const;
  std::string explain(const std::string& failure, std::string_view errors) const;
  // What to start next, if anything, now that it has failed.
  std::optional<LaunchMethod> fallback(std::string failure) const;
  // Once it has succeeded, tells the user if it was a fallback.
  void warn_of_fallback() const;
};

// The ways onto one world's hosts.
struct LaunchTargets {
  proto::LaunchPlan::Tree tree;
  proto::StepCredential credential;
  std::vector<std::string> host_names;
  HostId first_host{};
};

tree::net::BootstrapRequest make_bootstrap_request(const LaunchTargets& targets,
                                                   const tree::net::Secret& secret, Range subtree);
// For the agent that the invitation is for.
LaunchMethod choose_launch_method(const LaunchTargets& targets,
                                  const tree::net::BootstrapRequest& bootstrap, bool by_launcher);

// Runs "ramify ROLE" on another host.
LaunchMethod ssh_method(const proto::LaunchPlan::Tree& tree, const std::string& address,
                        std::string_view role, bool may_leave_master);

// The last few lines that a starter printed, as one.
std::string tail_lines(std::string_view text);

}  // namespace ramify::overlay
