#include "launcher/spec/failure.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/os/spawn.h"
#include "base/size.h"
#include "base/text.h"

namespace ramify::spec {
namespace {

StepResult describe_exit(const std::string& who, int wait_status) {
  return {os::status_of(wait_status),
          fmt::format("{} {}", who, os::describe_wait_status(wait_status))};
}

StepResult describe_abort(const std::string& who, const proto::Failure::Abort& abort) {
  std::string message = fmt::format("{} aborted the step with code {}", who, abort.code());
  if (const std::string_view reason = trim(abort.message()); !reason.empty() && reason != "N/A") {
    message += ": " + quote(reason);
  }
  // A status has eight bits, and 256 must not turn into success.
  const int code = abort.code() & 0xff;
  return {code == 0 && abort.code() != 0 ? 1 : code, message};
}

std::string advice_for_missing(const std::string& program) {
  if (program.find(' ') != npos) return "Pass each word by itself, or run it with sh -c";
  if (program.find('=') != npos) return "To set a variable, use --env";
  if (program.starts_with('/')) return "Install it on that host";
  if (program.find('/') != npos) return "The path is taken from the rank's working directory";
  return "It is not on PATH there: install it, or give its path, such as " + quote("./" + program);
}

std::string advice_for_program(const std::string& program, int error) {
  switch (error) {
    case ENOENT: return advice_for_missing(program);
    case EACCES: return "Check that it is a file with execute permission";
    case ENOEXEC: return "Check that it was built for that host";
    case E2BIG: return "Shorten the arguments or the environment, or raise 'ulimit -s'";
    default: return "Run it by hand on that host to see why";
  }
}

StepResult describe_start(const std::string& who, const proto::Failure::NotStarted& failure) {
  const std::string subject = quote(failure.subject());
  const std::string cause = errno_text(failure.error());
  switch (static_cast<os::SpawnFailure::Stage>(failure.stage())) {
    case os::SpawnFailure::Stage::program:
      return {failure.error() == ENOENT ? status::not_found : status::cannot_run,
              fmt::format("{}: cannot start {}: {}. {}", who, subject, cause,
                          advice_for_program(failure.subject(), failure.error()))};
    case os::SpawnFailure::Stage::interpreter:
      return {status::not_found,
              fmt::format("{}: cannot start {}: its interpreter was not found. Check its #! line, "
                          "which must not end in CRLF",
                          who, subject)};
    case os::SpawnFailure::Stage::loader:
      return {status::not_found,
              fmt::format("{}: cannot start {}: the dynamic loader that it names was not found. "
                          "See which with 'readelf -l', or build it for that host",
                          who, subject)};
    case os::SpawnFailure::Stage::hung:
      return {status::cannot_run,
              fmt::format(
                  "{}: cannot start {}: the kernel hung while loading it. Check the file "
                  "systems of the program and its directory on that host, or raise --link-timeout",
                  who, subject)};
    case os::SpawnFailure::Stage::directory:
      return {
          status::own_failure,
          fmt::format("{}: cannot enter the directory {}: {}. Create it on that host, or choose "
                      "another with --chdir",
                      who, subject, cause)};
    case os::SpawnFailure::Stage::cgroup:
      return {status::own_failure,
              fmt::format("{}: cannot enter the step's cgroup: {}. Try --cgroup none", who, cause)};
    case os::SpawnFailure::Stage::process: break;
  }
  return {status::own_failure,
          fmt::format("{}: cannot make a process for {}: {}. Run fewer ranks there, or raise "
                      "'ulimit -u'",
                      who, subject, cause)};
}

StepResult describe_oom(const std::string& who, const proto::Failure::OutOfMemory& facts) {
  const std::string peak = format_size(facts.peak());
  return {
      status::killed_by(SIGKILL),
      facts.limit() > 0
          ? fmt::format("{} ran out of memory: the limit for that host's ranks is {}, and their "
                        "peak was {}. Raise --mem, or run fewer ranks on each host",
                        who, format_size(facts.limit()), peak)
          : fmt::format("{} ran out of memory, and the kernel killed it: the host or an "
                        "enclosing cgroup was full. The peak of that host's ranks was {}",
                        who, peak)};
}

std::optional<StepResult> describe_rank_failure(const proto::Failure& failure,
                                                const std::string& who) {
  switch (failure.cause_case()) {
    case proto::Failure::kWaitStatus: return describe_exit(who, failure.wait_status());
    case proto::Failure::kAbort: return describe_abort(who, failure.abort());
    case proto::Failure::kNotStarted: return describe_start(who, failure.not_started());
    case proto::Failure::kOutOfMemory: return describe_oom(who, failure.out_of_memory());
    case proto::Failure::kNotFinalized:
      return StepResult{1, who +
                               " exited without calling MPI_Finalize, or its PMI's like. Call that "
                               "on every path, or MPI_Abort to end the step"};
    case proto::Failure::kProgramVanished:
      return StepResult{1,
                        who +
                            " runs on, but the MPI program that it started has ended without "
                            "MPI_Finalize. To see that program's status, have its wrapper exec it"};
    case proto::Failure::kLeftFenceWaiting:
      return StepResult{1, who +
                               " exited with status 0 without entering a fence that other ranks "
                               "wait in. If one rank calls MPI_Init, all must"};
    case proto::Failure::kLeftParentWaiting:
      return StepResult{
          1, who +
                 " exited with status 0 without calling MPI_Init, which its parent waits for in "
                 "MPI_Comm_spawn. Spawn only MPI programs"};
    case proto::Failure::kMissingLibrary:
      return StepResult{
          status::not_found,
          fmt::format("{}: cannot load the shared library {}. Install it on that host, "
                      "or add its folder to LD_LIBRARY_PATH",
                      who, quote(failure.missing_library()))};
    case proto::Failure::kUnreadableRequest:
      return StepResult{
          status::own_failure,
          fmt::format("{}: {}. Check that nothing but MPI writes to descriptor {} (PMI_FD)", who,
                      failure.unreadable_request(), os::extra_descriptor)};
    default: return std::nullopt;
  }
}

StepResult describe_host_failure(const proto::Failure& failure, const std::string& host_name) {
  switch (failure.cause_case()) {
    case proto::Failure::kUnreachable:
      return {status::own_failure,
              fmt::format("cannot start an agent on {}: {}", host_name, failure.unreachable())};
    case proto::Failure::kLost:
      return {.status = status::own_failure,
              .message = fmt::format("lost the agent on {}: {}", host_name, failure.lost()),
              .host_is_lost = true};
    case proto::Failure::kAgentSignal:
      return {
          status::killed_by(failure.agent_signal()),
          fmt::format("the agent on {} got {}", host_name, signal_name(failure.agent_signal()))};
    default:
      return {status::own_failure,
              fmt::format("cannot run ranks on {}: {}", host_name, failure.setup_failed())};
  }
}

}  // namespace

StepResult describe_failure(const proto::Failure& failure, const std::string& host_name,
                            const std::string& rank) {
  const auto of_rank = describe_rank_failure(failure, rank);
  StepResult result = of_rank ? *of_rank : describe_host_failure(failure, host_name);
  result.host = HostId{failure.host()};
  result.is_out_of_memory = failure.has_out_of_memory();
  result.start_error = failure.not_started().error();
  if (of_rank) result.rank = Rank{failure.rank()};
  return result;
}

int status_of(const StepResult& result, const ExitStatuses& statuses) {
  if (result.start_error != 0 && statuses.failed_exec_gives_errno) return result.start_error;
  if (result.rank) return result.status;
  if (result.status == status::own_failure) return statuses.own_failure;
  if (result.status == status::timed_out) return statuses.timed_out;
  const bool is_terminated = result.is_interruption && result.status == status::killed_by(SIGTERM);
  return is_terminated ? statuses.terminated : result.status;
}

}  // namespace ramify::spec
