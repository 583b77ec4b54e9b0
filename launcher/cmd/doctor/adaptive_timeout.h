#pragma once

#include <algorithm>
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

  void learn(const TestRun& test, Duration took) {
    if (test.layer == Layer::reach) login_times_[test.host_ranks.front().host] = took;
    Duration& slowest = slowest_[test.layer][test.ranks()];
    slowest = std::max(slowest, took);
  }

  Duration allowed(const TestRun& test) const {
    if (test.layer == Layer::reach) return login_timeout() + launcher_head_start;
    if (test.layer == Layer::network) return login_timeout() + initial_timeout;
    if (fixed_) return *fixed_;
    const auto usual = expected(test);
    if (!usual) return initial_timeout;

    Duration login{};
    for (const HostRanks& each : test.host_ranks) {
      if (login_times_.contains(each.host)) login = std::max(login, login_times_.at(each.host));
    }
    const Duration time =
        std::chrono::ceil<std::chrono::seconds>(min_timeout + login + *usual * 5 / 2);
    return test.is_retry ? std::max(2 * time, min_retry_timeout) : time;
  }

  // The time that the launcher gets to start a host's agent.
  Duration login_timeout() const { return fixed_.value_or(std::chrono::seconds(20)); }
  // Whether a retry would get more time than the test run `had`.
  bool would_wait_longer(TestRun test, Duration had) const {
    if (test.is_retry) return false;
    test.is_retry = true;
    return allowed(test) > had;
  }

 private:
  // The launcher should give up on a host before the doctor does, since it knows more of the cause.
  static constexpr Duration launcher_head_start = std::chrono::seconds(10);
  static constexpr Duration initial_timeout = std::chrono::seconds(30);
  static constexpr Duration min_timeout = std::chrono::seconds(2);
  static constexpr Duration min_retry_timeout = std::chrono::seconds(12);
  static constexpr Duration max_extrapolation = std::chrono::seconds(30);

  // Ranks that share CPUs take time in proportion to their number.
  std::optional<Duration> expected(const TestRun& test) const {
    const auto known = slowest_.find(test.layer);
    if (known == slowest_.end()) return std::nullopt;
    Duration time{};
    for (const auto& [ranks, took] : known->second) {
      time = std::max(time, took);
      if (ranks >= test.ranks()) return time;
    }
    const auto [ranks, took] = *known->second.rbegin();
    const Duration scaled(took.count() * test.ranks() / ranks);
    return std::max(time, std::min(scaled, max_extrapolation));
  }

  std::optional<Duration> fixed_;
  std::map<Layer, std::map<std::uint64_t, Duration>> slowest_;  // By number of ranks.
  std::map<std::string, Duration> login_times_;
};

}  // namespace ramify::cmd::doctor
