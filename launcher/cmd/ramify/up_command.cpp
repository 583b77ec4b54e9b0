#include <unistd.h>

#include <thread>

#include "base/environment.h"
#include "cgroup/delegation.h"
#include "launcher/client/controller_client.h"
#include "launcher/client/inventory_loader.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/foreground_command.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/cmd/ramify/tables.h"
#include "launcher/controller/database.h"
#include "launcher/controller/local_disk.h"
#include "launcher/controller/startup.h"
#include "launcher/controller/state_lock.h"
#include "launcher/spec/enclosing_job.h"
#include "launcher/spec/manager_tools.h"

namespace ramify::cmd::native {
namespace {

using client::ControllerClient;
using client::StateDirectory;
using controller::ControllerMode;
using spec::InvocationContext;

// Another command may start or stop a controller just when this one does.
constexpr int max_start_attempts = 5;
constexpr std::chrono::seconds controller_exit_timeout{5};
// A controller that exits may close its connections before it releases its locks.
constexpr std::chrono::seconds lock_release_timeout{1};

struct UpOptions {
  proto::ClusterConfig cluster;
  ControllerMode mode = ControllerMode::background;
  bool force = false;
};

controller::Records stored_in(const StateDirectory& directory) {
  // The controller will report an error.
  return controller::Database::read_queue(directory.database()).value_or(controller::Records());
}

Result<proto::RpcResponse> call_once(const StateDirectory& directory,
                                     const proto::RpcRequest& request) {
  return directory.endpoint().and_then([&](proto::ControllerEndpoint endpoint) {
    ControllerClient client(std::move(endpoint), ControllerClient::RetryPolicy::while_starting);
    auto response = client.call(request);
    if (response && request.has_down()) client.await_disconnect();
    return response;
  });
}

bool is_up(const StateDirectory& directory) {
  return directory.has_controller() || controller::find_controller_process(directory);
}

bool stays_up(const StateDirectory& directory) {
  for (const TimePoint deadline = Clock::now() + lock_release_timeout; is_up(directory);
       std::this_thread::sleep_for(Duration(5))) {
    if (Clock::now() >= deadline) return true;
  }
  return false;
}

// Returns nothing if the directory has no controller, or if that has exited without an answer.
Result<std::optional<proto::RpcResponse>> call_if_up(const StateDirectory& directory,
                                                     const proto::RpcRequest& request) {
  std::optional<TimePoint> deadline;
  for (; is_up(directory); std::this_thread::sleep_for(Duration(5))) {
    const TimePoint start = Clock::now();
    auto response = call_once(directory, request);
    if (response) return std::move(*response);
    if (response.error().code != ErrorCode::unreachable) return fail(response.error());
    if (!deadline) deadline = start + controller_exit_timeout;
    if (Clock::now() < *deadline || !stays_up(directory)) continue;
    if (const auto pid = controller::find_controller_process(directory)) {
      return fail(
          "process {} is the controller of {}, but does not answer. If it stays so, kill "
          "it and run 'ramify up', which keeps the jobs",
          *pid, directory.path().native());
    }
    return fail(response.error());
  }
  return std::nullopt;
}

// The configuration file may have been removed or broken since the daemons were started.
sched::Inventory inventory_to_take_down(const StateDirectory& directory,
                                        const proto::ClusterConfig& config) {
  if (auto inventory = client::load_inventory(config)) return std::move(*inventory);
  std::vector<sched::Node> nodes;
  for (const proto::NodeRecord& node : stored_in(directory).nodes)
    nodes.push_back({node.name(), node.name()});
  return sched::Inventory(std::move(nodes));
}

Status take_down(const StateDirectory& directory, const InvocationContext& caller) {
  proto::RpcRequest request;
  request.mutable_down();
  // A job's node need not see the directory.
  if (!directory.allocation().empty()) return call_once(directory, request).map([](const auto&) {});
  for (int attempt = 0; attempt < max_start_attempts; ++attempt) {
    const auto response = call_if_up(directory, request);
    if (!response) return fail(response.error());
    if (*response) return {};
    const auto endpoint = directory.endpoint();
    if (!endpoint) return fail(endpoint.error());
    // Only a controller can find the daemons that its predecessor left.
    Status started =
        controller::start_controller({directory,
                                      {controller::own_setup(endpoint->cluster()),
                                       inventory_to_take_down(directory, endpoint->cluster())},
                                      caller,
                                      ControllerMode::shutdown_only});
    if (!started && !directory.has_controller()) return started;
  }
  return fail("the controller keeps ending before it answers. See {}", directory.log().native());
}

// The answer comes when every node has come up or failed to.
Result<std::optional<proto::RpcResponse>> await_nodes(const StateDirectory& directory) {
  proto::RpcRequest request;
  request.mutable_up();
  return call_if_up(directory, request);
}

// Prints a line for each cause of failure.
Status report_nodes_up(const StateDirectory& directory, std::string_view nodes, bool is_quiet) {
  const NodeSummary summary = summarize_nodes(nodes);
  for (const std::string& line : summary.down_reasons) print_error({line});
  if (summary.up == 0) return fail("no node came up");
  if (is_quiet) return {};
  const std::string hint =
      directory.is_found_by_default() ? "" : ". To use it, set RAMIFY_CLUSTER to that";
  print_error({fmt::format("{} up, with the state in {}{}", count_of(summary.up, "node"),
                           directory.path().native(), hint)});
  return {};
}

// With no options, a cluster whose controller has died is served as it was before.
Status complete(proto::ClusterConfig& config,
                const std::optional<proto::ControllerEndpoint>& earlier,
                const StateDirectory& directory, const InvocationContext& caller) {
  if (earlier && config.ByteSizeLong() == 0) {
    config = earlier->cluster();
  } else if (config.file().empty() && config.virtual_count() == 0) {
    config.set_file(
        std::string(find_variable(caller.environment, client::config_variable).value_or("")));
  }
  if (config.ByteSizeLong() == 0) {
    const auto enclosing = spec::find_enclosing_job(caller.environment);
    if (!enclosing) return fail(enclosing.error());
    if (*enclosing) client::add_hosts(**enclosing, config);
  }
  // Jobs that were queued for a cluster's nodes must not be run on its login host instead.
  if (const auto last = directory.last_config(); !earlier && config.ByteSizeLong() == 0 &&
                                                 last.ByteSizeLong() > 0 && last.hosts().empty() &&
                                                 !stored_in(directory).jobs.empty()) {
    config = last;
    print_error({fmt::format("serving {} again, since jobs are queued for it",
                             config.file().empty() ? "the virtual hosts" : config.file())});
  }
  if (!config.file().empty())
    config.set_file(std::filesystem::absolute(config.file()).lexically_normal());
  return {};
}

void warn_of_ssh_in_job(const proto::ClusterConfig& config, const InvocationContext& caller) {
  std::vector<std::string> nodes;
  for (const auto& host : config.hosts()) nodes.push_back(host.name());
  if (const auto shell = spec::choose_remote_shell(nodes, caller); !shell.warning.empty())
    print_error({shell.warning});
}

Status report_up_already(const StateDirectory& directory, UpOptions options,
                         const InvocationContext& caller, std::string_view nodes) {
  const auto served = directory.endpoint();
  if (!served) return fail(served.error());
  proto::ClusterConfig& cluster = options.cluster;
  if (Status completed = complete(cluster, *served, directory, caller); !completed)
    return completed;
  if (options.mode != ControllerMode::background ||
      cluster.SerializeAsString() != served->cluster().SerializeAsString()) {
    const bool can_reload = options.mode == ControllerMode::background && !cluster.file().empty();
    return fail("a cluster is up in {} already. Take it down first, or choose another --state{}",
                directory.path().native(),
                can_reload ? ". 'ramify reload --config' moves it to another file" : "");
  }
  return report_nodes_up(directory, nodes, false).map([&] {
    if (cluster.file().empty()) return;
    print_error(
        {fmt::format("it was up already, and has not read {} again. For that, run "
                     "'ramify reload'",
                     cluster.file())});
  });
}

// Returns whether jobs were running under an earlier controller.
Result<bool> start_cluster(const StateDirectory& directory, UpOptions options,
                           const InvocationContext& caller) {
  const auto earlier = directory.read_endpoint();
  if (!earlier) return fail(earlier.error());
  if (Status completed = complete(options.cluster, *earlier, directory, caller); !completed)
    return fail(completed.error());
  // After 'ramify down' no job runs, whatever a restored database says.
  auto found = controller::check_setup(directory, controller::own_setup(options.cluster),
                                       options.force || !*earlier);
  if (!found) return fail(found.error());
  for (const std::string& notice : found->notices) print_error({notice});
  if (options.cluster.srun().empty()) warn_of_ssh_in_job(options.cluster, caller);
  return controller::start_controller({directory, std::move(found->setup), caller, options.mode})
      .map([&] { return *earlier && found->has_running_jobs; });
}

Status await_new_cluster(const StateDirectory& directory, const InvocationContext& caller,
                         bool is_quiet, bool has_running_jobs) {
  const auto response = await_nodes(directory);
  if (!response) return fail(response.error());
  if (!*response) return fail("the controller has ended. See {}", directory.log().native());
  Status up = report_nodes_up(directory, (*response)->json(), is_quiet);
  if (up) return up;
  // The nodes may only be cut off.
  if (has_running_jobs)
    return fail("{}. The controller waits for them, since jobs ran there", up.error().message);
  return take_down(directory, caller).and_then([&] { return up; });
}

Status bring_up(const StateDirectory& directory, const UpOptions& options,
                const InvocationContext& caller) {
  for (int attempt = 1;; ++attempt) {
    const auto response = await_nodes(directory);
    if (!response) return fail(response.error());
    if (*response) return report_up_already(directory, options, caller, (*response)->json());
    const Result<bool> started = start_cluster(directory, options, caller);
    if (started) {
      return await_new_cluster(directory, caller, options.mode == ControllerMode::with_parent,
                               *started);
    }
    if (attempt == max_start_attempts || !directory.has_controller()) return fail(started.error());
  }
}

Result<int> serve_command(const StateDirectory& directory, const UpOptions& options,
                          InvocationContext caller, Words command) {
  if (const Status up = bring_up(directory, options, caller); !up) return fail(up.error());
  std::erase_if(caller.environment, [](std::string_view entry) {
    return variable_name(entry) == client::allocation_variable;
  });
  set_variables(caller.environment, std::array{fmt::format("{}={}", client::directory_variable,
                                                           directory.path().native())});
  EventLoop loop;
  ForegroundCommand foreground(loop, caller);
  const int status = foreground.run(command).status;
  // The command may have taken it down itself.
  const Status down = directory.has_endpoint() ? take_down(directory, caller) : Status();
  const int own_status = down ? 0 : print_error(down.error());
  return status != 0 ? status : own_status;
}

// The state directory is temporary, so such clusters can run side by side and leave nothing.
Result<int> serve_command_privately(const UpOptions& options, const InvocationContext& caller,
                                    Words command) {
  std::filesystem::path parent = std::filesystem::temp_directory_path();
  if (!controller::check_local_disk(parent)) parent = "/tmp";
  std::string path = parent / "ramify-cluster.XXXXXX";
  if (!mkdtemp(path.data()))
    return fail("cannot make {}: {}. Choose a directory with --state", path, errno_text());
  Result<int> status = serve_command(StateDirectory(path, {}), options, caller, command);
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
  return status;
}

Status check_virtual_hosts(const proto::ClusterConfig& config, const InvocationContext& caller) {
  const bool has_file =
      !config.file().empty() || find_variable(caller.environment, client::config_variable);
  if (config.virtual_count() > 0 && !config.file().empty())
    return fail("with --config, --virtual-hosts takes no number");
  if (config.is_virtual() && config.virtual_count() == 0 && !has_file) {
    return fail("--virtual-hosts needs a number from 1 to {}, or the nodes of a --config file",
                spec::max_virtual_hosts);
  }
  return {};
}

}  // namespace

int up_command(Words arguments) {
  UpOptions options;
  proto::ClusterConfig& config = options.cluster;
  ClusterCommand up("up", "Start a cluster: a controller here, and a daemon on each node.",
                    "[-- COMMAND...]", "ramify-up");
  up.parser().option("--config", "FILE", read_text(*config.mutable_file()),
                     "The nodes, as in slurm.conf (default: this machine)");
  up.parser().count_or_flag(
      "--virtual-hosts", spec::max_virtual_hosts,
      [&](std::optional<std::uint32_t> count) {
        config.set_is_virtual(true);
        config.set_virtual_count(count.value_or(0));
      },
      "Serve the file's nodes here, or this many copies");
  up.parser().flag(
      "--foreground", [&] { options.mode = ControllerMode::foreground; },
      "Be the controller, as a service is, and wait for nodes");
  up.parser().flag("--force", options.force, "Remove or shrink nodes although jobs run on them");
  std::string ssh_arguments;
  declare_ssh_option(up.parser(), ssh_arguments);

  cgroup::Delegation delegation;
  // systemd could not restart a service whose cgroup has given controllers to its children.
  if (getenv_or("RAMIFY_NODE_SCOPE") != "yes") delegation.begin_for_daemons();
  const int status = up.run_with_program(arguments, [&](const auto& command) -> Result<int> {
    if (const Status added = spec::add_ssh_arguments(up.caller().environment, ssh_arguments);
        !added)
      return fail(added.error());
    if (const Status valid = check_virtual_hosts(config, up.caller()); !valid)
      return fail(valid.error());
    if (command.empty())
      return bring_up(up.directory(), options, up.caller()).map([] { return 0; });
    if (arguments.size() == command.size() ||
        *(arguments.end() - 1 - std::ssize(command)) != "--") {
      return fail("unexpected {}. Name a file with --config, or put '--' before a command",
                  quote(command.front()));
    }
    if (std::exchange(options.mode, ControllerMode::with_parent) == ControllerMode::foreground)
      return fail("--foreground takes no command. Leave out one of the two");
    return up.directory().was_named() ? serve_command(up.directory(), options, up.caller(), command)
                                      : serve_command_privately(options, up.caller(), command);
  });
  delegation.end();
  return status;
}

int down_command(Words arguments) {
  ClusterCommand down("down", "End the running jobs, the daemons and the controller.", "",
                      "ramify-up");
  return down.run(arguments, 0, 0, [&](const auto&) {
    return take_down(down.directory(), down.caller()).map([] { return 0; });
  });
}

}  // namespace ramify::cmd::native
