#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "launcher/spec/messages.pb.h"

namespace ramify::overlay {

// Drops the reports that tell a parent nothing new, so that a thousand ranks that fail alike send
// one report over each link.
class ReportFilter {
 public:
  bool should_forward(const proto::AgentReport& report) {
    constexpr std::size_t max_warnings = 10;
    if (const std::uint32_t severity = report.failure().severity(); severity > 0)
      return std::exchange(max_severity_, std::max(max_severity_, severity)) < severity;
    if (report.has_failure()) return !std::exchange(has_failure_, true);
    if (report.has_slow_fence()) {
      const std::uint64_t number = report.slow_fence().number();
      std::uint64_t& next = next_fences_[report.slow_fence().name()];
      return std::exchange(next, std::max(next, number + 1)) <= number;
    }
    if (!report.has_warning()) return true;
    return warnings_.size() < max_warnings * (report.warning().fails_step() ? 2 : 1) &&
           warnings_.insert(report.warning().text()).second;
  }

 private:
  bool has_failure_ = false;
  std::uint32_t max_severity_ = 0;
  std::set<std::string> warnings_;
  std::map<std::string, std::uint64_t> next_fences_;  // For each series, one past the latest.
};

}  // namespace ramify::overlay
