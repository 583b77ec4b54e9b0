#include "launcher/overlay/child.h"

#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/environment.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "tree/net/tcp.h"

namespace ramify::overlay {
namespace {

constexpr Duration starter_exit_timeout{500};
constexpr std::size_t max_stderr_tail = 2048;

}  // namespace

Child::Child(const Context& context, tree::Neighbour id, LaunchMethod method,
             tree::net::BootstrapRequest bootstrap)
    : context_(context),
      id_(id),
      method_(std::move(method)),
      bootstrap_(std::move(bootstrap)),
      timer_(context.loop) {
  attempt();
}

void Child::attempt() {
  if (const Status started = method_.command.empty() ? connect_to_daemon() : start(); !started) {
    timer_.soon([this, started] { fail_now(started.error().message); });
    return;
  }
  if (context_.start_timeout == Duration::zero()) return;
  timer_.after_running(context_.start_timeout, [this] {
    fail_now(fmt::format("{} gave no answer in {}", method_.name,
                         format_duration(context_.start_timeout)),
             ErrorCode::timed_out);
  });
}

Status Child::start() {
  SocketPair pipe = make_socket_pair();
  Pipe errors = make_pipe();
  const std::vector<std::string> remote_environment =
      method_.remote ? method_.remote->environment(context_.search_path)
                     : std::vector<std::string>();
  const std::vector<const char*> remote_pointers = to_envp(remote_environment);
  // In a session of its own, ssh is spared the terminal's Ctrl-C and cannot prompt there.
  const auto pid =
      os::spawn({.command = method_.command,
                 .search_path = context_.search_path,
                 .environment = method_.remote ? remote_pointers.data() : environ,
                 .standard_streams = {pipe.theirs.get(), pipe.theirs.get(), errors.writer.get()},
                 .attributes = {},
                 .isolation = method_.stays_in_session ? os::SpawnRequest::Isolation::group
                                                       : os::SpawnRequest::Isolation::session,
                 .parent_death_signal = SIGTERM});
  if (!pid) {
    return fail("cannot run {}: {}", quote(method_.command.front()), errno_text(pid.error().error));
  }
  pid_ = *pid;
  context_.signals.on_exit(*pid, [this](int status, const rusage&) { on_starter_exited(status); });
  starter_errors_.emplace(context_.loop, std::move(errors.reader));
  starter_errors_->when_readable([this] { read_stderr(); });

  send_bootstrap(std::move(pipe.ours), tree::net::encode(bootstrap_));
  return {};
}

Status Child::connect_to_daemon() {
  Fd socket = tree::net::begin_connection(method_.address, method_.port);
  if (!socket) return fail("cannot reach {}: {}", method_.name, errno_text());
  daemon_socket_.emplace(context_.loop, std::move(socket)).when_writable([this] {
    if (const int error = tree::net::connection_error(daemon_socket_->fd())) {
      fail_now(fmt::format("cannot reach {}: {}", method_.name, errno_text(error)));
    } else {
      send_bootstrap(daemon_socket_->release(), method_.launch_request);
    }
  });
  return {};
}

void Child::send_bootstrap(Fd pipe, std::string_view opening) {
  dialer_.emplace(
      context_.loop, std::move(pipe), bootstrap_, opening,
      tree::net::Dialer::Events{
          .on_linked = [this](auto link,
                              tree::net::Medium medium) { on_linked(std::move(link), medium); },
          .on_failed =
              [this](const std::optional<Error>& error) {
                error ? fail_now(error->message)
                      : await_starter_exit(daemon_socket_ ? method_.name + " hung up"
                                                          : "its pipe closed");
              }});
}

void Child::on_linked(std::unique_ptr<tree::net::Link> link, tree::net::Medium medium) {
  state_ = State::linked;
  timer_.cancel();
  method_.warn_of_fallback();
  read_stderr();
  stderr_tail_.clear();  // Login banners explain nothing that happens later.

  OverlayNode& node = context_.node;
  link_ = std::move(link);
  link_->attach(
      node.mux(id_),
      {.on_message = [this, &node](auto message) { return node.receive(id_, std::move(message)); },
       .on_frames_taken = [&node] { node.on_frames_sent(); },
       .on_lost =
           [this](const Error& error) {
             context_.node.on_child_lost(id_, error.message);
             await_starter_exit(error.message);
           }});
  link_->start_heartbeats({context_.link_timeout, [](std::optional<bool>) { return true; }});
  node.on_child_linked(id_, medium == tree::net::Medium::pipe && !daemon_socket_);
}

void Child::disconnect() {
  // An agent that is stuck would not see its link close, but its keeper sees to that.
  if (state_ != State::linked || method_.is_keeper) signal_starter(SIGTERM);
  state_ = State::closed;
  timer_.cancel();
  if (!dialer_) daemon_socket_.reset();
  if (dialer_) dialer_->close();
  if (link_) link_->close();
}

// A keeper has deadlines of its own, and would leave the step's remains behind if it were killed.
void Child::kill_starter() const {
  if (!method_.is_keeper) signal_starter(SIGKILL);
}

void Child::signal_starter(int signal) const {
  if (pid_) kill(-*pid_, signal);
}

// A step that is linked by TCP outlives its ssh, which an idle timeout may end at any time.
void Child::on_starter_exited(int wait_status) {
  pid_.reset();
  wait_status_ = wait_status;
  if (state_ == State::failing) fail_now(cause_);
  context_.on_starter_exit();
}

void Child::read_stderr() {
  if (!starter_errors_) return;
  const ReadResult result = read_some(starter_errors_->fd());
  stderr_tail_ += result.data;
  stderr_tail_.erase(0, stderr_tail_.size() - std::min(stderr_tail_.size(), max_stderr_tail));
  if (result.ended) {
    starter_errors_.reset();
  } else {
    starter_errors_->when_readable([this] { read_stderr(); });
  }
}

// The link or the pipe has closed. The starter, about to exit, is likely to know why.
void Child::await_starter_exit(std::string cause) {
  state_ = State::failing;
  cause_ = std::move(cause);
  timer_.after(pid_ ? starter_exit_timeout : Duration::zero(), [this] { fail_now(cause_); });
}

// Starts again if the remote shell has exited: after a pause if its server was busy, and at once if
// it has a fallback.
bool Child::retry(const std::string& cause) {
  if (link_ || !wait_status_ || !method_.remote) return false;
  read_stderr();
  auto delay = method_.remote->retry_delay(stderr_tail_, ++failures_);
  if (auto next = method_.fallback(method_.explain(explain(cause), stderr_tail_))) {
    method_ = std::move(*next);
    delay = Duration::zero();
  }
  if (!delay) return false;
  state_ = State::starting;
  dialer_->close();
  starter_errors_.reset();
  wait_status_.reset();
  stderr_tail_.clear();
  timer_.after(*delay, [this] { attempt(); });
  return true;
}

void Child::fail_now(const std::string& cause, ErrorCode code) {
  if (retry(cause)) return;
  std::string reason = explain(cause);
  state_ = State::failing;
  disconnect();
  link_ ? context_.node.on_loss_explained(id_, std::move(reason))
        : context_.node.on_child_not_started(id_, {method_.with_tool_failure(reason), code},
                                             method_.advice_for(stderr_tail_));
}

std::string Child::explain(const std::string& cause) {
  read_stderr();
  std::string reason = cause;
  if (state_ == State::failing && wait_status_ && (!link_ || *wait_status_ != 0)) {
    reason = fmt::format("{} {}", method_.name, os::describe_wait_status(*wait_status_));
  }
  std::string tail = tail_lines(stderr_tail_);
  if (tail.empty() && dialer_) tail = tail_lines(dialer_->login_text());
  if (!tail.empty()) reason += ", saying " + tail;
  return reason;
}

}  // namespace ramify::overlay
