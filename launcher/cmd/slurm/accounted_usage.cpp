#include "launcher/cmd/slurm/accounted_usage.h"

#include <algorithm>

#include "base/size.h"
#include "launcher/spec/usage.h"
#include "sched/time.h"

namespace ramify::cmd::slurm {
namespace {

using ExtremeOf = const proto::Usage::Extreme& (proto::Usage::*)() const;

// The first node that has the extreme is the one from which it was taken.
Statistic::Extreme locate_extreme(ExtremeOf extreme_of, const proto::Usage& total,
                                  const NodeAllocations& nodes) {
  const proto::Usage::Extreme& extreme = (total.*extreme_of)();
  const auto node = std::ranges::find_if(nodes, [&](const proto::NodeAllocation& each) {
    return each.usage().tasks() > 0 && (each.usage().*extreme_of)().amount() == extreme.amount();
  });
  return {extreme.amount(), extreme.task(), node == nodes.end() ? "" : node->name()};
}

}  // namespace

std::optional<AccountedUsage> account_usage(const NodeAllocations& nodes) {
  if (std::ranges::none_of(nodes, &proto::NodeAllocation::has_usage)) return std::nullopt;
  proto::Usage total;
  for (const proto::NodeAllocation& node : nodes) spec::add_usage(total, node.usage());
  AccountedUsage usage{std::chrono::microseconds(total.user_us()),
                       std::chrono::microseconds(total.system_us())};
  if (total.tasks() == 0) return usage;
  const auto statistic = [&](ExtremeOf max, ExtremeOf min, std::uint64_t sum) {
    return Statistic{locate_extreme(max, total, nodes), locate_extreme(min, total, nodes),
                     sum / total.tasks(), sum};
  };
  using proto::Usage;
  usage.cpu = statistic(&Usage::max_cpu_us, &Usage::min_cpu_us, usage.total_time().count());
  if (total.memory() > 0)
    usage.memory = statistic(&Usage::max_memory, &Usage::min_memory, total.memory());
  return usage;
}

std::string format_cpu_time(std::chrono::microseconds time) {
  using namespace std::chrono_literals;
  if (time < 1ms || time >= 1h)
    return sched::format_time_limit(std::chrono::floor<std::chrono::seconds>(time));
  return fmt::format("{:02}:{:02}.{:03}", time / 1min, time % 1min / 1s, time % 1s / 1ms);
}

std::string format_rss(std::uint64_t bytes, std::optional<char> unit) {
  const std::uint64_t kibibytes = bytes / kibibyte;
  const bool fits_larger_unit = kibibytes >= 1024 && kibibytes % 512 == 0;
  return format_memory(kibibytes * kibibyte, unit || fits_larger_unit ? unit : 'K');
}

}  // namespace ramify::cmd::slurm
