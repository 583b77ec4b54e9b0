// The far end of the PBS relay: the task that PBS starts on another node.

#include <fmt/ranges.h>
#include <unistd.h>

#include "base/file.h"
#include "base/os/signals.h"
#include "base/os/spawn.h"
#include "base/step_result.h"
#include "base/text.h"
#include "launcher/resources/pbs_link.h"
#include "launcher/resources/pbs_relay.h"
#include "tree/net/bootstrap.h"
#include "tree/net/tcp.h"

namespace ramify::resources {
namespace {

constexpr std::chrono::seconds connect_timeout{10};

class PbsTask {
 public:
  PbsTask(const spec::InvocationContext& context, const std::string& role, const Secret& key)
      : command_{context.executable, role},
        signals_(loop_, pbs_end_signals, [this](int signal) { on_signal(signal); }),
        link_(loop_, {key, HostId{}, Credentials::Side::child},
              {.linked = [this] { start_role(); },
               .received = [this](PbsLink::Tag, std::string_view data) { on_input(data); },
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
    link_.send(PbsLink::Tag::host_name, spec::local_host_name());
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
      link_.send(PbsLink::Tag::errors, "cannot start a process: " + errno_text(role.error().error));
      report(status::own_failure);
      return;
    }
    role_ = *role;
    input_ = std::move(input.writer);
    output_.emplace(loop_, std::move(output.reader), link_, PbsLink::Tag::output);
    errors_.emplace(loop_, std::move(errors.reader), link_, PbsLink::Tag::errors);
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
    link_.send(PbsLink::Tag::exit_status, std::to_string(status));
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
  PbsLink link_;
  Timer timeout_;
  bool is_linked_ = false;
  std::optional<pid_t> role_;
  Fd input_;
  std::optional<PbsLink::Reader> output_;
  std::optional<PbsLink::Reader> errors_;
  std::optional<int> status_;
};

}  // namespace

int run_pbs_task(std::span<const std::string> arguments) {
  const auto port = arguments.size() < 4 ? std::nullopt : parse_number<std::uint16_t>(arguments[1]);
  if (!port) return print_error({"'ramify pbs-task' is for Ramify's own use"});
  const auto addresses = words(arguments[2], ",");
  const Result<int> status =
      begin_pbs_role("ramify-task").and_then([&](const spec::InvocationContext& context) {
        return KeyFiles::read(arguments.subspan(3)).and_then([&](const Secret& key) {
          return PbsTask(context, arguments[0], key)
              .run({*port, {addresses.begin(), addresses.end()}});
        });
      });
  return status ? *status
                : print_error(
                      {fmt::format("on {}: {}", spec::local_host_name(), status.error().message)});
}

}  // namespace ramify::resources
