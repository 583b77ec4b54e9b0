#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "launcher/cmd/doctor/test_run.h"

namespace ramify::cmd::doctor {

// A state machine that finds the smallest number of ranks that fails. It tries the given counts in
// rising order. After a failure it tries the largest, bisects, and retries the count that it found.
class RankCountSearch {
 public:
  struct Step {
    std::uint32_t ranks;
    bool is_retry = false;
  };

  struct Failure {
    std::uint32_t ranks;
    TestResult result;
    std::vector<std::uint32_t> larger_that_pass;
    bool top_fails = false;
    bool is_intermittent = false;
  };

  explicit RankCountSearch(std::vector<std::uint32_t> counts) : counts_(std::move(counts)) {}

  // Returns the next run to make, or nothing once the answer is known.
  std::optional<Step> next() const {
    const auto failed = smallest_failure();
    if (failed == tried_.end()) {
      for (const std::uint32_t ranks : counts_) {
        if (!tried_.contains(ranks)) return Step{ranks};
      }
      return std::nullopt;
    }

    const auto& [ranks, attempt] = *failed;
    // Most faults show with any count, and bisection would try 1 last.
    if (!tried_.contains(1)) return Step{1};
    // A hang costs a whole timeout, so larger counts are not tried if one rank hangs.
    const bool one_rank_hangs = ranks == 1 && attempt.result.kind == TestResult::Kind::hang;
    if (!tried_.contains(counts_.back()) && !one_rank_hangs) return Step{counts_.back()};
    const std::uint32_t passing = failed == tried_.begin() ? 0 : std::prev(failed)->first;
    if (ranks - passing > 1) return Step{passing + (ranks - passing) / 2};
    if (!attempt.is_confirmed) return Step{ranks, true};
    return std::nullopt;
  }

  void record(Step step, TestResult result) {
    if (step.is_retry && result.passed()) {
      Attempt& first = tried_.at(step.ranks);
      if (!first.result.may_be_slow) {
        first.is_confirmed = first.is_intermittent = true;
        return;
      }
      // The other hangs had the same short timeout, so they must be tried again.
      std::erase_if(tried_, [](const auto& at) { return at.second.result.may_be_slow; });
      was_slow_ = true;
    }
    const bool had_full_time = result.kind == TestResult::Kind::hang && !result.may_be_slow;
    tried_[step.ranks] = {std::move(result), step.is_retry || had_full_time};
  }

  std::optional<Failure> failure() const {
    const auto failed = smallest_failure();
    if (failed == tried_.end()) return std::nullopt;
    Failure found{.ranks = failed->first,
                  .result = failed->second.result,
                  .top_fails = tried_.contains(counts_.back()) && !top_result().passed(),
                  .is_intermittent = failed->second.is_intermittent};
    for (auto at = failed; at != tried_.end(); ++at) {
      if (at->second.result.passed()) found.larger_that_pass.push_back(at->first);
    }
    return found;
  }

  // The result of the largest count, which has been tried if nothing failed.
  const TestResult& top_result() const { return tried_.at(counts_.back()).result; }
  // Whether something passed only when it was given more time.
  bool was_slow() const { return was_slow_; }

 private:
  struct Attempt {
    TestResult result;
    bool is_confirmed = false;
    bool is_intermittent = false;
  };
  using Results = std::map<std::uint32_t, Attempt>;

  Results::const_iterator smallest_failure() const {
    return std::ranges::find_if(tried_, [](const auto& at) { return !at.second.result.passed(); });
  }

  std::vector<std::uint32_t> counts_;
  Results tried_;
  bool was_slow_ = false;
};

}  // namespace ramify::cmd::doctor
