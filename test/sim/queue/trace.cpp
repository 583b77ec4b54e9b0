#include "test/sim/queue/trace.h"

#include <fmt/format.h>

#include "launcher/client/job_record.h"
#include "launcher/client/job_result.h"

namespace ramify::sim::queue {
namespace {

std::string describe_status(const proto::NodeJobStatus& status) {
  return fmt::format("job {} run {} {}{}", status.job(), status.restarts(),
                     status.has_result() ? describe(status.result()) : "is running",
                     status.clean() ? ", clean" : "");
}

std::string describe_command(const proto::NodeCommand& command) {
  const std::uint32_t run = command.restarts();
  switch (command.kind_case()) {
    case proto::NodeCommand::kOffer: return fmt::format("offer of job {}", command.offer().job());
    case proto::NodeCommand::kStart:
      return fmt::format("start job {} run {}", command.start().job(), run);
    case proto::NodeCommand::kEnd:
      return fmt::format("end job {} run {}, which {}", command.end().job(), run,
                         describe(command.end().result()));
    case proto::NodeCommand::kForget:
      return fmt::format("forget job {} run {}", command.forget(), run);
    case proto::NodeCommand::kDeadline:
      return fmt::format("deadline of job {}", command.deadline().job());
    case proto::NodeCommand::kSignal: return fmt::format("signal job {}", command.signal().job());
    case proto::NodeCommand::kStartDaemon:
      return "start the daemon of " + command.start_daemon().node();
    default: return fmt::format("command {}", static_cast<int>(command.kind_case()));
  }
}

}  // namespace

std::string describe(const proto::JobResult& result) {
  return client::format_result("", result) + (result.has_requeue() ? " (to be requeued)" : "");
}

std::string describe(const proto::RpcRequest& request) {
  using Request = proto::RpcRequest;
  switch (request.kind_case()) {
    case Request::kRegistration: {
      std::string text = "registration of daemon " + request.registration().incarnation();
      for (const auto& job : request.registration().jobs()) text += "; " + describe_status(job);
      return text;
    }
    case Request::kOfferAccepted:
      return fmt::format("job {} is accepted", request.offer_accepted().job());
    case Request::kJobStatus: return describe_status(request.job_status());
    case Request::kDaemonStarted:
      return "start of the daemon of " + request.daemon_started().node();
    case Request::kShuttingDown: return "it is shutting down";
    default: return request.token();  // The simulated commands choose readable tokens.
  }
}

std::string describe(const proto::RpcResponse& response) {
  using Response = proto::RpcResponse;
  switch (response.kind_case()) {
    case Response::kCommand: return describe_command(response.command());
    case Response::kError: return "error: " + response.error();
    case Response::kNotice: return "notice: " + response.notice();
    case Response::kDone: return "done";
    case Response::kAccepted: return fmt::format("accepted as job {}", response.accepted());
    case Response::kStarted: return fmt::format("job {} has started", response.started().id());
    case Response::kGrant:
      return fmt::format("step {}.{} is granted", response.grant().job().id(),
                         response.grant().credential().step());
    case Response::kGrown: return "the step has grown";
    case Response::kRevoked: return client::describe(response.revoked());
    default: return fmt::format("response {}", static_cast<int>(response.kind_case()));
  }
}

}  // namespace ramify::sim::queue
