#include "launcher/node/keeper.h"

#include <sys/wait.h>

#include <csignal>
#include <tuple>
#include <utility>

#include "base/os/spawn.h"
#include "base/size.h"
#include "cgroup/cpu_time.h"
#include "launcher/client/job_result.h"
#include "launcher/node/keeper_channel.h"

namespace ramify::node {

Keeper::Keeper(EventLoop& loop, pid_t pid, Fd channel, const Fd& usage_file)
    : pid_(pid), has_channel_(channel), usage_(usage_file) {
  if (channel) channel_.emplace(loop, std::move(channel)).when_readable([this] { on_readable(); });
}

Status Keeper::begin_step(const proto::KeeperCommand& command, const Fd& connection) {
  is_waiting_ = false;
  usage_.clear();
  return send_on_channel(channel_.value().fd(), command, connection);
}

void Keeper::send_end_notice(std::string text) {
  proto::KeeperCommand command;
  command.set_end_notice(std::move(text));
  // It fails only if the keeper is gone, and its exit will say so.
  if (channel_) std::ignore = send_on_channel(channel_->fd(), command);
}

void Keeper::signal(int number, int value) {
  was_signalled_ = true;
  // Only kill works once the user has as many signals queued as RLIMIT_SIGPENDING allows.
  value == 0 ? kill(pid_, number) : sigqueue(pid_, number, {.sival_int = value});
}

void Keeper::on_readable() {
  const auto end = read_reports();
  if (channel_) channel_->when_readable([this] { on_readable(); });
  is_waiting_ = channel_ && (end ? end->takes_another() : is_waiting_);
  if (end) end_step(*end);
}

std::optional<proto::StepEnd> Keeper::read_reports() {
  for (proto::KeeperReport report; channel_;) {
    const Receipt::Kind received = receive_from_channel(channel_->fd(), report).kind;
    if (received == Receipt::closed) channel_.reset();
    if (received != Receipt::message) break;
    if (report.has_end()) return std::move(*report.mutable_end());
    if (events_.on_adopted) events_.on_adopted();
  }
  return std::nullopt;
}

void Keeper::on_exit(int wait_status, const rusage& used) {
  is_waiting_ = false;
  if (const auto reported = read_reports()) return end_step(*reported);
  proto::StepEnd end;
  end.set_is_clean(wait_status == 0);
  *end.mutable_result() = client::make_result(
      proto::JobResult::ERROR,
      {.detail = "its script's keeper " + os::describe_wait_status(wait_status)});
  // For a keeper that may have had other steps, wait4 counts those too.
  if (!has_channel_ && WIFEXITED(wait_status)) {
    end.mutable_reaped()->set_user_us(cgroup::CpuTime::of(used).user_us);
    end.mutable_reaped()->set_system_us(cgroup::CpuTime::of(used).system_us);
    end.mutable_reaped()->set_memory(used.ru_maxrss * kibibyte);
  }
  end_step(end);
}

void Keeper::end_step(const proto::StepEnd& end) {
  if (const Events events = std::exchange(events_, {}); events.on_end) events.on_end(end);
}

}  // namespace ramify::node
