#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/ids.h"

// The prefix of each line of a rank's output.
namespace ramify::spec {

// Who wrote a line, and when.
struct LineOrigin {
  Rank rank{};
  std::string_view host_name;
  HostId host{};
  pid_t pid = 0;
  std::chrono::system_clock::time_point time;
  std::chrono::seconds elapsed{};  // Since the step began.
};

struct Label {
  // As in a file's pattern, %t is the rank, %N its host, %n that host's number and %% a '%'. Also,
  // %p is the process id, %c the time as ctime() writes it, %d the time in digits, and %e the
  // seconds that have elapsed.
  std::string pattern = "%t: ";
  std::uint32_t width = 0;  // Of the rank, which spaces pad.

  std::string of(const LineOrigin& origin) const;
  bool operator==(const Label&) const = default;
};

}  // namespace ramify::spec
