#pragma once

#include <map>
#include <set>
#include <string>

#include "launcher/farm/farm.h"
#include "launcher/farm/printer.h"

namespace ramify::farm {

// Collects each attempt's output, and at its end makes the entry that is printed and logged for it.
class Recorder {
 public:
  explicit Recorder(const Farm& farm) : farm_(farm) {}

  Status add_output(const proto::FarmReport::Output& block);
  // Whether some of the attempt's output could not be kept.
  bool is_truncated(AttemptId id) const { return truncated_.contains(id); }
  Printer::Entry finish(const Attempt& attempt, const Outcome& outcome, const std::string& hosts,
                        bool runs_again);

 private:
  const Farm& farm_;
  std::map<AttemptId, Printer::Entry> entries_;
  std::set<AttemptId> truncated_;
};

}  // namespace ramify::farm
