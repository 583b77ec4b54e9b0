#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "launcher/step/host_names.h"
#include "launcher/step/messages.pb.h"
#include "launcher/step/remote_shell.h"
#include "tree/handshake.h"

namespace ramify {

// How Ramify gets onto a host: a command whose standard input and output reach it there, or a
// connection to the host's node daemon.
struct Starter {
  std::vector<std::string> command;
  std::string name;        // What messages call it.
  std::string advice;      // What to try if it fails, unless it is remote.
  bool is_keeper = false;  // The command is the keeper itself, on this machine.
  // PBS finds a job's processes by their session, so a keeper there must not start its own.
  bool stays_in_session = false;
  std::optional<RemoteCommand> remote;  // What `command` stands for, if it uses the remote shell.

  // In place of a command.
  std::string address;
  std::uint16_t port = 0;
  std::string knock;

  // If this is ssh in place of a manager's tool, how that failed.
  std::string tool_failure;

  // Adds what to try, now that it has failed and printed `errors`.
  std::string explain(const std::string& failure, std::string_view errors) const;
  // What to start next, if anything, now that it has failed.
  std::optional<Starter> fallback(std::string failure) const;
  // Once it has succeeded, tells the user if it was a fallback.
  void warn_of_fallback() const;
};

// The ways onto one world's hosts.
struct Roads {
  wire::Plan::Tree tree;
  wire::Lease lease;
  std::vector<std::string> host_names;
  HostId first_host{};
};

tree::Invitation make_invitation(const Roads& roads, const tree::Secret& secret, Range subtree);
// For the agent that the invitation is for.
Starter choose_starter(const Roads& roads, const tree::Invitation& invitation, bool by_launcher);

// Runs "ramify ROLE" on another host.
Starter ssh_starter(const wire::Plan::Tree& tree, const std::string& address, std::string_view role,
                    bool may_leave_master);

void set_remote_shell(wire::Plan::Tree& tree, const RemoteShell& shell,
                      const std::vector<std::string>& environment);
// Whether the remote shell is a resource manager's. Only the job's first node can rely on that: it
// alone has the node file, and a task may not be allowed to start others.
bool starts_tasks(const wire::Plan::Tree& tree);

// The last few lines that a starter printed, as one.
std::string gist_of(std::string_view text);

}  // namespace ramify
