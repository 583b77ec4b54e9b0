#pragma once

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
  std::optional<Step> next() const;
  void record(Step step, TestResult result);

  std::optional<Failure> failure() const;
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

  Results::const_iterator smallest_failure() const;

  std::vector<std::uint32_t> counts_;
  Results tried_;
  bool was_slow_ = false;
};

}  // namespace ramify::cmd::doctor
