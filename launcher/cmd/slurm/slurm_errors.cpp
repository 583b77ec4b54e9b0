#include "launcher/cmd/slurm/slurm_errors.h"

#include <map>
#include <string_view>

namespace ramify::cmd::slurm {

Error with_slurms_phrase(Error error) {
  static const std::map<ErrorCode, std::string_view> phrases{
      {ErrorCode::unreachable, "Unable to contact slurm controller (connect failure)"},
      {ErrorCode::unsatisfiable, "Requested node configuration is not available"},
      {ErrorCode::unknown_job, "Invalid job id specified"},
      {ErrorCode::unknown_node, "Invalid node name specified"},
      {ErrorCode::unknown_partition, "Invalid partition name specified"},
      {ErrorCode::unknown_feature, "Invalid feature specification"},
      {ErrorCode::bad_dependency, "Job dependency problem"},
      {ErrorCode::job_started, "Job is no longer pending execution"},
      {ErrorCode::job_ended, "Job has already finished"}};
  if (const auto phrase = phrases.find(error.code); phrase != phrases.end())
    error = {fmt::format("{}: {}", phrase->second, error.message)};
  return error;
}

}  // namespace ramify::cmd::slurm
