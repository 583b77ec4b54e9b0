#include "launcher/spec/remote_shell.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "base/environment.h"
#include "base/file.h"
#include "base/text.h"
#include "launcher/spec/node_variables.h"
#include "tree/net/crypto.h"

namespace ramify::spec {
namespace {

constexpr unsigned max_ssh_retries = 6;
constexpr Duration first_retry_delay{100};

// These override what a user may have configured for interactive logins.
constexpr std::array ssh_settings{
    "BatchMode=yes",
    "IgnoreUnknown=*",  // SessionType, StdinNull and ForkAfterAuthentication need OpenSSH 8.7.
    "RemoteCommand=none",
    "PermitLocalCommand=no",    // Its output would mix with the agent's.
    "ExitOnForwardFailure=no",  // Only one of several logins can have a forwarded port.
    "SessionType=default",     "StdinNull=no", "ForkAfterAuthentication=no",
};

bool mentions(std::string_view text, std::string_view phrase) { return text.find(phrase) != npos; }

// Beyond MaxStartups, sshd closes a connection before it has sent its version. A jump host that
// cannot reach the target looks the same, but says so as well.
bool was_dropped_by_sshd(std::string_view errors) {
  return mentions(errors, "_exchange_identification") && !mentions(errors, "open failed") &&
         !mentions(errors, "connect to host") && !mentions(errors, "Could not resolve") &&
         !mentions(errors, "Permission denied") && !mentions(errors, "Host key verification");
}

std::string advice_on_host_key(std::string_view errors, const std::string& shell,
                               const std::string& host) {
  if (mentions(errors, "has changed")) {
    return "The host's key is not the one on record. If your site confirms the change, remove the "
           "old one with 'ssh-keygen -R'";
  }
  return fmt::format(
      "ssh does not know the host's key, and may not ask. Log in once with '{0} {1}', or accept "
      "new keys with RAMIFY_SSH='{0} -o StrictHostKeyChecking=accept-new'",
      shell, host);
}

bool needs_no_quotes(std::string_view word) {
  return std::ranges::all_of(word, [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("/._-+").find(static_cast<char>(c)) != npos;
  });
}

bool is_systems_ssh(const std::string& program, std::string_view search_path) {
  const std::string path =
      program == "ssh" ? find_in_path(program, search_path).value_or("").native() : program;
  return path == "/usr/bin/ssh" || path == "/bin/ssh";
}

}  // namespace

ShellKind kind_of_shell(const std::string& program) {
  const std::string name = std::filesystem::path(program).filename();
  if (name == "ssh") return ShellKind::ssh;
  if (name == "pbs_tmrsh") return ShellKind::pbs_tmrsh;
  if (name == "pbsdsh") return ShellKind::pbsdsh;
  if (name == "blaunch") return ShellKind::blaunch;
  return name == "qrsh" ? ShellKind::qrsh : ShellKind::other;
}

std::vector<std::string> RemoteCommand::login() const {
  std::vector<std::string> all = shell;
  // A site's own wrapper may not know ssh's options.
  if (kind() == ShellKind::ssh) {
    all.insert(all.end(), {"-x", "-T"});
    for (const char* setting : ssh_settings) all.insert(all.end(), {"-o", setting});
    // An agent would take a lingering master for something that its ranks had left behind.
    if (!may_leave_master) all.insert(all.end(), {"-o", "ControlMaster=no"});
  }
  all.push_back(host);
  return all;
}

std::vector<std::string> RemoteCommand::arguments() const {
  if (needs_relay()) {
    std::vector<std::string> relay{executable, "pbs-relay", role, host};
    relay.insert(relay.end(), shell.begin(), shell.end());
    return relay;
  }
  std::vector<std::string> all = login();
  // A site may have the manager run the words with no shell, and plain ones work either way.
  if ((starts_tasks(kind()) && needs_no_quotes(executable)) ||
      std::ranges::count(shell, "-no-shell") + std::ranges::count(shell, "-noshell") > 0) {
    all.insert(all.end(), {executable, role});
  } else {
    all.push_back(fmt::format("exec {} {}", quote_for_login_shell(executable), role));
  }
  return all;
}

std::vector<std::string> RemoteCommand::environment(std::string_view search_path) const {
  std::vector<std::string> entries = current_environment();
  std::erase_if(entries, is_gpu_list);  // blaunch, and ssh with SendEnv, would copy these.
  // The system's ssh may refuse to start with a module's OpenSSL. A preloaded library, such as
  // nss_wrapper, may be meant for ssh too, and may need the path.
  if (find_variable(entries, "LD_PRELOAD").value_or("").empty() &&
      is_systems_ssh(shell.front(), search_path))
    std::erase_if(entries,
                  [](std::string_view entry) { return variable_name(entry) == "LD_LIBRARY_PATH"; });
  return entries;
}

std::string RemoteCommand::advice(std::string_view errors) const {
  const std::string typed = join(shell, " ");
  std::vector<std::string> quoted = shell;
  if (!needs_no_quotes(quoted.front())) quoted.front() = shell_quote(quoted.front());
  const std::string test_command =
      fmt::format("{} {} \"{} --version\"", fmt::join(quoted, " "), host, shell_quote(executable));
  switch (kind()) {
    case ShellKind::pbs_tmrsh:
    case ShellKind::pbsdsh:
      return fmt::format(
          "A task's own errors are in the job's error file. {} needs Ramify at the same path, your "
          "home or working directory, and TCP to this host",
          host);
    case ShellKind::blaunch:
      return fmt::format("Check that this works in the job: {}", test_command);
    case ShellKind::qrsh:
      return fmt::format(
          "Check that the parallel environment has control_slaves TRUE, and that this works in the "
          "job: {}",
          test_command);
    case ShellKind::ssh:
    case ShellKind::other: break;
  }
  if (mentions(errors, "Host key verification failed"))
    return advice_on_host_key(errors, typed, host);
  if (was_dropped_by_sshd(errors)) {
    return fmt::format(
        "A server on the way may limit simultaneous logins (MaxStartups), so try a lower --fanout. "
        "Check that this works without a prompt: {}",
        test_command);
  }
  return "Check that this works without a prompt: " + test_command;
}

std::optional<Duration> RemoteCommand::retry_delay(std::string_view errors,
                                                   unsigned failures) const {
  if (failures > max_ssh_retries || !was_dropped_by_sshd(errors)) return std::nullopt;
  // Hosts that were dropped together must not all return together.
  const Duration delay = first_retry_delay * (1 << (failures - 1));
  const std::uint64_t spread =
      tree::net::digest(fmt::format("{} {}", host, failures)) % delay.count();
  return delay / 2 + Duration(spread);
}

// Even within single quotes, csh expands '!' and fish takes a backslash for an escape.
std::string quote_for_login_shell(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) {
    quoted += c == '\'' || c == '\\' || c == '!' ? fmt::format("'\\{}'", c) : std::string(1, c);
  }
  return quoted + "'";
}

}  // namespace ramify::spec
