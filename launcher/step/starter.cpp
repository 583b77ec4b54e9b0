#include "launcher/step/starter.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <filesystem>
#include <utility>

#include "base/bytes.h"
#include "base/fd.h"
#include "base/text.h"
#include "launcher/step/variables.h"
#include "launcher/step/verdict.h"
#include "tree/shape.h"

namespace ramify {
namespace {

bool is_on_launchers_host(const wire::Plan::Tree& tree, Range subtree) {
  return load_bounds<HostId>(tree.launcher_hosts()).contains(tree::root_of(subtree));
}

// Within a terminal's session, a rank that read from it would be stopped in silence.
bool has_terminal() { return bool(Fd(open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC))); }

Starter fork_starter(const wire::Plan::Tree& tree) {
  return {.command = {tree.executable(), "agent"},
          .name = "its keeper",
          .is_keeper = true,
          .stays_in_session = starts_tasks(tree) && !has_terminal()};
}

// Unless a fabric is asked for, the connection becomes the link.
Starter daemon_starter(const wire::Lease& lease, const wire::Lease::Door& door,
                       const tree::Invitation& invitation) {
  Starter starter{.name = lease.by_porters() ? "its porter" : "its node daemon",
                  .advice = lease.by_porters()
                                ? "Check that the job's nodes reach each other over TCP"
                                : "See 'ramify nodes'",
                  .address = door.address(),
                  .port = static_cast<std::uint16_t>(door.port())};
  wire::Knock knock;
  knock.set_node(door.node());
  knock.set_job(lease.job());
  knock.set_step(lease.step());
  *knock.mutable_allotment() = door.allotment();
  knock.set_invitation(encode(invitation));
  const std::string box =
      tree::seal_box(tree::to_secret(lease.secret()), knock.SerializeAsString());
  append_integer(starter.knock, static_cast<std::uint16_t>(box.size()));
  starter.knock += box;
  return starter;
}

Starter remote_starter(const RemoteCommand& remote) {
  return {.command = remote.arguments(),
          .name = std::filesystem::path(remote.shell.front()).filename(),
          .remote = remote};
}

}  // namespace

std::string Starter::explain(const std::string& failure, std::string_view errors) const {
  if (!tool_failure.empty())
    return fmt::format("{}. Ramify then tried ssh, but {}", tool_failure, failure);
  const std::string next = remote ? remote->advice(errors) : advice;
  return next.empty() ? failure : fmt::format("{}. {}", failure, next);
}

std::optional<Starter> Starter::fallback(std::string failure) const {
  if (!remote || !remote->falls_back_to_ssh) return std::nullopt;
  RemoteCommand ssh = *remote;
  ssh.shell = {"ssh"};
  ssh.falls_back_to_ssh = false;
  Starter starter = remote_starter(ssh);
  starter.tool_failure = std::move(failure);
  return starter;
}

void Starter::warn_of_fallback() const {
  static bool has_warned = false;  // A tool that refuses one host usually refuses all.
  if (!remote || tool_failure.empty() || std::exchange(has_warned, true)) return;
  complain({fmt::format(
      "ssh starts the ranks on {}, outside the job's limits and accounting, since {}. Set "
      "RAMIFY_SSH=ssh if ssh is intended",
      remote->host, tool_failure)});
}

tree::Invitation make_invitation(const Roads& roads, const tree::Secret& secret, Range subtree) {
  const wire::Plan::Tree& tree = roads.tree;
  tree::Invitation invitation{secret, subtree, tree::Reach::pipe_only};
  if (tree.pipe_only() || is_on_launchers_host(tree, subtree) ||
      (!roads.lease.doors().empty() && !tree.over_fabric()))
    return invitation;
  invitation.reach = tree.virtual_hosts() ? tree::Reach::loopback : tree::Reach::network;
  if (tree.over_fabric())
    invitation.fabric.emplace(tree.fabric_settings().begin(), tree.fabric_settings().end());
  return invitation;
}

Starter choose_starter(const Roads& roads, const tree::Invitation& invitation, bool by_launcher) {
  const auto& [tree, lease, host_names, first_host] = roads;
  const auto place = static_cast<int>(invitation.subtree.first - number(first_host));
  if (!lease.doors().empty()) return daemon_starter(lease, lease.doors(place), invitation);
  if (tree.virtual_hosts() || is_on_launchers_host(tree, invitation.subtree))
    return fork_starter(tree);
  const std::string& address = tree.addresses().empty() ? host_names[place] : tree.addresses(place);
  return ssh_starter(tree, address, "agent", by_launcher);
}

Starter ssh_starter(const wire::Plan::Tree& tree, const std::string& address, std::string_view role,
                    bool may_leave_master) {
  return remote_starter({.shell = {tree.remote_shell().begin(), tree.remote_shell().end()},
                         .host = address,
                         .executable = tree.executable(),
                         .role = std::string(role),
                         .may_leave_master = may_leave_master,
                         .falls_back_to_ssh = tree.falls_back_to_ssh()});
}

void set_remote_shell(wire::Plan::Tree& tree, const RemoteShell& shell,
                      const std::vector<std::string>& environment) {
  tree.mutable_remote_shell()->Add(shell.command.begin(), shell.command.end());
  tree.set_falls_back_to_ssh(shell.falls_back_to_ssh);
  tree.set_search_path(std::string(search_path_of(environment)));
}

bool starts_tasks(const wire::Plan::Tree& tree) {
  return !tree.remote_shell().empty() && starts_tasks(kind_of_shell(tree.remote_shell(0)));
}

std::string gist_of(std::string_view text) {
  constexpr std::size_t shown_lines = 3;
  auto lines = words(text, "\r\n");
  std::erase_if(lines, [](std::string_view line) { return trim(line).empty(); });
  std::string gist;
  for (std::string_view line : std::span(lines).last(std::min(lines.size(), shown_lines))) {
    if (line.starts_with("ramify: ")) line.remove_prefix(line.find(' '));
    gist += fmt::format("{}{}", gist.empty() ? "" : ", ", quote(trim(line)));
  }
  return gist;
}

}  // namespace ramify
