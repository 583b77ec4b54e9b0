#include "launcher/resources/pbs_relay.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/file.h"
#include "base/os/signals.h"
#include "base/os/spawn.h"
#include "base/size.h"
#include "base/text.h"
#include "launcher/resources/pbs_link.h"
#include "launcher/spec/host_names.h"
#include "launcher/spec/manager_tools.h"
#include "tree/net/listener.h"
#include "tree/net/tcp.h"

namespace ramify::resources {
namespace {

// One host among the lines of the node file, by whose order PBS numbers the places for tasks.
struct PbsNode {
  std::vector<std::string> lines;
  std::size_t index = 0;
  bool is_in_pbs_own_file = false;

  static Result<PbsNode> find(const std::string& host, const std::string& node_file,
                              std::string_view job) {
    if (node_file.empty()) return fail("PBS_NODEFILE is not set, so this is no job of PBS's");
    const auto text = read_lines(node_file, 64 * mebibyte);
    if (!text) return fail(text.error());
    PbsNode node{.is_in_pbs_own_file = node_file.ends_with(fmt::format("/aux/{}", job))};
    for (const std::string& line : *text) {
      if (const auto fields = words(line); !fields.empty()) node.lines.emplace_back(fields[0]);
    }
    const auto index = spec::HostIndex(node.lines).find(host);
    if (!index) return fail("{} is not a node of this job", host);
    node.index = *index;
    return node;
  }

  const std::string& name() const { return lines[index]; }

  // An edited node file sends a task astray. Any unknown name may be this node's other one.
  bool is_surely_not(std::string_view host, std::string_view launchers_host) const {
    if (is_in_pbs_own_file || spec::is_same_host(host, name())) return false;
    if (spec::HostIndex(lines).find(host)) return true;
    // A node's name on a second network is commonly its own with a suffix, as in n1-ib.
    return spec::is_same_host(host, launchers_host) &&
           !name().starts_with(fmt::format("{}-", host.substr(0, host.find('.')))) &&
           std::ranges::count(tree::net::own_addresses(), name()) == 0;
  }
};

std::vector<std::string> options_for(const PbsNode& node, const std::string& tool,
                                     const spec::InvocationContext& context) {
  if (spec::kind_of_shell(tool) == spec::ShellKind::pbs_tmrsh) return {node.name()};
  std::vector<std::string> options{"-n", std::to_string(node.index)};
  // OpenPBS's manual requires the two dashes, and Torque's does not have them.
  const bool is_torque =
      find_variable(context.environment, "PBS_NUM_PPN") ||
      lowercase(spec::value_in(context.environment, "PBS_VERSION")).starts_with("torque");
  if (!is_torque) options.emplace_back("--");
  return options;
}

// A cluster's controller, which also starts relays, runs in the root directory.
std::vector<std::string> key_directories(const spec::InvocationContext& context) {
  std::vector directories{
      spec::value_in(context.environment, "HOME"),
      context.directory == "/" ? spec::value_in(context.environment, "PWD") : context.directory};
  if (directories[0] == directories[1]) directories.pop_back();
  std::erase_if(directories,
                [](const std::string& directory) { return !directory.starts_with('/'); });
  return directories;
}

class PbsRelay {
 public:
  PbsRelay(const spec::InvocationContext& context, PbsNode node, Fd listener)
      : context_(context),
        node_(std::move(node)),
        signals_(loop_, pbs_end_signals, [this](int signal) { on_signal(signal); }),
        link_(
            loop_, {key_, HostId{}, Credentials::Side::parent},
            {.linked = [this] { on_linked(); },
             .received = [this](PbsLink::Tag tag, std::string_view data) { on_message(tag, data); },
             .lost = [this] { on_unlinked(); }}),
        listener_(std::in_place, loop_, std::move(listener),
                  [this](Fd socket) { link_.try_connection(std::move(socket)); }) {}

