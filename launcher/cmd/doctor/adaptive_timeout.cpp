#include "launcher/cmd/doctor/adaptive_timeout.h"

#include <algorithm>

namespace ramify::cmd::doctor {
namespace {

using std::chrono::seconds;

// The launcher should give up on a host before the doctor does, since it knows more of the cause.
constexpr Duration launcher_head_start = seconds(10);
constexpr Duration initial_timeout = seconds(30);
constexpr Duration min_timeout = seconds(2);
constexpr Duration min_retry_timeout = seconds(12);
constexpr Duration max_extrapolation = seconds(30);

}  // namespace

void AdaptiveTimeout::learn(const TestRun& test, Duration took) {
  if (test.layer == Layer::reach) login_times_[test.host_ranks.front().host] = took;
  Duration& slowest = slowest_[test.layer][test.ranks()];
  slowest = std::max(slowest, took);
}

// Ranks that share CPUs take time in proportion to their number.
std::optional<Duration> AdaptiveTimeout::expected(const TestRun& test) const {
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

Duration AdaptiveTimeout::allowed(const TestRun& test) const {
  if (test.layer == Layer::reach) return login_timeout() + launcher_head_start;
  if (test.layer == Layer::network) return login_timeout() + initial_timeout;
  if (fixed_) return *fixed_;
  const auto usual = expected(test);
  if (!usual) return initial_timeout;

  Duration login{};
  for (const HostRanks& each : test.host_ranks) {
    if (login_times_.contains(each.host)) login = std::max(login, login_times_.at(each.host));
  }
  const Duration time = std::chrono::ceil<seconds>(min_timeout + login + *usual * 5 / 2);
  return test.is_retry ? std::max(2 * time, min_retry_timeout) : time;
}

bool AdaptiveTimeout::would_wait_longer(TestRun test, Duration had) const {
  if (test.is_retry) return false;
  test.is_retry = true;
  return allowed(test) > had;
}

}  // namespace ramify::cmd::doctor
