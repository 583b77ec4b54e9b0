#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/duration.h"

// Remote shells: ssh, and the resource managers' tools that run a command on another host.

namespace ramify::spec {

// A program's name tells its kind. The last four belong to resource managers.
enum class ShellKind { ssh, other, pbs_tmrsh, pbsdsh, blaunch, qrsh };

ShellKind kind_of_shell(const std::string& program);
inline bool starts_tasks(ShellKind kind) {
  return kind != ShellKind::ssh && kind != ShellKind::other;
}

struct RemoteShell {
  std::vector<std::string> command{"ssh"};
  // A manager's tool that Ramify chose may refuse where ssh works, so ssh is tried after it.
  bool falls_back_to_ssh = false;
  std::vector<std::string> fallback_arguments;  // The user's arguments for that ssh.
};

// Runs "EXECUTABLE ROLE" on a host, with standard input and output connected to the caller's.
struct RemoteCommand {
  std::vector<std::string> shell;  // With the user's options.
  std::string host;
  std::string executable;
  std::string role;
  bool may_leave_master = false;  // For ssh's connection sharing.
  bool falls_back_to_ssh = false;
  std::uint16_t port = 0;  // Of the host's ssh server, if a hostfile names it.
  std::vector<std::string> fallback_arguments;

  ShellKind kind() const { return kind_of_shell(shell.front()); }
  bool needs_relay() const { return kind() == ShellKind::pbs_tmrsh || kind() == ShellKind::pbsdsh; }
  std::vector<std::string> arguments() const;
  // Those up to the host, after which a command follows. PBS's tools have none.
  std::vector<std::string> login() const;
  // This process's environment, less what must not reach the shell or the other host.
  std::vector<std::string> environment(std::string_view search_path) const;
  // What the user might try after the shell has failed and printed `errors`.
  std::string advice(std::string_view errors) const;
  // How long to wait after so many failures, if the latest was a busy server's and is worth a
  // retry.
  std::optional<Duration> retry_delay(std::string_view errors, unsigned failures) const;
};

// Quotes the text as one word for sh, csh and fish alike, since any of them may be the user's login
// shell.
std::string quote_for_login_shell(std::string_view text);

}  // namespace ramify::spec
