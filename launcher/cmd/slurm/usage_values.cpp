#include "launcher/cmd/slurm/usage_values.h"

#include <functional>

#include "sched/time.h"

namespace ramify::cmd::slurm::sacct_values {
namespace {

std::string part_text(const std::optional<Statistic>& statistic, Part part,
                      const std::function<std::string(std::uint64_t)>& format) {
  if (!statistic) return "";
  switch (part) {
    case Part::average: return format(statistic->average);
    case Part::total: return format(statistic->total);
    case Part::max: return format(statistic->max.amount);
    case Part::max_node: return statistic->max.node;
    case Part::max_task: return std::to_string(statistic->max.task);
    case Part::min: return format(statistic->min.amount);
    case Part::min_node: return statistic->min.node;
    case Part::min_task: return std::to_string(statistic->min.task);
  }
  return "";
}

// A job's own line is never empty, since reportseff fails on a job whose time it cannot read.
std::string used_time_text(const SacctLine& line, std::chrono::microseconds time) {
  return line.record.usage || line.record.step.empty() ? format_cpu_time(time) : "";
}

}  // namespace

std::string memory_text(const SacctLine& line, Part part) {
  if (!line.record.usage) return "";
  return part_text(line.record.usage->memory, part, [&](std::uint64_t bytes) {
    return line.shows_bytes ? std::to_string(bytes) : format_rss(bytes, line.memory_unit);
  });
}

std::string cpu_text(const SacctLine& line, Part part) {
  if (!line.record.usage) return "";
  return part_text(line.record.usage->cpu, part, [](std::uint64_t microseconds) {
    return sched::format_time_limit(std::chrono::seconds(microseconds / 1'000'000));
  });
}

std::string tres_usage_text(const SacctLine& line, Part part) {
  const std::string cpu = cpu_text(line, part);
  const std::string memory = memory_text(line, part);
  if (cpu.empty()) return "";
  return fmt::format("cpu={}{}{}", cpu, memory.empty() ? "" : ",mem=", memory);
}

std::string user_time_text(const SacctLine& line) {
  return used_time_text(line, line.record.usage.value_or(AccountedUsage()).user_time);
}

std::string system_time_text(const SacctLine& line) {
  return used_time_text(line, line.record.usage.value_or(AccountedUsage()).system_time);
}

std::string total_time_text(const SacctLine& line) {
  return used_time_text(line, line.record.usage.value_or(AccountedUsage()).total_time());
}

}  // namespace ramify::cmd::slurm::sacct_values