  Result<int> run(std::vector<std::string> command, const std::string& role) {
    auto written = KeyFiles::write(key_, key_directories(context_));
    if (!written) return fail(written.error());
    const KeyFiles& files = key_files_.emplace(std::move(*written));

    std::vector<std::string> addresses = tree::net::own_addresses();
    if (addresses.empty()) addresses.emplace_back("127.0.0.1");
    std::ranges::move(options_for(node_, command[0], context_), std::back_inserter(command));
    command.insert(command.end(), {context_.executable, "pbs-task", role,
                                   std::to_string(listener_->port()), join(addresses, ",")});
    command.insert(command.end(), files.paths().begin(), files.paths().end());

    const Fd null = open_null();
    const auto tool = os::spawn({.command = command,
                                 .search_path = search_path_of(context_.environment),
                                 .environment = to_envp(context_.environment).data(),
                                 .standard_streams = {null.get(), STDERR_FILENO, STDERR_FILENO},
                                 .attributes = {},
                                 .isolation = os::SpawnRequest::Isolation::none,
                                 .parent_death_signal = SIGTERM});
    if (!tool) return fail("cannot run {}: {}", quote(command[0]), errno_text(tool.error().error));
    signals_.on_exit(*tool, [this](int wait_status, const rusage&) {
      tool_status_ = os::status_of(wait_status);
      if (!is_linked_) loop_.stop();
    });
    loop_.run();
    return role_status_.value_or(tool_status_.value_or(status::own_failure));
  }

 private:
  void on_signal(int signal) {
    role_status_ = status::killed_by(signal);
    loop_.stop();
  }

  void on_linked() {
    is_linked_ = true;
    listener_.reset();
    key_files_.reset();
  }

  void on_message(PbsLink::Tag tag, std::string_view data) {
    if (tag == PbsLink::Tag::host_name && node_.is_surely_not(data, context_.host_name)) {
      role_status_ = print_error({fmt::format(
          "PBS started the task on {}. Leave PBS_NODEFILE as PBS set it, and use a hostfile",
          data)});
      loop_.stop();
    } else if (tag == PbsLink::Tag::host_name) {
      input_.emplace(loop_, duplicate(STDIN_FILENO), link_, PbsLink::Tag::input);
    } else if (tag == PbsLink::Tag::output && data.empty()) {
      shutdown(STDOUT_FILENO, SHUT_WR);
    } else if (tag == PbsLink::Tag::exit_status) {
      role_status_ = parse_number<int>(data);
      link_.close();
      on_unlinked();
    } else {
      write_all(tag == PbsLink::Tag::output ? STDOUT_FILENO : STDERR_FILENO, data);
    }
  }

  // The tool exits once PBS has seen the task end.
  void on_unlinked() {
    is_linked_ = false;
    if (tool_status_) loop_.stop();
  }

  const spec::InvocationContext& context_;
  PbsNode node_;
  Secret key_ = tree::net::random_secret();
  EventLoop loop_;
  os::Signals signals_;
  PbsLink link_;
  std::optional<tree::net::Listener> listener_;
  std::optional<KeyFiles> key_files_;
  std::optional<PbsLink::Reader> input_;
  bool is_linked_ = false;
  std::optional<int> role_status_;
  std::optional<int> tool_status_;
};

}  // namespace

int run_pbs_relay(std::span<const std::string> arguments) {
  if (arguments.size() < 3) return print_error({"'ramify pbs-relay' is for Ramify's own use"});
  const Result<int> status =
      begin_pbs_role("ramify-relay").and_then([&](spec::InvocationContext context) -> Result<int> {
        const std::string node_file = spec::pbs_node_file(context.environment);
        set_variables(context.environment, std::array{"PBS_NODEFILE=" + node_file});
        auto node = PbsNode::find(arguments[1], node_file,
                                  spec::value_in(context.environment, "PBS_JOBID"));
        if (!node) return fail(node.error());
        Fd listener = tree::net::listen_on_all_addresses();
        if (!listener) return fail("cannot listen on a port: {}", errno_text());
        return PbsRelay(context, std::move(*node), std::move(listener))
            .run({arguments.begin() + 2, arguments.end()}, arguments[0]);
      });
  return status ? *status : print_error(status.error());
}

}  // namespace ramify::resources
