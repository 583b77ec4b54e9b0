#include "launcher/overlay/launch_method.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <filesystem>
#include <utility>

#include "base/bytes.h"
#include "base/environment.h"
#include "base/fd.h"
#include "base/step_result.h"
#include "base/text.h"
#include "base/version.h"
#include "launcher/spec/brought_ramify.h"
#include "launcher/spec/plan.h"
#include "tree/shape.h"

namespace ramify::overlay {
namespace {

bool is_on_launchers_host(const proto::LaunchPlan::Tree& tree, Range subtree) {
  return load_ranges<HostId>(tree.launcher_hosts()).contains(tree::root_of(subtree));
}

// Within a terminal's session, a rank that read from it would be stopped without a message.
bool has_terminal() { return bool(Fd(open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC))); }

// Unless a fabric is asked for, the connection becomes the link.
LaunchMethod daemon_method(const proto::LaunchPlan& plan, const proto::LaunchPlan::Host& host,
                           const tree::net::BootstrapRequest& bootstrap) {
  const proto::StepCredential& credential = plan.credential();
  const proto::NodeEndpoint& endpoint = host.has_standby() ? host.standby() : host.endpoint();
  LaunchMethod method{.name = host.has_standby() ? "its standby agent" : "its Slurm proxy",
                      .advice = "Check that the job's nodes reach each other over TCP",
                      .address = endpoint.address(),
                      .port = static_cast<std::uint16_t>(endpoint.port())};
  if (plan.has_credential() && !credential.via_slurm_proxy()) {
    method.name = "its node daemon";
    method.advice = "See 'ramify nodes'";
  }
  proto::LaunchRequest launch_request;
  launch_request.set_node(endpoint.node());
  launch_request.set_job(credential.job());
  launch_request.set_step(credential.step());
  launch_request.set_bootstrap(tree::net::encode(bootstrap));
  launch_request.set_version(std::string(version()));
  launch_request.set_executable(plan.tree().executable());
  method.launch_request = encode_launch_request(
      launch_request, host.has_standby() ? plan.tree().standby_secret() : credential.secret());
  return method;
}

// A resource manager's tool may run no shell, or carry no streams.
bool can_bring(const LaunchMethod& method) {
  return method.remote && !spec::starts_tasks(method.remote->kind()) &&
         !method.bring_command.empty() && !method.brings;
}

LaunchMethod with_bring_command(LaunchMethod method, const spec::RemoteCommand& remote) {
  const std::vector<std::string> login = remote.login();
  method.command = method.bring_command;
  method.command.insert(method.command.end(), login.begin(), login.end());
  method.brings = true;
  return method;
}

// Every release refuses a parent of another version in these words, and with no status of its own.
bool has_other_version(std::string_view errors) {
  return errors.find("but its parent has") != npos;
}

LaunchMethod remote_method(spec::RemoteCommand remote) {
  if (remote.port != 0 && !spec::starts_tasks(remote.kind())) {
    // ssh heeds the first port that it is given. A wrapper's own words must stay together.
    const bool is_ssh = remote.kind() == spec::ShellKind::ssh;
    remote.shell.insert(is_ssh ? remote.shell.begin() + 1 : remote.shell.end(),
                        {"-p", std::to_string(remote.port)});
  }
  return {.command = remote.arguments(),
          .name = std::filesystem::path(remote.shell.front()).filename(),
          .remote = remote};
}

}  // namespace

std::string encode_launch_request(const proto::LaunchRequest& request, std::string_view secret) {
  const std::string encrypted =
      tree::net::encrypt_message(tree::net::to_secret(secret), request.SerializeAsString());
  std::string bytes;
  append_integer(bytes, static_cast<std::uint16_t>(encrypted.size()));
  return bytes + encrypted;
}

std::string LaunchMethod::with_tool_failure(const std::string& failure) const {
  if (tool_failure.empty()) return failure;
  return fmt::format("{}. Ramify then tried ssh, but {}", tool_failure, failure);
}

std::string LaunchMethod::advice_for(std::string_view errors) const {
  if (!tool_failure.empty()) return "";
  if (!remote) return advice;
  if (brings && errors.empty())
    return "Ramify was being brought there, which takes a while on a slow network";
  const bool would_bring = bring_command.empty() && !spec::starts_tasks(remote->kind()) &&
                           (has_other_version(errors) || errors.find(remote->executable) != npos);
  if (!would_bring) return remote->advice(errors);
  return fmt::format("{} forbids sending Ramify there. {}", spec::bring_variable,
                     remote->advice(errors));
}

std::string LaunchMethod::explain(const std::string& failure, std::string_view errors) const {
  const std::string next = advice_for(errors);
  return with_tool_failure(failure) + (next.empty() ? "" : ". " + next);
}

std::optional<LaunchMethod> LaunchMethod::fallback(std::string failure) const {
  if (!remote || !remote->falls_back_to_ssh) return std::nullopt;
  spec::RemoteCommand ssh = *remote;
  ssh.shell = {"ssh"};
  ssh.shell.insert(ssh.shell.end(), ssh.fallback_arguments.begin(), ssh.fallback_arguments.end());
  ssh.falls_back_to_ssh = false;
  LaunchMethod method = remote_method(ssh);
  method.bring_command = bring_command;
  method.tool_failure = std::move(failure);
  return method;
}

