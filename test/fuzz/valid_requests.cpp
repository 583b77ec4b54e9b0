#include "test/fuzz/valid_requests.h"

#include <array>
#include <csignal>
#include <string>

#include "base/size.h"
#include "launcher/client/job_result.h"
#include "test/fuzz/mutation.h"

namespace ramify::fuzz {
namespace {

using proto::JobResult;
using proto::RpcRequest;

std::uint32_t take_job_id(std::string_view& input) { return 1 + take_byte(input) % 4; }

std::string take_job_name(std::string_view& input) {
  return take_one_of(input,
                     std::array{"1", "1", "2", "2", "3", "4", "5", "1_1", "2_0", "1_[1-5]", "1+1"});
}

std::string take_step_token(std::string_view& input) {
  return take_one_of(input, std::array{"a", "b", "c"});
}

std::string take_dependencies(std::string_view& input) {
  return take_one_of(input, std::array{"", "", "", "", "afterok:1", "afterany:2,afternotok:1",
                                       "aftercorr:1", "after:1?afterok:3", "singleton"});
}

std::int64_t take_time(std::string_view& input, sched::Time now) {
  return client::store_time(now + std::chrono::seconds(take_byte(input)));
}

void take_resources(proto::ResourceRequest& request, std::string_view& input) {
  request.set_ranks(1 + take_byte(input) % 4);
  switch (take_byte(input) % 12) {
    case 0: request.set_min_nodes(2); break;
    case 1: request.set_gpus_per_rank(1); break;
    case 2: request.set_memory_per_cpu(100 * mebibyte); break;
    case 3: request.set_time_limit_ms(30'000); break;
    case 4: request.set_partition("shared"); break;
    case 5: request.set_reservation("maintenance"); break;
    case 6: request.set_constraint("fast"); break;
    case 7: request.set_cpus_per_rank(2); break;
    case 8:
      request.add_components()->set_ranks(1);
      request.add_components()->set_ranks(2);
      break;
    default: break;
  }
}

void take_selection(proto::JobSelection& selection, std::string_view& input) {
  const std::uint8_t choice = take_byte(input);
  if (choice % 8 > 0) selection.add_jobs(take_job_name(input));
  selection.set_all(choice % 16 == 0);
  selection.set_with_steps(choice > 127);
  selection.set_with_earlier_runs(choice > 127);
  if (choice > 191) selection.mutable_filter()->add_states("failed");
}

void take_submission(proto::Submission& submission, std::string_view& input) {
  proto::Job& job = *submission.mutable_job();
  const std::uint8_t choice = take_byte(input);
  job.set_name("job");
  job.set_is_batch(choice % 4 > 0);
  job.set_wants_requeue(choice % 3 == 0);
  job.set_has_slurm_variables(choice > 127);
  take_resources(*job.mutable_request(), input);
  submission.set_dependencies(take_dependencies(input));
  if (!job.is_batch()) return;
  submission.mutable_script()->add_command("job.sh");
  submission.set_array(take_one_of(input, std::array{"", "", "0-2", "1-9:4%1"}));
}

void take_update(proto::JobUpdate& update, std::string_view& input, sched::Time now) {
  update.mutable_jobs()->add_jobs(take_job_name(input));
  switch (take_byte(input) % 8) {
    case 0: update.set_suspended(take_byte(input) % 2 > 0); break;
    case 1: update.set_time_limit_ms(20'000); break;
    case 2: update.set_time_limit_change_ms(-5000); break;
    case 3: update.set_end_time(take_time(input, now)); break;
    case 4: update.set_not_before(take_time(input, now)); break;
    case 5: update.set_dependencies(take_dependencies(input)); break;
    case 6: update.set_throttle(2); break;
    default:
      update.add_request_fields(proto::ResourceRequest::kRanksFieldNumber);
      take_resources(*update.mutable_request(), input);
  }
}

void take_change(RpcRequest& request, std::string_view& input, sched::Time now) {
  switch (take_byte(input) % 12) {
    case 0: take_selection(*request.mutable_cancel(), input); break;
    case 1: request.mutable_cancel()->add_jobs(take_job_name(input).append(".0")); break;
    case 2:
      take_selection(*request.mutable_cancel(), input);
      request.mutable_cancel()->mutable_signal()->set_number(SIGUSR1);
      request.mutable_cancel()->mutable_signal()->set_to_script(true);
      request.mutable_cancel()->mutable_signal()->set_to_steps(true);
      break;
    case 3: take_selection(*request.mutable_hold(), input); break;
    case 4: take_selection(*request.mutable_release(), input); break;
    case 5: take_selection(*request.mutable_requeue()->mutable_jobs(), input); break;
    case 6:
      request.mutable_drain()->set_hosts("n1");
      request.mutable_drain()->set_reason(take_one_of(input, std::array{"", "its fan"}));
      break;
    case 7:
      request.mutable_reserve()->set_name("maintenance");
      request.mutable_reserve()->set_hosts("n[2-3]");
      request.mutable_reserve()->set_start(take_time(input, now));
      request.mutable_reserve()->set_end(request.reserve().start() + 60'000);
      break;
    case 8: request.set_unreserve("maintenance"); break;
    default: take_update(*request.mutable_update(), input, now);
  }
}

void take_query(RpcRequest& request, std::string_view& input) {
  switch (take_byte(input) % 12) {
    case 0: take_selection(*request.mutable_jobs(), input); break;
    case 1: request.mutable_nodes(); break;
    case 2: request.mutable_reservations(); break;
    case 3: request.mutable_plan(); break;
    case 4: request.set_explain(take_job_name(input)); break;
    case 5: request.set_log(take_job_name(input)); break;
    case 6: request.mutable_list_nodes(); break;
    case 7: request.set_script_of(take_job_name(input)); break;
    case 8: take_selection(*request.mutable_wait(), input); break;
    case 9: request.mutable_prune()->set_ended_by(INT64_MAX); break;
    default:
      take_selection(*request.mutable_list_jobs(), input);
      if (take_byte(input) > 191) request.mutable_page()->set_job(take_job_id(input));
  }
}

void take_step_request(RpcRequest& request, std::string_view& input) {
  const std::uint8_t choice = take_byte(input);
  if (choice % 4 < 2) {
    request.mutable_step()->set_job(take_job_name(input));
    request.mutable_step()->set_token(take_step_token(input));
    request.mutable_step()->set_overlaps(choice > 191);
    if (choice > 31) take_resources(*request.mutable_step()->mutable_request(), input);
  } else if (choice % 8 == 2) {
    request.mutable_grow()->set_job(take_job_id(input));
    request.mutable_grow()->set_step_token(take_step_token(input));
    (*request.mutable_grow()->mutable_cpus())[choice > 127 ? "n1" : "n2"] = take_byte(input);
  } else if (choice % 16 == 6) {
    request.mutable_adopt()->set_job(take_job_name(input));
  } else {
    request.mutable_completion()->set_job(take_job_id(input));
    request.mutable_completion()->set_step_token(take_step_token(input));
    *request.mutable_completion()->mutable_step_result() = take_result(input);
    if (choice > 127) *request.mutable_completion()->mutable_job_result() = take_result(input);
  }
}

}  // namespace

JobResult take_result(std::string_view& input) {
  const int choice = take_byte(input);
  return client::make_result(
      choice < 128 ? JobResult::SUCCEEDED
                   : static_cast<JobResult::Reason>(1 + choice % JobResult::NEVER_STARTED));
}

RpcRequest take_request(std::string_view& input, sched::Time now) {
  RpcRequest request;
  switch (take_byte(input) % 4) {
    case 0: take_submission(*request.mutable_submit(), input); break;
    case 1: take_step_request(request, input); break;
    case 2: take_change(request, input, now); break;
    default: take_query(request, input);
  }
  return request;
}

}  // namespace ramify::fuzz
