#pragma once

#include <optional>

#include "base/fd.h"
#include "base/os/child_setup.h"

namespace ramify::os {

// Starts processes as spawn() does, but does only once what they have in common. This process's
// signal dispositions and limits must not change while the batch exists.
class SpawnBatch {
 public:
  SpawnBatch() = default;
  SpawnBatch(const SpawnBatch&) = delete;
  SpawnBatch& operator=(const SpawnBatch&) = delete;
  // Waits until every program has replaced its child.
  ~SpawnBatch() { await_execs(); }

  // Returns once the exec can no longer fail.
  tl::expected<pid_t, SpawnFailure> spawn(const SpawnRequest& request);

 private:
  std::optional<SpawnFailure> await_execs();

  const InheritedAttributes inherited_;
  std::optional<ProgramSearch> search_;  // The latest.
  Pipe reports_;
};

}  // namespace ramify::os
