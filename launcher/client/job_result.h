#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "launcher/client/messages.pb.h"

// Makes the results of jobs and steps, which are data, and puts them into words for printing.
namespace ramify::client {

// The fields of proto::JobResult that a reason may need.
struct ResultFacts {
  std::optional<int> status;  // If unset, the usual status for the reason.
  std::string step;
  std::string user;
  std::string name;
  std::string detail;
  std::uint64_t limit = 0;
  std::uint64_t peak = 0;
};

proto::JobResult make_result(proto::JobResult::Reason reason, const ResultFacts& facts = {});
// The result of a batch script that has been waited for.
proto::JobResult script_result(int wait_status);

// A whole message: "job 17 was cancelled by alice@login". `job` is the job's label.
std::string describe(std::string_view job, const proto::JobResult& result);
std::string describe(const proto::JobEnd& end);

// These two are for 'ramify jobs' and 'ramify log', which show the subject in another column.
// "failed: its script exited with status 3".
std::string format_result(std::string_view job, const proto::JobResult& result);
// "exited with status 3".
std::string format_step_result(std::string_view job, const proto::JobResult& result);

}  // namespace ramify::client
