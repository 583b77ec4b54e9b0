#include "launcher/agent/singleton_proxy.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/environment.h"
#include "base/os/signals.h"
#include "base/os/spawn.h"
#include "base/step_result.h"
#include "tree/net/peer_user.h"
#include "tree/net/tcp.h"

namespace ramify::agent {
namespace {

constexpr Duration singleton_reply_timeout{10'000};
constexpr Duration singleton_poll_interval{500};
// It is shorter than the step's, at the end of which the proxy itself is killed.
constexpr Duration singleton_grace = default_grace - std::chrono::seconds(1);

Status await_socket(const Fd& socket, short event) {
  pollfd ready{.fd = socket.get(), .events = event};
  if (poll(&ready, 1, static_cast<int>(singleton_reply_timeout.count())) == 1) return {};
  return fail("there was no answer in {}", format_duration(singleton_reply_timeout));
}

// Sends one line, and waits for one.
Status exchange_lines(const Fd& socket, std::string_view request) {
  if (const int error = write_all(socket.get(), request)) return fail("{}", errno_text(error));
  for (;;) {
    if (Status ready = await_socket(socket, POLLIN); !ready) return ready;
    const ReadResult result = read_some(socket.get());
    if (result.ended) return fail("the connection was closed");
    if (result.data.ends_with('\n')) return {};
  }
}

// MPICH's singinit handshake. With stdio=no the singleton keeps its own standard streams.
Result<Fd> connect_to_singleton(std::uint16_t port) {
  Fd socket = tree::net::begin_connection("127.0.0.1", port);
  if (!socket) return fail("{}", errno_text());
  const auto user =
      await_socket(socket, POLLOUT)
          .and_then([&] { return exchange_lines(socket, "cmd=singinit authtype=none\n"); })
          .and_then([&] { return tree::net::peer_user(socket.get()); });
  if (!user) return fail(user.error());
  if (*user != geteuid()) return fail("the port belongs to another user, uid {}", *user);
  write_all(socket.get(), fmt::format("cmd=singinit_info versionok=yes stdio=no kvsname={}\n",
                                      getenv_or("PMI_JOBID")));
  return socket;
}

class SingletonProxy {
 public:
  SingletonProxy(pid_t pid, Fd singleton, Fd agent)
      : pid_(pid), singleton_(loop_, std::move(singleton)), agent_(loop_, std::move(agent)) {}

  void run() {
    relay(singleton_, agent_);
    relay(agent_, singleton_);
    poll_process();
    loop_.run();
  }

 private:
  void relay(FdWatcher& from, FdWatcher& to) {
    from.when_readable([this, &from, &to] {
      const ReadResult result = read_some(from.fd());
      write_all(to.fd(), result.data);
      result.ended ? loop_.stop() : relay(from, to);
    });
  }

  // A child of the singleton's may have inherited its socket, which then outlives it.
  void poll_process() {
    next_poll_.after(singleton_poll_interval,
                     [this] { kill(pid_, 0) == 0 ? poll_process() : loop_.stop(); });
  }

  // The step is ending, and the singleton would wait for ever for the ranks that it spawned. It has
  // had a SIGINT from the terminal already.
  void on_signal(int signal) {
    if (signal != SIGINT) kill(pid_, signal);
    if (!kill_timer_.pending()) kill_timer_.after(singleton_grace, [this] { kill(pid_, SIGKILL); });
  }

  const pid_t pid_;
  EventLoop loop_;
  os::Signals signals_{loop_, std::array{SIGTERM, SIGINT, SIGHUP, SIGQUIT},
                       [this](int signal) { on_signal(signal); }};
  FdWatcher singleton_;
  FdWatcher agent_;
  Timer next_poll_{loop_};
  Timer kill_timer_{loop_};
};

}  // namespace

int run_singleton_proxy(Words arguments) {
  const Error misuse{"'ramify singleton-proxy' is for Ramify's own use"};
  if (arguments.size() != 2 || getenv_or("PMI_FD").empty()) return print_error(misuse);
  const auto port = parse_number<std::uint16_t>(arguments[0]);
  const auto pid = parse_number<pid_t>(arguments[1]);
  if (!port || !pid || *pid <= 0) return print_error(misuse);
  std::signal(SIGPIPE, SIG_IGN);
  os::ignore_stray_signals();

  auto singleton = connect_to_singleton(*port);
  if (!singleton) {
    return print_error(
        {fmt::format("cannot reach process {}, which started mpiexec, on port {}: {}", *pid, *port,
                     singleton.error().message)});
  }
  // Older releases of MPICH send no init. Without one, the agent would not take an exit before
  // MPI_Finalize for a failure.
  Fd agent(os::extra_descriptor);
  if (const Status begun = exchange_lines(agent, "cmd=init pmi_version=1 pmi_subversion=1\n");
      !begun)
    return print_error({fmt::format("cannot reach the agent: {}", begun.error().message)});
  SingletonProxy(*pid, std::move(*singleton), std::move(agent)).run();
  return 0;
}

}  // namespace ramify::agent
