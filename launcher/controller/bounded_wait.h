#pragma once

#include <optional>

#include "launcher/controller/records.h"

namespace ramify::controller {

// A wait for more events that could share some work. It lasts until reset(), or for its limit.
class BoundedWait {
 public:
  explicit BoundedWait(Duration limit) : limit_(limit) {}

  // Begins the wait unless it has begun, and returns whether any of its time is left.
  bool goes_on(Time now) {
    if (!end_) end_ = now + limit_;
    return now < *end_ && *end_ <= now + limit_;  // The latter fails if the clock is set back.
  }
  void reset() { end_.reset(); }

  bool has_begun() const { return end_.has_value(); }
  Time end() const { return end_.value_or(never); }

 private:
  Duration limit_;
  std::optional<Time> end_;
};

}  // namespace ramify::controller
