#include "launcher/node/daemon_state_machine.h"

#include <algorithm>
#include <utility>

#include "launcher/client/job_result.h"
#include "launcher/node/command_check.h"
#include "tree/net/message_link.h"

namespace ramify::node {
namespace {

// A daemon that has lost its controller exits at last, but waits longer if it has results to tell.
constexpr std::chrono::hours idle_timeout{1};
constexpr std::chrono::days idle_timeout_with_results{30};
constexpr std::uint32_t daemon_protocol = 1;

}  // namespace

DaemonStateMachine::DaemonStateMachine(std::string node, Actions actions)
    : node_(std::move(node)), actions_(std::move(actions)) {}

void DaemonStateMachine::on_connected(proto::NodeRegistration registration) {
  if (is_shutting_down_) return;
  wants_replacement_ = false;  // The controller decides anew.
  registration.set_node(node_);
  registration.set_protocol(daemon_protocol);
  for (const auto& [id, job] : jobs_) {
    if (id != system_job) *registration.add_jobs() = job.status;
  }
  proto::RpcRequest message;
  *message.mutable_registration() = std::move(registration);
  actions_.send(message);
}

void DaemonStateMachine::on_response(const proto::RpcResponse& response) {
  last_heard_.reset();
  idle_since_.reset();
  if (response.has_command() && !is_shutting_down_)
    on_command(normalize_command(response.command()));
}

void DaemonStateMachine::on_command(proto::NodeCommand command) {
  const std::uint32_t run = command.restarts();
  switch (command.kind_case()) {
    case proto::NodeCommand::kOffer: {
      proto::RpcRequest message;
      *message.mutable_offer_accepted() = command.offer();
      actions_.send(message);
      break;
    }
    case proto::NodeCommand::kStart:
      if (!add(command.start().job(), run)) break;
      jobs_[command.start().job()].max_silence = Duration(command.start().max_silence_ms());
      actions_.start(std::move(*command.mutable_start()));
      break;
    case proto::NodeCommand::kEnd:
      add(command.end().job(), run);
      actions_.end(command.end().job(), command.end().result());
      break;
    case proto::NodeCommand::kForget: forget(command.forget(), run + 1); break;
    case proto::NodeCommand::kDeadline:
      if (const auto job = jobs_.find(command.deadline().job()); job != jobs_.end()) {
        job->second.max_silence = Duration(command.deadline().max_silence_ms());
        actions_.set_deadline(command.deadline());
      }
      break;
    case proto::NodeCommand::kSignal:
      if (const auto job = jobs_.find(command.signal().job());
          job != jobs_.end() && job->second.status.restarts() == run)
        actions_.signal_script(job->first, command.signal().number());
      break;
    case proto::NodeCommand::kReplace: wants_replacement_ = true; break;
    case proto::NodeCommand::kShutDown: shut_down("the cluster went down"); break;
    default: break;
  }
}

bool DaemonStateMachine::add(std::uint32_t job, std::uint32_t run) {
  forget(job, run);
  const auto [entry, is_new] = jobs_.try_emplace(job);
  if (!is_new) return false;
  entry->second.status.set_job(job);
  entry->second.status.set_restarts(run);
  actions_.add(job, run);
  return true;
}

// Drops the job if it is clean, and belongs to one of its first `runs` runs.
void DaemonStateMachine::forget(std::uint32_t job, std::uint32_t runs) {
  const auto found = jobs_.find(job);
  if (found == jobs_.end() || !found->second.status.clean() ||
      found->second.status.restarts() >= runs)
    return;
  jobs_.erase(found);
  actions_.remove(job);
}

// A refusal shows that no controller runs, and the next one counts the silence from its own start.
void DaemonStateMachine::on_disconnect(const Error& error, TimePoint now) {
  if (error.code == ErrorCode::refused) {
    last_heard_ = now;
  } else if (!last_heard_) {
    const bool was_silent = error.code == ErrorCode::timed_out;
    last_heard_ = was_silent ? now - tree::net::MessageLink::short_timeout : now;
  }
  const auto is_running = [](const auto& entry) {
    return entry.first != system_job && !entry.second.status.clean();
  };
  if (!idle_since_ || std::ranges::any_of(jobs_, is_running)) idle_since_ = now;
  if (now - *idle_since_ > (jobs_.size() > 1 ? idle_timeout_with_results : idle_timeout))
    shut_down("it had no controller");
}

std::optional<TimePoint> DaemonStateMachine::deadline_of(const Job& job) const {
  if (!last_heard_ || job.max_silence == Duration::zero() || job.status.has_result())
    return std::nullopt;
  return *last_heard_ + job.max_silence;
}

std::optional<TimePoint> DaemonStateMachine::deadline() const {
  std::optional<TimePoint> first;
  for (const auto& [id, job] : jobs_) {
    if (const auto deadline = deadline_of(job))
      first = std::min(*deadline, first.value_or(*deadline));
  }
  return first;
}

void DaemonStateMachine::on_deadline(TimePoint now) {
  for (auto& [id, job] : jobs_) {
    if (const auto deadline = deadline_of(job); !deadline || now < *deadline) continue;
    const Duration silence = std::exchange(job.max_silence, {});
    actions_.end(id, loss(fmt::format("it was cut off from the controller for {}",
                                      format_duration(silence))));
  }
}

void DaemonStateMachine::on_job_status(const proto::NodeJobStatus& status) {
  jobs_.at(status.job()).status = status;
  if (status.job() != system_job && !is_shutting_down_) {
    proto::RpcRequest message;
    *message.mutable_job_status() = status;
    actions_.send(message);
  }
  const auto is_clean = [](const auto& entry) { return entry.second.status.clean(); };
  if (is_shutting_down_ && std::ranges::all_of(jobs_, is_clean)) actions_.exit();
}

void DaemonStateMachine::on_replacement_failed(const std::string& why) {
  wants_replacement_ = false;
  proto::RpcRequest message;
  message.set_replacement_failed(why);
  actions_.send(message);
}

// The controller is told first, so that it schedules nothing here while the jobs are ending.
void DaemonStateMachine::shut_down(const std::string& why) {
  if (std::exchange(is_shutting_down_, true)) return;
  proto::RpcRequest message;
  message.set_shutting_down(why);
  actions_.send(message);
  for (const auto& [id, job] : jobs_) actions_.end(id, loss(why));
}

proto::JobResult DaemonStateMachine::loss(const std::string& why) const {
  return client::make_result(proto::JobResult::NODE_LOST, {.name = node_, .detail = why});
}

}  // namespace ramify::node
