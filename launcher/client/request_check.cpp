#include "launcher/client/request_check.h"

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "base/duration.h"
#include "base/ids.h"
#include "launcher/client/job_result.h"
#include "launcher/spec/request_fields.h"

namespace ramify::client {
namespace {

constexpr std::size_t max_name_size = 4 * kibibyte;
constexpr std::size_t max_report_text = 64 * kibibyte;
constexpr std::size_t max_environment_size = 8 * mebibyte;
constexpr std::size_t max_list_size = 8 * mebibyte;
constexpr std::size_t max_resources_size = mebibyte;
constexpr int max_jobs_named = 250'000;
// This is beyond the year 9999, and leaves room to add times up.
constexpr std::int64_t max_time_ms = std::int64_t{1} << 48U;

Status first_error(std::initializer_list<Status> checks) {
  for (const Status& check : checks) {
    if (!check) return check;
  }
  return {};
}

Status check_size(std::string_view what, std::size_t size, std::size_t limit,
                  std::string_view advice = "Shorten it") {
  if (size <= limit) return {};
  return fail("{} has {} bytes, and may have at most {}. {}", what, size, format_size(limit),
              advice);
}

// No command of this version makes such a request.
Status require(bool holds, std::string_view fault) {
  if (holds) return {};
  return fail("the controller refuses a request with {}. Use the Ramify that started it", fault);
}

Status check_times(std::initializer_list<std::int64_t> times) {
  const auto is_sane = [](std::int64_t time) {
    return -max_time_ms <= time && time <= max_time_ms;
  };
  if (std::ranges::all_of(times, is_sane)) return {};
  return fail("that time is too far away. Give one before the year 10000");
}

Status check_signal(const proto::JobSignal& signal) {
  return require(0 <= signal.number() && signal.number() < NSIG, "a signal that does not exist");
}

Status check_resources(const proto::ResourceRequest& request) {
  const auto is_nested = [](const auto& component) { return !component.components().empty(); };
  return first_error(
      {check_size("the request for resources", request.ByteSizeLong(), max_resources_size,
                  "Write lists of hosts as ranges, such as n[1-900]"),
       require(std::ranges::none_of(request.components(), is_nested), "nested components")});
}

Status check_selection(const proto::JobSelection& selection) {
  if (selection.jobs_size() > max_jobs_named) {
    return fail("that names {} jobs, and one command takes at most {}. Name them in several parts",
                selection.jobs_size(), max_jobs_named);
  }
  return first_error({check_size("the list of jobs", selection.ByteSizeLong(), max_list_size),
                      check_signal(selection.signal())});
}

// The other fields of a job are for the controller to set.
bool sets_only_users_fields(const proto::Job& job) {
  using Job = proto::Job;
  return spec::sets_only(
      job, {Job::kNameFieldNumber, Job::kIsBatchFieldNumber, Job::kRequestFieldNumber,
            Job::kPriorityFieldNumber, Job::kHeldFieldNumber, Job::kNotBeforeFieldNumber,
            Job::kWarningFieldNumber, Job::kWarningLeadMsFieldNumber, Job::kMetadataFieldNumber,
            Job::kHasSlurmVariablesFieldNumber, Job::kForbidsRequeueFieldNumber,
            Job::kWantsRequeueFieldNumber, Job::kOutlivesClientFieldNumber,
            Job::kOutlivesNodesFieldNumber});
}

Status check_submission(const proto::Submission& submission) {
  constexpr std::size_t room_for_additions = 64 * kibibyte;  // sbatch may add to a script's text.
  const proto::Job& job = submission.job();
  const proto::BatchScript& script = submission.script();
  const std::size_t text = script.text().size();
  return first_error(
      {check_size("the script", text - std::min(text, room_for_additions), max_script_size,
                  "Keep its data in a file of its own"),
       check_size("the job's environment, with its arguments,", script.ByteSizeLong() - text,
                  max_environment_size, "Unset the largest variables"),
       check_size("--array", submission.array().size(), max_list_size, "Write it as ranges"),
       check_size("--dependency", submission.dependencies().size(), mebibyte),
       check_resources(job.request()), check_signal(job.warning()),
       check_times({job.not_before(), static_cast<std::int64_t>(job.warning_lead_ms())}),
       require(sets_only_users_fields(job), "a field of the job that is not for a user to set"),
       require(!job.is_batch() || submission.dry_run() || !script.command().empty(),
               "a batch job that has no command"),
       require(job.is_batch() || submission.dry_run() || submission.array().empty(),
               "an array that has no script")});
}

Status check_step(const proto::StepRequest& step) {
  return first_error({check_size("the step's name", step.program().size(), max_name_size),
                      check_resources(step.request()),
                      require(step.spares() <= max_hosts, "too many spares"),
                      require(step.token().size() <= max_token_size, "an overlong token"),
                      require(step.job().empty() || !step.token().empty(), "no token")});
}

Status check_update(const proto::JobUpdate& update) {
  return first_error(
      {check_selection(update.jobs()), check_resources(update.request()),
       check_size("the list of dependencies", update.dependencies().size(), mebibyte),
       check_times({update.not_before(), update.end_time(), update.time_limit_change_ms()}),
       require(update.request().components().empty(), "components to add to a job")});
}

Status check_reservation(const proto::Reservation& reservation) {
  if (reservation.name().empty()) return fail("a reservation needs a name");
  return first_error(
      {check_size("the reservation's name", reservation.name().size(), max_name_size),
       check_times({reservation.start(), reservation.end()})});
}

Status check_contents(const proto::RpcRequest& request) {
  using Rpc = proto::RpcRequest;
  switch (request.kind_case()) {
    case Rpc::kSubmit: return check_submission(request.submit());
    case Rpc::kStep: return check_step(request.step());
    case Rpc::kUpdate: return check_update(request.update());
    case Rpc::kReserve: return check_reservation(request.reserve());
    case Rpc::kDrain:
      return check_size("the reason", request.drain().reason().size(), max_name_size);
    case Rpc::kRequeue: return check_selection(request.requeue().jobs());
    case Rpc::kWait: return check_selection(request.wait());
    case Rpc::kCancel: return check_selection(request.cancel());
    case Rpc::kHold: return check_selection(request.hold());
    case Rpc::kRelease: return check_selection(request.release());
    case Rpc::kJobs: return check_selection(request.jobs());
    case Rpc::kListJobs: return check_selection(request.list_jobs());
    default: return {};
  }
}

void truncate_text(std::string& text, std::size_t size = max_report_text) {
  if (text.size() > size) text.resize(size);
}

// Over a thousand years of CPU time, and still small enough for sums.
void normalize_usage(proto::Usage& usage) {
  constexpr std::uint64_t max_amount = std::uint64_t{1} << 55U;
  usage.set_user_us(std::min(usage.user_us(), max_amount));
  usage.set_system_us(std::min(usage.system_us(), max_amount));
  usage.set_memory(std::min(usage.memory(), max_amount));
}

void normalize_step_report(proto::StepReport& report) {
  report.set_ended_after_ms(limit_duration(report.ended_after_ms()));
  if (report.has_result()) normalize_result(*report.mutable_result());
  if (report.has_usage()) normalize_usage(*report.mutable_usage());
}

void normalize_status(proto::NodeJobStatus& status) {
  if (status.clean() && !status.has_result()) {
    *status.mutable_result() =
        make_result(proto::JobResult::ERROR, {.detail = "its node did not say how it ended"});
  }
  if (status.has_result()) normalize_result(*status.mutable_result());
  if (status.has_clean_after_ms())
    status.set_clean_after_ms(limit_duration(status.clean_after_ms()));
  if (status.has_usage()) normalize_usage(*status.mutable_usage());
  if (status.has_batch_usage()) normalize_usage(*status.mutable_batch_usage());
  if (status.has_extern_usage()) normalize_usage(*status.mutable_extern_usage());
  std::ranges::for_each(*status.mutable_running_steps(), normalize_step_report);
  std::ranges::for_each(*status.mutable_ended_steps(), normalize_step_report);
  for (proto::JobEvent& event : *status.mutable_events()) {
    truncate_text(*event.mutable_step(), max_name_size);
    truncate_text(*event.mutable_text());
  }
}

}  // namespace

Status check_request(const proto::RpcRequest& request) {
  return first_error({check_contents(request),
                      check_size("the request", request.ByteSizeLong(), max_request_size),
                      check_size("the user's name", request.caller().size(), max_name_size),
                      require(request.token().size() <= max_token_size, "an overlong token")});
}

std::uint64_t limit_duration(std::uint64_t milliseconds) {
  return std::min<std::uint64_t>(milliseconds, Duration(std::chrono::years(100)).count());
}

// A reason that this version does not know is kept, since `why` then has it in words.
void normalize_result(proto::JobResult& result) {
  if (!proto::JobResult::Kind_IsValid(result.kind())) result.set_kind(proto::JobResult::FAILED);
  if (result.status() < 0 || result.status() > UINT8_MAX) result.set_status(UINT8_MAX);
  for (std::string* text : {result.mutable_why(), result.mutable_step(), result.mutable_user(),
                            result.mutable_name(), result.mutable_detail()})
    truncate_text(*text);
}

void normalize_report(proto::RpcRequest& request) {
  if (request.has_completion()) {
    proto::Completion& completion = *request.mutable_completion();
    if (completion.has_step_result()) normalize_result(*completion.mutable_step_result());
    if (completion.has_job_result()) normalize_result(*completion.mutable_job_result());
  } else if (request.has_job_status()) {
    normalize_status(*request.mutable_job_status());
  } else if (request.has_registration()) {
    for (proto::NodeJobStatus& status : *request.mutable_registration()->mutable_jobs())
      normalize_status(status);
  } else if (request.has_shutting_down()) {
    truncate_text(*request.mutable_shutting_down());
  } else if (request.has_replacement_failed()) {
    truncate_text(*request.mutable_replacement_failed());
  } else if (request.has_daemon_started()) {
    truncate_text(*request.mutable_daemon_started()->mutable_error());
  }
}

}  // namespace ramify::client
