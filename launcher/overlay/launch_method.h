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

// How a process is started on a host: by a command whose standard input and output reach it there,
// or by a connection to the host's node daemon.
struct LaunchMethod {
  std::vector<std::string> command;
  std::string name;        // What messages call it.
  std::string advice;      // What to try if it fails, unless it is remote.
  bool is_keeper = false;  // The command is the keeper itself, on this machine.
  // PBS finds a job's processes by their session, so a keeper there must not start its own.
  bool stays_in_session = false;
  std::optional<spec::RemoteCommand> remote;  // Set if `command` runs the remote shell.
  // The words that put "ramify bring" before that shell. There are none if that is forbidden.
  std::vector<std::string> bring_command;
  bool brings = false;  // `command` begins with them.

  // These are used if there is no command.
  std::string address;
  std::uint16_t port = 0;
  std::string launch_request;

  // If ssh is the fallback for a resource manager's tool, this says how the tool failed.
  std::string tool_failure;

  // Puts `tool_failure`, if there is one, before the method's own failure.
  std::string with_tool_failure(const std::string& failure) const;
  // Returns what to try after the method has failed and printed `errors`.
  std::string advice_for(std::string_view errors) const;
  // Returns the whole message: the failure, and then the advice.
  std::string explain(const std::string& failure, std::string_view errors) const;
  // Returns the method to try after this one has failed, if there is any.
  std::optional<LaunchMethod> fallback(std::string failure) const;
  // Returns the method that brings Ramify, if this one has ended as it does where a host lacks it.
  std::optional<LaunchMethod> bringing(int wait_status, std::string_view errors) const;
  // Returns the whole message, if this method has ended because it could not bring Ramify.
  std::optional<std::string> failure_to_bring(int wait_status, std::string_view errors) const;
  // Warns the user if the method that has just succeeded was a fallback.
  void warn_of_fallback() const;
};

tree::net::BootstrapRequest make_bootstrap_request(const proto::LaunchPlan& plan,
                                                   const tree::net::Secret& secret, Range subtree);
// Chooses the method for the first host of the bootstrap request's subtree.
LaunchMethod choose_launch_method(const proto::LaunchPlan& plan, const std::string& host_name,
                                  const tree::net::BootstrapRequest& bootstrap, bool by_launcher);

// Runs "ramify ROLE" on another host.
LaunchMethod ssh_method(const proto::LaunchPlan::Tree& tree, const std::string& address,
                        std::string_view role, bool may_leave_master, std::uint16_t port = 0);

// Quotes the last few lines that a launch command printed, on one line.
std::string tail_lines(std::string_view text);

// The bytes that a node daemon or a Slurm proxy reads from a new connection.
std::string encode_launch_request(const proto::LaunchRequest& request, std::string_view secret);

}  // namespace ramify::overlay
