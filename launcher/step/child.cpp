#include "launcher/step/child.h"

#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/text.h"
#include "launcher/process/spawn.h"
#include "launcher/step/variables.h"
#include "tree/tcp.h"

namespace ramify {
namespace {

constexpr Duration time_for_last_words{500};
constexpr std::size_t kept_last_words = 2048;

}  // namespace

Child::Child(const Context& context, tree::Neighbour id, Starter starter,
             tree::Invitation invitation)
    : context_(context),
      id_(id),
      starter_(std::move(starter)),
      invitation_(std::move(invitation)),
      timer_(context.loop) {
  attempt();
}

void Child::attempt() {
  if (const Status started = starter_.command.empty() ? knock() : start(); !started) {
    timer_.soon([this, started] { fail_now(started.error().message); });
    return;
  }
  if (context_.start_timeout == Duration::zero()) return;
  timer_.after_awake(context_.start_timeout, [this] {
    fail_now(fmt::format("{} gave no answer in {} (--start-timeout)", starter_.name,
                         format_duration(context_.start_timeout)));
  });
}

Status Child::start() {
  SocketPair pipe = make_socket_pair();
  Pipe errors = make_pipe();
  const std::vector<std::string> remote_environment =
      starter_.remote ? starter_.remote->environment(context_.search_path)
                      : std::vector<std::string>();
  const std::vector<const char*> remote_pointers = pointers_to(remote_environment);
  // In a session of its own, ssh is spared the terminal's Ctrl-C and cannot prompt there.
  const auto pid =
      spawn({.command = starter_.command,
             .search_path = context_.search_path,
             .environment = starter_.remote ? remote_pointers.data() : environ,
             .standard_streams = {pipe.theirs.get(), pipe.theirs.get(), errors.writer.get()},
             .heritage = {},
             .apart = starter_.stays_in_session ? SpawnRequest::Apart::group
                                                : SpawnRequest::Apart::session,
             .signal_on_our_death = SIGTERM});
  if (!pid) {
    return fail("cannot run {}: {}", quote(starter_.command.front()),
                errno_text(pid.error().error));
  }
  pid_ = *pid;
  context_.signals.on_exit(*pid, [this](int status, const rusage&) { starter_exited(status); });
  starter_errors_.emplace(context_.loop, std::move(errors.reader));
  starter_errors_->when_readable([this] { read_last_words(); });

  invite(std::move(pipe.ours), encode(invitation_));
  return {};
}

Status Child::knock() {
  Fd socket = tree::begin_connection(starter_.address, starter_.port);
  if (!socket) return fail("cannot reach {}: {}", starter_.name, errno_text());
  door_.emplace(context_.loop, std::move(socket)).when_writable([this] {
    if (const int error = tree::connection_error(door_->fd())) {
      fail_now(fmt::format("cannot reach {}: {}", starter_.name, errno_text(error)));
    } else {
      invite(door_->release(), starter_.knock);
    }
  });
  return {};
}

void Child::invite(Fd pipe, std::string_view opening) {
  dialer_.emplace(
      context_.loop, std::move(pipe), invitation_, opening,
      tree::Dialer::Events{
          .linked = [this](auto link, tree::Medium medium) { linked(std::move(link), medium); },
          .failed =
              [this](const std::optional<Error>& error) {
                error ? fail_now(error->message)
                      : await_last_words(door_ ? starter_.name + " hung up" : "its pipe closed");
              }});
}

void Child::linked(std::unique_ptr<tree::Link> link, tree::Medium medium) {
  state_ = State::linked;
  timer_.cancel();
  starter_.warn_of_fallback();
  read_last_words();
  last_words_.clear();  // Login banners explain nothing that happens later.

  Branch& branch = context_.branch;
  link_ = std::move(link);
  link_->attach(
      branch.mux(id_),
      {.deliver = [this, &branch](auto message) { return branch.receive(id_, std::move(message)); },
       .frames_taken = [&branch] { branch.frames_taken(); },
       .lost =
           [this](const Error& error) {
             context_.branch.child_lost(id_, error.message);
             await_last_words(error.message);
           }});
  link_->keep_watch({context_.link_timeout, [](std::optional<bool>) { return true; }});
  branch.child_linked(id_, medium == tree::Medium::pipe && !door_);
}

void Child::dismiss() {
  // An agent that is stuck would not see its link close, but its keeper sees to that.
  if (state_ != State::linked || starter_.is_keeper) signal_starter(SIGTERM);
  state_ = State::over;
  timer_.cancel();
  if (!dialer_) door_.reset();
  if (dialer_) dialer_->close();
  if (link_) link_->close();
}

// A keeper has deadlines of its own, and would leave the step's remains behind if it were killed.
void Child::abandon() const {
  if (!starter_.is_keeper) signal_starter(SIGKILL);
}

void Child::signal_starter(int signal) const {
  if (pid_) kill(-*pid_, signal);
}

// A step that is linked by TCP outlives its ssh, which an idle timeout may end at any time.
void Child::starter_exited(int wait_status) {
  pid_.reset();
  wait_status_ = wait_status;
  if (state_ == State::failing) fail_now(cause_);
  context_.starter_exited();
}

void Child::read_last_words() {
  if (!starter_errors_) return;
  const ReadResult result = read_some(starter_errors_->fd());
  last_words_ += result.data;
  last_words_.erase(0, last_words_.size() - std::min(last_words_.size(), kept_last_words));
  if (result.ended) {
    starter_errors_.reset();
  } else {
    starter_errors_->when_readable([this] { read_last_words(); });
  }
}

// The link or the pipe has closed. The starter, about to exit, is likely to know why.
void Child::await_last_words(std::string cause) {
  state_ = State::failing;
  cause_ = std::move(cause);
  timer_.after(pid_ ? time_for_last_words : Duration::zero(), [this] { fail_now(cause_); });
}

// Starts again if the remote shell has exited: after a pause if its server was busy, and at once if
// it has a fallback.
bool Child::retry(const std::string& cause) {
  if (link_ || !wait_status_ || !starter_.remote) return false;
  read_last_words();
  auto delay = starter_.remote->retry_delay(last_words_, ++failures_);
  if (auto next = starter_.fallback(explain(cause))) {
    starter_ = std::move(*next);
    delay = Duration::zero();
  }
  if (!delay) return false;
  state_ = State::starting;
  dialer_->close();
  starter_errors_.reset();
  wait_status_.reset();
  last_words_.clear();
  timer_.after(*delay, [this] { attempt(); });
  return true;
}

void Child::fail_now(const std::string& cause) {
  if (retry(cause)) return;
  std::string why = explain(cause);
  state_ = State::failing;
  dismiss();
  link_ ? context_.branch.explain_loss(id_, std::move(why))
        : context_.branch.child_not_started(id_, std::move(why));
}

std::string Child::explain(const std::string& cause) {
  read_last_words();
  std::string why = cause;
  if (state_ == State::failing && wait_status_ && (!link_ || *wait_status_ != 0)) {
    why = fmt::format("{} {}", starter_.name, describe_wait_status(*wait_status_));
  }
  std::string gist = gist_of(last_words_);
  if (gist.empty() && dialer_) gist = gist_of(dialer_->login_text());
  if (!gist.empty()) why += ", saying " + gist;
  return link_ ? why : starter_.explain(why, last_words_);
}

}  // namespace ramify
