#pragma once

#include <cstdint>

namespace ramify::node {

// What a keeper or an agent was like before its first step. Only one that is still like that may
// take another, so that no step finds anything of an earlier one.
class ProcessBaseline {
 public:
  ProcessBaseline();

  // The kernel counts a child's peak from before its exec. So a process that has grown would raise
  // the peak of every later task.
  bool has_grown() const;
  // Whether the process has done what cannot be undone, such as starting libpmix, or has a child.
  bool has_changed() const;

 private:
  std::uint64_t peak_bytes_;
  std::uint64_t libraries_loaded_;
  std::uint64_t threads_;
};

}  // namespace ramify::node
