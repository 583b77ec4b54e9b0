#include <unistd.h>

#include "launcher/cli/cluster_command.h"
#include "launcher/cli/commands.h"
#include "launcher/cli/tables.h"
#include "launcher/cluster/controller.h"
#include "launcher/cluster/database.h"
#include "launcher/cluster/session.h"
#include "launcher/cluster/survey.h"
#include "launcher/process/foreground.h"
#include "launcher/site/managers.h"
#include "launcher/site/surroundings.h"
#include "launcher/step/variables.h"

namespace ramify {
namespace {

using cluster::Session;
using cluster::StateFolder;

cluster::Records stored_in(const StateFolder& folder) {
  if (std::error_code absent; !std::filesystem::exists(folder.database(), absent)) return {};
  auto database = cluster::Database::open(folder.database());
  return database ? database->load() : cluster::Records();  // The controller will say why not.
}

// The file may have gone, or gained a mistake, since the daemons were started.
sched::Inventory inventory_to_take_down(const StateFolder& folder,
                                        const cluster::wire::Setup& setup) {
  if (auto inventory = cluster::inventory_for(setup)) return std::move(*inventory);
  std::vector<sched::Node> nodes;
  for (const cluster::wire::Node& node : stored_in(folder).nodes)
    nodes.push_back({node.name(), node.name()});
  return sched::Inventory(std::move(nodes));
}

Status take_down(const StateFolder& folder, const Caller& caller) {
  auto contact = folder.contact();
  if (!contact) return fail(contact.error());
  // Only a controller can find the daemons that its predecessor left.
  if (folder.allocation().empty() && !folder.has_controller()) {
    Status started =
        cluster::start_controller({.folder = folder,
                                   .setup = contact->setup(),
                                   .inventory = inventory_to_take_down(folder, contact->setup()),
                                   .caller = caller,
                                   .only_to_go_down = true});
    if (!started) return started;
    contact = folder.contact();
    if (!contact) return fail(contact.error());
  }
  Session session(std::move(*contact), Session::Patience::brief);
  cluster::wire::Call call;
  call.mutable_down();
  return session.ask(call).map([&](const auto&) { session.await_hang_up(); });
}

// Returns when every node has come up or failed to, with a line on each cause of that.
Status await_nodes(const StateFolder& folder, bool is_quiet) {
  cluster::wire::Call call;
  call.mutable_up();
  const auto answer = folder.contact().and_then([&](cluster::wire::Contact contact) {
    return Session(std::move(contact), Session::Patience::brief).ask(call);
  });
  if (!answer) return fail(answer.error());
  const Muster muster = take_muster(answer->json());
  for (const std::string& absence : muster.absences) complain({absence});
  if (muster.up == 0) return fail("no node came up");
  if (is_quiet) return {};
  const std::string hint =
      folder.is_found_by_default() ? "" : ". To use it, set RAMIFY_CLUSTER to that";
  complain({fmt::format("{} up, with the state in {}{}", count_of(muster.up, "node"),
                        folder.path().native(), hint)});
  return {};
}

// With no options, a cluster whose controller has died is served as it was before.
Status complete(cluster::wire::Setup& setup, const std::optional<cluster::wire::Contact>& earlier,
                const StateFolder& folder, const Caller& caller) {
  if (earlier && setup.ByteSizeLong() == 0) {
    setup = earlier->setup();
  } else if (setup.config().empty() && setup.virtual_count() == 0) {
    setup.set_config(
        std::string(find_variable(caller.environment, cluster::config_variable).value_or("")));
  }
  if (setup.ByteSizeLong() == 0) {
    const auto around = site::find_surroundings(caller.environment);
    if (!around) return fail(around.error());
    if (*around) describe(**around, setup);
  }
  // Jobs that were queued for a cluster's nodes must not find themselves on its login host.
  if (const auto last = folder.last_setup(); !earlier && setup.ByteSizeLong() == 0 &&
                                             last.ByteSizeLong() > 0 && last.hosts().empty() &&
                                             !stored_in(folder).jobs.empty()) {
    setup = last;
    complain({fmt::format("serving {} again, since jobs are queued for it",
                          setup.config().empty() ? "the virtual hosts" : setup.config())});
  }
  if (!setup.config().empty())
    setup.set_config(std::filesystem::absolute(setup.config()).lexically_normal());
  return {};
}

void warn_of_ssh_in_job(const cluster::wire::Setup& setup, const Caller& caller) {
  std::vector<std::string> nodes;
  for (const auto& host : setup.hosts()) nodes.push_back(host.name());
  if (const auto shell = site::choose_remote_shell(nodes, caller); !shell.warning.empty())
    complain({shell.warning});
}

Status bring_up(const StateFolder& folder, cluster::wire::Setup setup, const Caller& caller,
                bool has_command) {
  const auto earlier = folder.find_contact();
  if (!earlier) return fail(earlier.error());
  if (Status completed = complete(setup, *earlier, folder, caller); !completed) return completed;

  if (folder.has_controller()) {
    if (has_command ||
        (*earlier && setup.SerializeAsString() != (*earlier)->setup().SerializeAsString())) {
      return fail("a cluster is up in {} already. Take it down first, or choose another --state",
                  folder.path().native());
    }
    return await_nodes(folder, false).map([&] {
      if (setup.config().empty()) return;
      complain(
          {fmt::format("it was up already, and has not read {} again. For that, send SIGTERM to "
                       "the process in {}/controller.pid, and run 'ramify up'",
                       setup.config(), folder.path().native())});
    });
  }

  auto inventory =
      cluster::inventory_for(setup, [](const std::string& warning) { complain({warning}); });
  if (!inventory) return fail(inventory.error());
  if (setup.is_virtual() && inventory->size() > most_virtual_hosts) {
    return fail("--virtual-hosts: one machine plays at most {} hosts, and the file has {}",
                most_virtual_hosts, inventory->size());
  }
  if (setup.srun().empty()) warn_of_ssh_in_job(setup, caller);
  const Status started =
      cluster::start_controller({folder, setup, std::move(*inventory), caller, has_command});
  return started.and_then([&] {
    return await_nodes(folder, has_command).or_else([&](const Error& error) -> Status {
      return take_down(folder, caller).and_then([&]() -> Status { return fail(error); });
    });
  });
}

Result<int> serve_command(const StateFolder& folder, const cluster::wire::Setup& setup,
                          Caller caller, Words command) {
  if (const Status up = bring_up(folder, setup, caller, true); !up) return fail(up.error());
  std::erase_if(caller.environment, [](std::string_view entry) {
    return name_of(entry) == cluster::allocation_variable;
  });
  set_variables(caller.environment,
                std::array{fmt::format("{}={}", cluster::folder_variable, folder.path().native())});
  EventLoop loop;
  Foreground foreground(loop, caller);
  const int status = foreground.run(command).status;
  // The command may have taken it down itself.
  const Status down = folder.has_contact() ? take_down(folder, caller) : Status();
  const int own_status = down ? 0 : complain(down.error());
  return status != 0 ? status : own_status;
}

// Such clusters run side by side, and leave nothing.
Result<int> serve_command_apart(const cluster::wire::Setup& setup, const Caller& caller,
                                Words command) {
  std::string path = std::filesystem::temp_directory_path() / "ramify-cluster.XXXXXX";
  if (!mkdtemp(path.data()))
    return fail("cannot make {}: {}. Choose a folder with --state", path, errno_text());
  Result<int> status = serve_command(StateFolder(path, {}), setup, caller, command);
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
  return status;
}

}  // namespace

int up_command(Words arguments) {
  cluster::wire::Setup setup;
  ClusterCommand up("up", "Start a cluster: a controller here, and a daemon on each node.",
                    "[-- COMMAND...]", "ramify-up");
  up.parser().option("--config", "FILE", read_text(*setup.mutable_config()),
                     "The nodes, as in slurm.conf (default: this machine)");
  up.parser().count_or_flag(
      "--virtual-hosts", most_virtual_hosts,
      [&](std::optional<std::uint32_t> count) {
        setup.set_is_virtual(true);
        setup.set_virtual_count(count.value_or(0));
      },
      "Serve the file's nodes here, or this many copies");

  return up.run_with_program(arguments, [&](const auto& command) -> Result<int> {
    const bool has_file =
        !setup.config().empty() || find_variable(up.caller().environment, cluster::config_variable);
    if (setup.virtual_count() > 0 && !setup.config().empty())
      return fail("with --config, --virtual-hosts takes no number");
    if (setup.is_virtual() && setup.virtual_count() == 0 && !has_file) {
      return fail("--virtual-hosts needs a number from 1 to {}, or the nodes of a --config file",
                  most_virtual_hosts);
    }
    if (command.empty())
      return bring_up(up.folder(), setup, up.caller(), false).map([] { return 0; });
    if (arguments.size() == command.size() ||
        *(arguments.end() - 1 - std::ssize(command)) != "--") {
      return fail("unexpected {}. Name a file with --config, or put '--' before a command",
                  quote(command.front()));
    }
    return up.folder().was_named() ? serve_command(up.folder(), setup, up.caller(), command)
                                   : serve_command_apart(setup, up.caller(), command);
  });
}

int down_command(Words arguments) {
  ClusterCommand down("down", "End the running jobs, the daemons and the controller.", "",
                      "ramify-up");
  return down.run(arguments, 0, 0, [&](const auto&) {
    return take_down(down.folder(), down.caller()).map([] { return 0; });
  });
}

}  // namespace ramify
