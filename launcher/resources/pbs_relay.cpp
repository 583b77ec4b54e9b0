#include "launcher/resources/pbs_relay.h"

#include <fmt/ranges.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <list>

#include "base/environment.h"
#include "base/file.h"
#include "base/os/signals.h"
#include "base/os/spawn.h"
#include "base/size.h"
#include "base/text.h"
#include "launcher/resources/key_files.h"
#include "launcher/spec/host_names.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/spec/manager_tools.h"
#include "launcher/spec/remote_shell.h"
#include "tree/net/bootstrap.h"
#include "tree/net/link.h"
#include "tree/net/listener.h"
#include "tree/net/tcp.h"

namespace ramify::resources {
namespace {

constexpr std::array relay_signals{SIGTERM, SIGINT, SIGHUP, SIGQUIT};
constexpr std::size_t max_pending_connections = 64;
constexpr std::chrono::seconds connect_timeout{10};

// The first byte of each message. A stream ends with a message that has no other.
enum class Tag : char { host_name, input, output, errors, exit_status };

// The link between a relay and its task, once one of the connections on trial has become it.
class TaskLink {
 public:
  struct Events {
    Callback linked;
    std::function<void(Tag, std::string_view)> received;
    Callback lost;  // Or, for the task, never made.
  };

  TaskLink(EventLoop& loop, const tree::net::Credentials& credentials, Events events)
      : loop_(loop), credentials_(credentials), events_(std::move(events)) {}

  // The task may get through on several addresses. It chooses one by speaking first.
  void try_connection(Fd socket) {
    if (link_) return;
    if (handshakes_.size() == max_pending_connections) handshakes_.pop_front();
    const bool is_task = credentials_.side == tree::net::Credentials::Side::child;
    const auto handshake = handshakes_.emplace(handshakes_.end());
    *handshake = std::make_unique<tree::net::Link>(
        loop_, tree::net::make_byte_stream(loop_, {std::move(socket)}), credentials_,
        tree::net::Link::Handshake{
            .ends_at = is_task ? tree::net::Link::HandshakeEnd::authenticated
                               : tree::net::Link::HandshakeEnd::first_frame,
            .on_success = [this, handshake] { adopt(std::move(*handshake)); },
            .on_failure =
                [this, handshake, is_task] {
                  handshakes_.erase(handshake);
                  if (is_task && handshakes_.empty()) events_.lost();
                }});
  }

  // All go in one stream, so that the exit status cannot overtake the last output.
  void send(Tag tag, std::string_view data) {
    mux_.send(tree::net::Stream::output, {Bytes(static_cast<char>(tag) + std::string(data))});
  }

  void close() { link_->close(); }

 private:
  void adopt(std::unique_ptr<tree::net::Link> link) {
    link_ = std::move(link);
    handshakes_.clear();
    link_->attach(mux_, {.on_message = [this](const tree::net::Delivery& message) -> Status {
                           const std::string_view bytes = message.message.bytes.view();
                           if (!bytes.empty()) events_.received(Tag{bytes[0]}, bytes.substr(1));
                           return {};
                         },
                         .on_frames_taken = [] {},
                         .on_lost = [this](const Error&) { events_.lost(); }});
    events_.linked();
  }

  EventLoop& loop_;
  tree::net::Credentials credentials_;
  Events events_;
  tree::net::Mux mux_;
  std::list<std::unique_ptr<tree::net::Link>> handshakes_;
  std::unique_ptr<tree::net::Link> link_;
};

// Sends what a descriptor gives. The credit of the link within that stream bounds what can queue.
class StreamReader {
 public:
  StreamReader(EventLoop& loop, Fd source, TaskLink& link, Tag tag)
      : source_(loop, std::move(source)), link_(link), tag_(tag) {
    drain();
  }

  void drain() {
    while (!has_ended_) {
      const ReadResult block = read_some(source_.fd());
      if (block.data.empty() && !block.ended) {
        source_.when_readable([this] { drain(); });
        return;
      }
      has_ended_ = block.ended;
      link_.send(tag_, block.data);
    }
  }

