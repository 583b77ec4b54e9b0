#pragma once

#include <map>
#include <optional>
#include <string>

#include "launcher/cmd/doctor/test_run.h"

namespace ramify::cmd::doctor {

// How long a trial may take before it counts as hung, from how long those that passed took.
class AdaptiveTimeout {
 public:
  // With a `fixed` time, it learns nothing.
  explicit AdaptiveTimeout(std::optional<Duration> fixed = {}) : fixed_(fixed) {}

  void learn(const TestRun& test, Duration took);
  Duration allowed(const TestRun& test) const;
  // For the launcher to start a host's agent.
  Duration login_timeout() const { return fixed_.value_or(std::chrono::seconds(20)); }
  // Whether a second opinion would get longer than the trial has had.
  bool would_wait_longer(TestRun test, Duration had) const;

 private:
  std::optional<Duration> expected(const TestRun& test) const;

  std::optional<Duration> fixed_;
  std::map<Layer, std::map<std::uint64_t, Duration>> slowest_;  // By number of ranks.
  std::map<std::string, Duration> login_times_;
};

}  // namespace ramify::cmd::doctor
