#include "launcher/cmd/ramify/reload.h"

#include <array>
#include <filesystem>
#include <string>
#include <thread>
#include <utility>

#include "base/environment.h"
#include "base/file.h"
#include "base/step_result.h"
#include "base/version.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/controller/backup.h"
#include "launcher/controller/startup.h"
#include "launcher/controller/state_lock.h"
#include "launcher/spec/manager_tools.h"

namespace ramify::cmd::native {
namespace {

// An older controller stored nothing of how it reaches the nodes, but its process shows that. It
// was forked by 'ramify up', and has that command's arguments.
Status copy_remote_shell(pid_t pid, std::vector<std::string>& environment) {
  const std::string variables = read_file(fmt::format("/proc/{}/environ", pid)).value_or("");
  for (const std::string_view entry : split(variables, '\0')) {
    if (entry.starts_with("RAMIFY_SSH")) set_variables(environment, std::array{std::string(entry)});
  }
  constexpr std::string_view option = "--ssh-args=";
  const std::string command = read_file(fmt::format("/proc/{}/cmdline", pid)).value_or("");
  std::string arguments;
  for (std::string_view previous; const std::string_view word : split(command, '\0')) {
    if (word == "--") break;
    if (previous == "--ssh-args") arguments += fmt::format("{} ", word);
    if (word.starts_with(option)) arguments += fmt::format("{} ", word.substr(option.size()));
    previous = word;
  }
  return spec::add_ssh_arguments(environment, arguments);
}

// A controller that cannot reload itself is stopped, and another is started in its place.
Result<proto::ReloadResult> replace_older_controller(const client::StateDirectory& directory,
                                                     const proto::ReloadRequest& request,
                                                     spec::InvocationContext caller) {
  const auto endpoint = directory.endpoint();
  if (!endpoint) return fail(endpoint.error());
  const auto pid = controller::find_controller_process(directory);
  // In a job, the new controller would end with that job.
  if (!pid || !directory.allocation().empty()) {
    return fail(
        "the controller is an older Ramify's, which must be replaced. Run 'ramify reload' "
        "on its host, outside any job");
  }
  proto::ClusterConfig cluster = endpoint->cluster();
  controller::change_file(cluster, request.file());
  auto found = controller::check_setup(directory, controller::own_setup(cluster), request.force());
  if (!found) return fail("nothing was reloaded: {}", found.error().message);
  if (const Status copied = copy_remote_shell(*pid, caller.environment); !copied)
    return fail(copied.error());

  const Status started = controller::start_controller(
      {directory, std::move(found->setup), caller, controller::ControllerMode::background, *pid});
  if (!started) {
    return fail("the new controller did not start: {}. The jobs run on; 'ramify up' tries again",
                started.error().message);
  }
  proto::RpcRequest up;
  up.mutable_up();
  return call_controller(directory, up).map([&](const proto::RpcResponse& response) {
    proto::ReloadResult result;
    result.mutable_notices()->Add(found->notices.begin(), found->notices.end());
    result.set_nodes(response.json());
    return result;
  });
}

Result<proto::ReloadResult> request_reload(const client::StateDirectory& directory,
                                           const proto::ReloadRequest& request,
                                           const spec::InvocationContext& caller) {
  proto::RpcRequest rpc;
  *rpc.mutable_reload() = request;
  for (const TimePoint deadline = Clock::now() + std::chrono::seconds(5);;
       std::this_thread::sleep_for(Duration(20))) {
    const auto response = call_controller(directory, rpc);
    if (response) return response->reloaded();
    const bool is_older = response.error().code == ErrorCode::other && directory.endpoint();
    if (!is_older) return fail(response.error());
    // Another reload may be replacing that controller just now. Only its successor holds the
    // socket.
    Result<proto::ReloadResult> replaced = fail(response.error());
    if (!directory.connect_to_holder())
      replaced = replace_older_controller(directory, request, caller);
    if (replaced || Clock::now() > deadline || !directory.connect_to_holder()) return replaced;
  }
}

}  // namespace

Result<NodeSummary> reload_cluster(const client::StateDirectory& directory,
                                   proto::ReloadRequest request,
                                   const spec::InvocationContext& caller) {
  request.set_executable(controller::own_setup({}).installed_path());
  if (!request.file().empty())
    request.set_file(std::filesystem::absolute(request.file()).lexically_normal());
  const auto result = request_reload(directory, request, caller);
  if (!result) return fail(result.error());
  if (!result->error().empty()) return fail("{}", result->error());
  for (const std::string& notice : result->notices()) print_error({notice});
  NodeSummary summary = summarize_nodes(result->nodes());
  for (const std::string& line : summary.down_reasons) print_error({line});
  return summary;
}

int reload_command(Words arguments) {
  proto::ReloadRequest request;
  ClusterCommand reload("reload", "Move a cluster to its file as it is now, and to this Ramify.",
                        "", "ramify-up");
  reload.parser().option("--config", "FILE", read_text(*request.mutable_file()),
                         "Serve this file from now on");
  reload.parser().flag(
      "--force", [&] { request.set_force(true); },
      "Remove or shrink nodes although jobs run on them");
  return reload.run(arguments, 0, 0, [&](const auto&) {
    return reload_cluster(reload.directory(), request, reload.caller())
        .map([](const NodeSummary& summary) {
          print_error({fmt::format("reloaded, with Ramify {} and {} up", version(),
                                   count_of(summary.up, "node"))});
          return 0;
        });
  });
}

int backup_command(Words arguments) {
  ClusterCommand backup("backup", "Copy the queue and its history, even while the cluster is up.",
                        "FILE", "ramify-up");
  return backup.run(arguments, 1, 1, [&](const auto& operands) {
    return controller::back_up(backup.directory(), operands.front()).map([] { return 0; });
  });
}

}  // namespace ramify::cmd::native
