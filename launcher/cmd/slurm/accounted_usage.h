#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "launcher/cmd/slurm/tres.h"

// What a job or a step has used, as Slurm's accounting has it, and Slurm's ways to write that.
namespace ramify::cmd::slurm {

// An amount of memory in bytes, or of CPU time in microseconds.
struct Statistic {
  struct Extreme {
    std::uint64_t amount = 0;
    std::uint32_t task = 0;
    std::string node;
  };

  Extreme max;
  Extreme min;
  std::uint64_t average = 0;
  std::uint64_t total = 0;
};

struct AccountedUsage {
  std::chrono::microseconds user_time{};
  std::chrono::microseconds system_time{};
  // Only a step has these two, over the tasks that were measured.
  std::optional<Statistic> cpu;
  std::optional<Statistic> memory;

  std::chrono::microseconds total_time() const { return user_time + system_time; }
};

// Returns nothing if none of the nodes has reported.
std::optional<AccountedUsage> account_usage(const NodeAllocations& nodes);

// Gives "02:05.250", or from an hour on "1-03:00:00", as in TotalCPU.
std::string format_cpu_time(std::chrono::microseconds time);
// Gives "162156K", or a larger unit where that loses nothing. A `unit` is one of "KMGTP".
std::string format_rss(std::uint64_t bytes, std::optional<char> unit = {});

}  // namespace ramify::cmd::slurm