 private:
  FdWatcher source_;
  TaskLink& link_;
  Tag tag_;
  bool has_ended_ = false;
};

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
                                     const spec::InvocationContext& caller) {
  if (spec::kind_of_shell(tool) == spec::ShellKind::pbs_tmrsh) return {node.name()};
  std::vector<std::string> options{"-n", std::to_string(node.index)};
  // OpenPBS's manual requires the two dashes, and Torque's does not have them.
  const bool is_torque = find_variable(caller.environment, "PBS_NUM_PPN") ||
                         lowercase(find_variable(caller.environment, "PBS_VERSION").value_or(""))
                             .starts_with("torque");
  if (!is_torque) options.emplace_back("--");
  return options;
}

// A cluster's controller, which also starts relays, runs in the root directory.
std::vector<std::string> key_directories(const spec::InvocationContext& caller) {
  const auto value = [&](std::string_view name) {
    return std::string(find_variable(caller.environment, name).value_or(""));
  };
  std::vector directories{value("HOME"), caller.directory == "/" ? value("PWD") : caller.directory};
  if (directories[0] == directories[1]) directories.pop_back();
  std::erase_if(directories,
                [](const std::string& directory) { return !directory.starts_with('/'); });
  return directories;
}

class PbsRelay {
 public:
  PbsRelay(const spec::InvocationContext& caller, PbsNode node, Fd listener)
      : caller_(caller),
        node_(std::move(node)),
        signals_(loop_, relay_signals, [this](int signal) { on_signal(signal); }),
        link_(loop_, {key_, HostId{}, tree::net::Credentials::Side::parent},
              {.linked = [this] { on_linked(); },
               .received = [this](Tag tag, std::string_view data) { on_message(tag, data); },
               .lost = [this] { on_unlinked(); }}),
        listener_(std::in_place, loop_, std::move(listener),
                  [this](Fd socket) { link_.try_connection(std::move(socket)); }) {}

