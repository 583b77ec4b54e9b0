#include "launcher/spec/failure.h"

#include <sys/wait.h>

#include <csignal>

#include "base/os/spawn.h"
#include "base/size.h"
#include "base/text.h"

namespace ramify::spec {
namespace {

// The parts from which a failure's message is put together.
struct Diagnosis {
  EndReason reason;
  int status;
  std::string detail;
  std::string advice;
  std::string particulars;  // They follow the detail, and may differ from host to host.
};

Diagnosis diagnose_abort(const proto::Failure::Abort& abort) {
  std::string detail = fmt::format("aborted the step with code {}", abort.code());
  const std::string_view text = trim(abort.message());
  if (!text.empty() && text != "N/A") detail += ": " + quote(text);
  // A status has eight bits, and 256 must not turn into success.
  const int code = abort.code() & 0xff;
  return {EndReason::aborted, code == 0 && abort.code() != 0 ? 1 : code, detail};
}

std::string advice_for_missing(const std::string& program, const OptionNames& names) {
  if (program.find(' ') != npos) return "Pass each word by itself, or run it with sh -c";
  if (program.find('=') != npos) return fmt::format("To set a variable, use {}", names.variable);
  if (program.starts_with('/'))
    return names.copy.empty()
               ? "Install it on that host"
               : fmt::format("Install it on that host, or bring it with {}", names.copy);
  if (program.find('/') != npos) return "The path is taken from the rank's working directory";
  return "It is not on PATH there: install it, or give its path, such as " + quote("./" + program);
}

std::string advice_for_program(const std::string& program, int error, const OptionNames& names) {
  switch (error) {
    case ENOENT: return advice_for_missing(program, names);
    case EACCES: return "Check that it is a file with execute permission";
    case ENOEXEC: return "Check that it was built for that host";
    case E2BIG: return "Shorten the arguments or the environment, or raise 'ulimit -s'";
    default: return "Run it by hand on that host to see why";
  }
}

Diagnosis diagnose_start(const proto::Failure::NotStarted& failure, const OptionNames& names) {
  using Stage = os::SpawnFailure::Stage;
  constexpr EndReason reason = EndReason::not_started;
  const std::string subject = quote(failure.subject());
  const std::string cause = errno_text(failure.error());
  const std::string cannot_start = fmt::format("cannot start {}: ", subject);
  switch (static_cast<Stage>(failure.stage())) {
    case Stage::program:
      return {reason, failure.error() == ENOENT ? status::not_found : status::cannot_run,
              cannot_start + cause, advice_for_program(failure.subject(), failure.error(), names)};
    case Stage::interpreter:
      return {reason, status::not_found, cannot_start + "its interpreter was not found",
              "Check its #! line, which must not end in CRLF"};
    case Stage::loader:
      return {reason, status::not_found,
              cannot_start + "the dynamic loader that it names was not found",
              "See which with 'readelf -l', or build it for that host"};
    case Stage::hung:
      return {
          reason, status::cannot_run, cannot_start + "the kernel hung while loading it",
          fmt::format("Check the file systems of the program and its directory on that host{}{}",
                      names.link_timeout.empty() ? "" : ", or raise ", names.link_timeout)};
    case Stage::directory:
      return {
          reason, status::own_failure,
          fmt::format("cannot enter the directory {}: {}", subject, cause),
          fmt::format("Create it on that host, or choose another with {}{}", names.directory,
                      names.copy.empty()
                          ? ""
                          : fmt::format(". {} brings the files that the ranks need", names.copy))};
    case Stage::cgroup:
      return {reason, status::own_failure, "cannot enter the step's cgroup: " + cause,
              names.cgroup.empty() ? "" : fmt::format("Try {} none", names.cgroup)};
    case Stage::container:
      return {reason, status::own_failure, "cannot join the step's container: " + cause,
              "See what 'ramify doctor' says of that host"};
    case Stage::process: break;
  }
  return {reason, status::own_failure,
          fmt::format("cannot make a process for {}: {}", subject, cause),
          fmt::format("Run fewer ranks there, or raise 'ulimit -{}'",
                      failure.error() == ENOMEM ? 'v' : 'u')};
}

Diagnosis diagnose_oom(const proto::Failure::OutOfMemory& facts) {
  Diagnosis oom{EndReason::out_of_memory, status::killed_by(SIGKILL), "ran out of memory"};
  if (facts.limit() > 0) {
    oom.particulars = fmt::format(": the limit for that host's ranks is {}, and their peak was {}",
                                  format_size(facts.limit()), format_size(facts.peak()));
    oom.advice = "Raise --mem, or run fewer ranks on each host";
  } else {
    oom.particulars = ", and the kernel killed it: the host or an enclosing cgroup was full";
    oom.particulars += ". The peak of that host's ranks was " + format_size(facts.peak());
  }
  return oom;
}

Diagnosis diagnose(const proto::Failure& failure, const OptionNames& names) {
  using Failure = proto::Failure;
  using enum EndReason;
  switch (failure.cause_case()) {
    case Failure::kWaitStatus:
      return {WIFSIGNALED(failure.wait_status()) ? signaled : exited,
              os::status_of(failure.wait_status()), os::describe_wait_status(failure.wait_status()),
              failure.advice()};
    case Failure::kAbort: return diagnose_abort(failure.abort());
    case Failure::kNotStarted: {
      Diagnosis found = diagnose_start(failure.not_started(), names);
      if (!failure.advice().empty()) found.advice = failure.advice();
      return found;
    }
    case Failure::kOutOfMemory: return diagnose_oom(failure.out_of_memory());
    case Failure::kNotFinalized:
      return {not_finalized, 1, "exited without calling MPI_Finalize, or its PMI's like",
              "Call that on every path, or MPI_Abort to end the step"};
    case Failure::kProgramVanished:
      return {not_finalized, 1,
              "runs on, but the MPI program that it started has ended without MPI_Finalize",
              "To see that program's status, have its wrapper exec it"};
    case Failure::kLeftFenceWaiting:
      return {missed_fence, 1,
              "exited with status 0 without entering a fence that other ranks wait in",
              "If one rank calls MPI_Init, all must"};
    case Failure::kLeftParentWaiting:
      return {missed_fence, 1,
              "exited with status 0 without calling MPI_Init, which its parent waits for in "
              "MPI_Comm_spawn",
              "Spawn only MPI programs"};
    case Failure::kMissingLibrary:
      return {missing_library, status::not_found,
              "cannot load the shared library " + quote(failure.missing_library()),
              "Install it on that host, or add its directory to LD_LIBRARY_PATH"};
    case Failure::kUnreadableRequest:
      return {protocol_error, status::own_failure, failure.unreadable_request(),
              fmt::format("Check that nothing but MPI writes to descriptor {} (PMI_FD)",
                          os::extra_descriptor)};
    case Failure::kUnreachable:
      return {host_unreachable, status::own_failure, failure.unreachable(), failure.advice()};
    case Failure::kStartTimedOut:
      return {host_timed_out, status::own_failure, failure.start_timed_out(), failure.advice(),
              fmt::format(" ({})", names.start_timeout)};
    case Failure::kLost: return {host_lost, status::own_failure, failure.lost()};
    case Failure::kCopyFailed:
      return {host_setup_failed, status::own_failure, failure.copy_failed()};
    case Failure::kTargetExists:
      return {host_setup_failed, EEXIST, quote(failure.target_exists()) + " exists",
              "To replace it, use --force"};
    case Failure::kAgentSignal:
      return {agent_signaled, status::killed_by(failure.agent_signal()),
              "got " + signal_name(failure.agent_signal())};
    default: return {host_setup_failed, status::own_failure, failure.setup_failed()};
  }
}

std::string subject_of(EndReason reason, const std::string& host, const std::string& rank) {
  using enum EndReason;
  switch (reason) {
    case host_unreachable:
    case host_timed_out: return fmt::format("cannot start an agent on {}:", host);
    case host_lost: return fmt::format("lost the agent on {}:", host);
    case host_setup_failed: return fmt::format("cannot run ranks on {}:", host);
    case agent_signaled: return "the agent on " + host;
    case not_started:
    case missing_library:
    case protocol_error: return rank + ":";
    default: return rank;
  }
}

}  // namespace

StepResult describe_failure(const proto::Failure& failure, const std::string& host_name,
                            const std::string& rank, const OptionNames& names) {
  const auto [reason, code, detail, advice, particulars] = diagnose(failure, names);
  const std::string subject = failure.has_copy_failed() || failure.has_target_exists()
                                  ? fmt::format("cannot copy to {}:", host_name)
                                  : subject_of(reason, host_name, rank);
  return {.status = code,
          .message = fmt::format("{} {}{}{}{}", subject, detail, particulars,
                                 advice.empty() ? "" : ". ", advice),
          .reason = reason,
          .host = HostId{failure.host()},
          .rank = reason < EndReason::host_unreachable ? std::optional(Rank{failure.rank()})
                                                       : std::nullopt,
          .signal = reason == EndReason::signaled ? WTERMSIG(failure.wait_status())
                                                  : failure.agent_signal(),
          .error = failure.lacks_ramify() ? ENOENT : failure.not_started().error(),
          .detail = detail};
}

int status_of(const StepResult& result, const ExitStatuses& statuses) {
  if (result.reason == EndReason::not_started && result.error != 0 &&
      statuses.failed_exec_gives_errno)
    return result.error;
  if (result.rank) return result.status;
  if (result.status == status::own_failure) return statuses.own_failure;
  if (result.status == status::timed_out) return statuses.timed_out;
  const bool is_terminated = result.reason == EndReason::interrupted && result.signal == SIGTERM;
  return is_terminated ? statuses.terminated : result.status;
}

}  // namespace ramify::spec
