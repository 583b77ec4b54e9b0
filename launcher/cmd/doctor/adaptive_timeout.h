#pragma once

#include <map>
#include <optional>
#include <string>

#include "launcher/cmd/doctor/test_run.h"

namespace ramify::cmd::doctor {

// Decides how long a test run may take before it counts as hung, from the times of earlier runs.
class AdaptiveTimeout {
 public:
  // A `fixed` timeout replaces the learnt ones.
  explicit AdaptiveTimeout(std::optional<Duration> fixed = {}) : fixed_(fixed) {}

  void learn(const TestRun& test, Duration took);
  Duration allowed(const TestRun& test) const;
  // The time that the launcher gets to start a host's agent.
  Duration login_timeout() const { return fixed_.value_or(std::chrono::seconds(20)); }
  // Whether a retry would get more time than the test run `had`.
  bool would_wait_longer(TestRun test, Duration had) const;

 private:
  std::optional<Duration> expected(const TestRun& test) const;

  std::optional<Duration> fixed_;
  std::map<Layer, std::map<std::uint64_t, Duration>> slowest_;  // By number of ranks.
  std::map<std::string, Duration> login_times_;
};

}  // namespace ramify::cmd::doctor