  Result<int> run(std::vector<std::string> command, const std::string& role) {
    auto written = KeyFiles::write(key_, key_directories(caller_));
    if (!written) return fail(written.error());
    const KeyFiles& files = key_files_.emplace(std::move(*written));

    std::vector<std::string> addresses = tree::net::own_addresses();
    if (addresses.empty()) addresses.emplace_back("127.0.0.1");
    std::ranges::move(options_for(node_, command[0], caller_), std::back_inserter(command));
    command.insert(command.end(),
                   {caller_.executable, "pbs-task", role, std::to_string(listener_->port()),
                    fmt::to_string(fmt::join(addresses, ","))});
    command.insert(command.end(), files.paths().begin(), files.paths().end());

    const Fd null = open_null();
    const auto tool = os::spawn({.command = command,
                                 .search_path = search_path_of(caller_.environment),
                                 .environment = to_envp(caller_.environment).data(),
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

  void on_message(Tag tag, std::string_view data) {
    if (tag == Tag::host_name && node_.is_surely_not(data, caller_.host_name)) {
      role_status_ = print_error({fmt::format(
          "PBS started the task on {}. Leave PBS_NODEFILE as PBS set it, and use a hostfile",
          data)});
      loop_.stop();
    } else if (tag == Tag::host_name) {
      input_.emplace(loop_, duplicate(STDIN_FILENO), link_, Tag::input);
    } else if (tag == Tag::output && data.empty()) {
      shutdown(STDOUT_FILENO, SHUT_WR);
    } else if (tag == Tag::exit_status) {
      role_status_ = parse_number<int>(data);
      link_.close();
      on_unlinked();
    } else {
      write_all(tag == Tag::output ? STDOUT_FILENO : STDERR_FILENO, data);
    }
  }

  // The tool exits once PBS has seen the task end.
  void on_unlinked() {
    is_linked_ = false;
    if (tool_status_) loop_.stop();
  }

  const spec::InvocationContext& caller_;
  PbsNode node_;
  tree::net::Secret key_ = tree::net::random_secret();
  EventLoop loop_;
  os::Signals signals_;
  TaskLink link_;
  std::optional<tree::net::Listener> listener_;
  std::optional<KeyFiles> key_files_;
  std::optional<StreamReader> input_;
  bool is_linked_ = false;
  std::optional<int> role_status_;
  std::optional<int> tool_status_;
};

class PbsTask {
 public:
  PbsTask(const spec::InvocationContext& caller, const std::string& role,
          const tree::net::Secret& key)
      : command_{caller.executable, role},
        signals_(loop_, relay_signals, [this](int signal) { on_signal(signal); }),
        link_(loop_, {key, HostId{}, tree::net::Credentials::Side::child},
              {.linked = [this] { start_role(); },
               .received = [this](Tag, std::string_view data) { on_input(data); },
               .lost = [this] { on_unlinked(); }}),
        timeout_(loop_) {}

  Result<int> run(const tree::net::BootstrapReply& relay) {
    for (const std::string& address :
         tree::net::addresses_to_dial(relay, tree::net::own_addresses())) {
      if (Fd socket = tree::net::begin_connection(address, relay.port))
        link_.try_connection(std::move(socket));
    }
    timeout_.after_running(connect_timeout, [this] { loop_.stop(); });
    loop_.run();
    if (status_) return *status_;
    return fail("cannot reach the launcher on TCP port {} of {}. Check the firewall", relay.port,
                fmt::join(relay.addresses, " or "));
  }

 private:
  // The role stays in the task's session, by which PBS finds the processes of a job.
  void start_role() {
    timeout_.cancel();
    is_linked_ = true;
    link_.send(Tag::host_name, spec::local_host_name());
    Pipe input = make_pipe();
    Pipe output = make_pipe();
    Pipe errors = make_pipe();
    const auto role = os::spawn(
        {.command = command_,
         .environment = environ,
         .standard_streams = {input.reader.get(), output.writer.get(), errors.writer.get()},
         .attributes = {},
         .isolation = os::SpawnRequest::Isolation::none,
         .parent_death_signal = SIGTERM});
    if (!role) {
      link_.send(Tag::errors, "cannot start a process: " + errno_text(role.error().error));
      report(status::own_failure);
      return;
    }
    role_ = *role;
    input_ = std::move(input.writer);
    output_.emplace(loop_, std::move(output.reader), link_, Tag::output);
    errors_.emplace(loop_, std::move(errors.reader), link_, Tag::errors);
    signals_.on_exit(*role, [this](int wait_status, const rusage&) {
      role_.reset();
      output_->drain();
      errors_->drain();
      report(os::status_of(wait_status));
    });
  }

  // The relay answers by closing the link.
  void report(int status) {
    status_ = status;
    link_.send(Tag::exit_status, std::to_string(status));
    timeout_.after(is_linked_ ? connect_timeout : Duration::zero(), [this] { loop_.stop(); });
  }

  void on_input(std::string_view data) {
    if (data.empty()) {
      input_ = Fd();
    } else {
      write_all(input_.get(), data);
    }
  }

  // As under ssh, the role sees its input end, and may run on.
  void on_unlinked() {
    is_linked_ = false;
    input_ = Fd();
    if (!role_) loop_.stop();
  }

  void on_signal(int signal) {
    if (role_) {
      kill(*role_, signal);
    } else {
      status_ = status_.value_or(status::killed_by(signal));
      loop_.stop();
    }
  }

  std::vector<std::string> command_;
  EventLoop loop_;
  os::Signals signals_;
  TaskLink link_;
  Timer timeout_;
  bool is_linked_ = false;
  std::optional<pid_t> role_;
  Fd input_;
  std::optional<StreamReader> output_;
  std::optional<StreamReader> errors_;
  std::optional<int> status_;
};

Result<spec::InvocationContext> begin_as(const char* process_name) {
  prctl(PR_SET_NAME, process_name);
  std::signal(SIGPIPE, SIG_IGN);
  os::ignore_stray_signals();
  return spec::InvocationContext::capture();
}

}  // namespace

int run_pbs_relay(std::span<const std::string> arguments) {
  if (arguments.size() < 3) return print_error({"'ramify pbs-relay' is for Ramify's own use"});
  const Result<int> status =
      begin_as("ramify-relay").and_then([&](spec::InvocationContext caller) -> Result<int> {
        const std::string node_file = spec::pbs_node_file(caller.environment);
        set_variables(caller.environment, std::array{"PBS_NODEFILE=" + node_file});
        auto node = PbsNode::find(arguments[1], node_file,
                                  find_variable(caller.environment, "PBS_JOBID").value_or(""));
        if (!node) return fail(node.error());
        Fd listener = tree::net::listen_on_all_addresses();
        if (!listener) return fail("cannot listen on a port: {}", errno_text());
        return PbsRelay(caller, std::move(*node), std::move(listener))
            .run({arguments.begin() + 2, arguments.end()}, arguments[0]);
      });
  return status ? *status : print_error(status.error());
}

int run_pbs_task(std::span<const std::string> arguments) {
  const auto port = arguments.size() < 4 ? std::nullopt : parse_number<std::uint16_t>(arguments[1]);
  if (!port) return print_error({"'ramify pbs-task' is for Ramify's own use"});
  const auto addresses = words(arguments[2], ",");
  const Result<int> status =
      begin_as("ramify-task").and_then([&](const spec::InvocationContext& caller) {
        return KeyFiles::read(arguments.subspan(3)).and_then([&](const tree::net::Secret& key) {
          return PbsTask(caller, arguments[0], key)
              .run({*port, {addresses.begin(), addresses.end()}});
        });
      });
  return status ? *status
                : print_error(
                      {fmt::format("on {}: {}", spec::local_host_name(), status.error().message)});
}

}  // namespace ramify::resources