// csh exits with 1 if it finds no program, as the loader does if the C library is too old.
std::optional<LaunchMethod> LaunchMethod::bringing(int wait_status, std::string_view errors) const {
  if (!remote || !can_bring(*this) || !WIFEXITED(wait_status)) return std::nullopt;
  const int code = WEXITSTATUS(wait_status);
  const bool lacks_ramify = code == status::not_found || code == status::cannot_run ||
                            (code == 1 && errors.find(remote->executable) != npos) ||
                            (code == status::own_failure && has_other_version(errors));
  return lacks_ramify ? std::optional(with_bring_command(*this, *remote)) : std::nullopt;
}

std::optional<std::string> LaunchMethod::failure_to_bring(int wait_status,
                                                          std::string_view errors) const {
  constexpr std::string_view prefix = "ramify: ";
  const auto lines = words(errors, "\r\n");
  if (!brings || wait_status != W_EXITCODE(spec::not_brought_status, 0) || lines.empty())
    return std::nullopt;
  const std::size_t start = lines.back().find(prefix);
  if (start == npos) return std::nullopt;
  return with_tool_failure(fmt::format("Ramify {} cannot be brought there: {}", version(),
                                       printable(lines.back().substr(start + prefix.size()))));
}

void LaunchMethod::warn_of_fallback() const {
  static bool has_warned = false;  // A tool that refuses one host usually refuses all.
  if (!remote || tool_failure.empty() || std::exchange(has_warned, true)) return;
  print_error({fmt::format(
      "ssh starts the ranks on {}, outside the job's limits and accounting, since {}. Set "
      "RAMIFY_SSH=ssh if ssh is intended",
      remote->host, tool_failure)});
}

tree::net::BootstrapRequest make_bootstrap_request(const proto::LaunchPlan& plan,
                                                   const tree::net::Secret& secret, Range subtree) {
  const proto::LaunchPlan::Tree& tree = plan.tree();
  tree::net::BootstrapRequest bootstrap{secret, subtree, tree::net::ListenScope::pipe_only};
  const bool connects =
      plan.has_credential() || spec::host_in(plan, tree::root_of(subtree)).has_standby();
  if (tree.pipe_only() || is_on_launchers_host(tree, subtree) || (connects && !tree.over_fabric()))
    return bootstrap;
  bootstrap.scope =
      tree.virtual_hosts() ? tree::net::ListenScope::loopback : tree::net::ListenScope::network;
  if (tree.over_fabric())
    bootstrap.fabric.emplace(tree.fabric_settings().begin(), tree.fabric_settings().end());
  return bootstrap;
}

LaunchMethod choose_launch_method(const proto::LaunchPlan& plan, const std::string& host_name,
                                  const tree::net::BootstrapRequest& bootstrap, bool by_launcher) {
  const proto::LaunchPlan::Tree& tree = plan.tree();
  const proto::LaunchPlan::Host& host = spec::host_in(plan, tree::root_of(bootstrap.subtree));
  if (plan.has_credential() || host.has_standby()) return daemon_method(plan, host, bootstrap);
  if (tree.virtual_hosts() || is_on_launchers_host(tree, bootstrap.subtree)) {
    return {.command = {tree.executable(), "agent"},
            .name = "its keeper",
            .is_keeper = true,
            .stays_in_session = spec::starts_tasks(tree) && !has_terminal()};
  }
  return ssh_method(tree, host.address().empty() ? host_name : host.address(), "agent", by_launcher,
                    static_cast<std::uint16_t>(host.ssh_port()));
}

LaunchMethod ssh_method(const proto::LaunchPlan::Tree& tree, const std::string& address,
                        std::string_view role, bool may_leave_master, std::uint16_t port) {
  LaunchMethod method = remote_method(
      {.shell = {tree.remote_shell().begin(), tree.remote_shell().end()},
       .host = address,
       .executable = tree.executable(),
       .role = std::string(role),
       .may_leave_master = may_leave_master,
       .falls_back_to_ssh = tree.falls_back_to_ssh(),
       .port = port,
       .fallback_arguments = {tree.fallback_arguments().begin(), tree.fallback_arguments().end()}});
  if (!tree.has_bringing()) return method;
  method.bring_command = {"/proc/self/exe",        "bring",
                          tree.executable(),       std::string(role),
                          tree.bringing().cache(), tree.bringing().cache_limit(),
                          tree.search_path()};
  // A host may have the same path in its own cache, which must be checked before it is run.
  if (!spec::entry_of(tree.executable()) || !method.remote || !can_bring(method)) return method;
  return with_bring_command(method, *method.remote);
}

std::string tail_lines(std::string_view text) {
  constexpr std::size_t shown_lines = 3;
  auto lines = words(text, "\r\n");
  std::erase_if(lines, [](std::string_view line) { return trim(line).empty(); });
  std::string tail;
  for (std::string_view line : std::span(lines).last(std::min(lines.size(), shown_lines))) {
    if (line.starts_with("ramify: ")) line.remove_prefix(line.find(' '));
    tail += fmt::format("{}{}", tail.empty() ? "" : ", ", quote(trim(line)));
  }
  return tail;
}

}  // namespace ramify::overlay
