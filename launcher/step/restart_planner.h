#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/step_result.h"
#include "launcher/spec/placement.h"

namespace ramify::step {

// Decides whether a step that has failed starts again, and on which hosts. It does no I/O.
class RestartPlanner {
 public:
  RestartPlanner(const spec::JobSpec& job_spec, spec::Allocation allocation,
                 spec::Placement placement)
      : job_spec_(job_spec), allocation_(std::move(allocation)), placement_(std::move(placement)) {}

  // These describe the present attempt, or the next once it has been planned.
  std::uint32_t attempt() const { return attempt_; }
  const spec::Allocation& allocation() const { return allocation_; }
  const spec::Placement& placement() const { return placement_; }

  bool is_spare(const std::string& host) const;
  void on_host_lost(const std::string& host);
  // Later attempts start their agents through these standby agents.
  void use_standbys(const std::map<std::string, proto::NodeEndpoint>& by_host, std::string secret);

  // Whether a step that has ended in this way is to be restarted, if it can be. Its ranks have
  // exited with these codes.
  bool wants_restart(const StepResult& result, const std::set<int>& exit_codes = {}) const;
  // These two return what they have changed, as sentences, or why the step cannot go on. The
  // `culprit` is the host that the result names.
  Result<std::string> plan_restart(const std::optional<std::string>& culprit);
  Result<std::string> replace_failed_hosts();

 private:
  std::optional<std::string> replace(const std::string& host);
  bool drop(const std::string& host);

  const spec::JobSpec& job_spec_;
  spec::Allocation allocation_;
  spec::Placement placement_;
  std::uint32_t attempt_ = 0;
  std::set<std::string> lost_;
  std::map<std::string, unsigned> blames_;
};

}  // namespace ramify::step
