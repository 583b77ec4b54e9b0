#pragma once

#include <memory>
#include <optional>

#include "base/fd.h"
#include "launcher/spec/job.pb.h"

namespace ramify::agent {

// A memory file in which a step's keeper or agent leaves its latest sample for the node daemon. So
// neither side ever waits for the other, and the sample outlasts a writer that is killed. After an
// upgrade the two may be of different releases, so the file's layout must never change.
class SharedUsage {
 public:
  static Fd make_file();
  // The file stays mapped once it is closed, but not in children. If it cannot be mapped, nothing
  // is ever read.
  explicit SharedUsage(const Fd& file);
  // Maps the file that the daemon gave to fork_keeper(). It stays open for the keeper's next step.
  static SharedUsage inherited();

  void write(const proto::UsageSample& sample);
  std::optional<proto::UsageSample> read() const;
  // For the reader, between two steps.
  void clear();

 private:
  struct Page;
  struct Unmap {
    void operator()(Page* page) const;
  };

  std::unique_ptr<Page, Unmap> page_;
};

}  // namespace ramify::agent
