#include "launcher/client/job_result.h"

#include <sys/wait.h>

#include <csignal>
#include <map>

#include "base/os/spawn.h"
#include "base/size.h"
#include "base/step_result.h"
#include "base/text.h"

namespace ramify::client {
namespace {

using R = proto::JobResult;

struct Outcome {
  R::Kind kind;
  int status;
};

// What each reason implies, and how it is worded.
const std::map<R::Reason, std::pair<Outcome, const char*>>& reasons() {
  constexpr Outcome failed{R::FAILED, status::own_failure};
  constexpr Outcome hung_up{R::FAILED, status::killed_by(SIGHUP)};
  constexpr Outcome cancelled{R::CANCELLED, status::killed_by(SIGTERM)};
  constexpr Outcome out_of_memory{R::OUT_OF_MEMORY, status::killed_by(SIGKILL)};
  constexpr Outcome overdue{R::TIMEOUT, status::timed_out};
  constexpr Outcome lost{R::NODE_FAIL, status::own_failure};
  static const std::map<R::Reason, std::pair<Outcome, const char*>> table{
      {R::SUCCEEDED, {{R::COMPLETED, 0}, "completed"}},
      {R::ERROR, {failed, "failed: {detail}"}},
      {R::START_FAILED, {failed, "could not start: {detail}"}},
      {R::SCRIPT_FAILED, {failed, "failed: its script {exit}"}},
      {R::COMMAND_FAILED, {failed, "failed: its command {exit}"}},
      {R::STEP_FAILED, {failed, "failed in step {step}: {detail}"}},
      {R::LAUNCHER_LOST, {hung_up, "failed in step {step}: {detail}"}},
      {R::STEP_OUT_OF_MEMORY, {out_of_memory, "ran out of memory in step {step}: {detail}"}},
      {R::MEMORY_LIMIT,
       {out_of_memory,
        "ran out of memory in step {step}: its limit on that node is "
        "{limit}, and its peak was {peak}. Raise --mem"}},
      {R::TIME_LIMIT, {overdue, "reached its time limit{of_time}"}},
      {R::RESERVATION_ENDED, {overdue, "reached the end of reservation {name}"}},
      {R::CANCELLED_BY_USER, {cancelled, "was cancelled by {user}"}},
      {R::REQUEUED, {cancelled, "was requeued by {user}"}},
      {R::CLUSTER_DOWN, {cancelled, "was cancelled when {user} took the cluster down"}},
      {R::DEPENDENCY_BROKEN,
       {cancelled, "can never run: job {name} ended in a way that rules out {detail}"}},
      {R::RESERVATION_MISSED, {cancelled, "can never run: reservation {name} is over"}},
      {R::RESERVATION_DELETED,
       {cancelled, "can never run: reservation {name} was deleted by {user}"}},
      {R::CLIENT_LOST, {cancelled, "was given up: {detail}"}},
      {R::JOB_ENDED, {cancelled, "was ended with its job"}},
      {R::NODE_LOST, {lost, "lost node {name}: {detail}"}},
      {R::NEVER_STARTED, {lost, "never started, since it lost node {name}: {detail}"}}};
  return table;
}

std::string format_exit(const R& result) {
  return os::describe_wait_status(result.is_exit_code() ? W_EXITCODE(result.status(), 0)
                                                        : result.status() - status::killed_by(0));
}

}  // namespace

R make_result(R::Reason reason, const ResultFacts& facts) {
  const Outcome usual = reasons().at(reason).first;
  R result;
  result.set_reason(reason);
  result.set_kind(usual.kind);
  result.set_status(facts.status.value_or(usual.status));
  result.set_step(facts.step);
  result.set_user(facts.user);
  result.set_name(facts.name);
  result.set_detail(facts.detail);
  result.set_limit(facts.limit);
  result.set_peak(facts.peak);
  return result;
}

R script_result(int wait_status) {
  R result = make_result(wait_status == 0 ? R::SUCCEEDED : R::SCRIPT_FAILED,
                         {.status = os::status_of(wait_status)});
  result.set_is_exit_code(WIFEXITED(wait_status));
  return result;
}

std::string format_result(std::string_view job, const R& result) {
  const auto known = reasons().find(result.reason());
  if (known == reasons().end()) return result.why();
  const std::string doubt = result.is_uncertain() ? ". How its script ended is unknown" : "";
  return fmt::format(
      fmt::runtime(known->second.second + doubt),
      fmt::arg("step", fmt::format("{}.{}", job, result.step())), fmt::arg("user", result.user()),
      fmt::arg("name", result.name()), fmt::arg("detail", result.detail()),
      fmt::arg("exit", format_exit(result)), fmt::arg("limit", format_size(result.limit())),
      fmt::arg("peak", format_size(result.peak())),
      fmt::arg("of_time",
               result.limit() > 0 ? " of " + format_duration(Duration(result.limit())) : ""));
}

std::string format_step_result(std::string_view job, const R& result) {
  switch (result.reason()) {
    case R::SCRIPT_FAILED: return format_exit(result);
    case R::STEP_OUT_OF_MEMORY:
      return fmt::format("ran out of memory, status {}: {}", result.status(), result.detail());
    case R::STEP_FAILED:
    case R::LAUNCHER_LOST:
      return fmt::format("failed, status {}: {}", result.status(), result.detail());
    default: return format_result(job, result);
  }
}

std::string describe(std::string_view job, const R& result) {
  return fmt::format("job {} {}", job, format_result(job, result));
}

std::string describe(const proto::JobEnd& end) {
  if (!end.has_step()) return describe(end.job(), end.result());
  return fmt::format("step {}.{} {}", end.job(), end.step(),
                     format_result(end.job(), end.result()));
}

}  // namespace ramify::client
