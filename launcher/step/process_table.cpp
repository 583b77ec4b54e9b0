#include "launcher/step/process_table.h"

#include <vector>

#include "base/os/spawn.h"

namespace ramify::step {

void ProcessTable::add(const proto::ProcessReport& process) {
  if (process.rank() < worlds_.rank_count()) processes_[Rank{process.rank()}].MergeFrom(process);
}

spec::LineOrigin ProcessTable::origin_of(Rank rank) const {
  if (number(rank) >= worlds_.rank_count()) return {rank};
  const auto process = processes_.find(rank);
  return {rank, worlds_.host_of(rank), worlds_.host_number_of(rank),
          process == processes_.end() ? 0 : process->second.pid()};
}

std::string ProcessTable::describe(Rank rank) const {
  const spec::LineOrigin origin = origin_of(rank);
  const auto process = processes_.find(rank);
  return fmt::format("(rank, host, exe, pid) = ({}, {}, {}, {})", number(rank), origin.host_name,
                     process == processes_.end() ? "" : printable(process->second.program()),
                     origin.pid);
}

std::string ProcessTable::states() const {
  std::vector<std::string> lines;
  lines.reserve(processes_.size());
  for (const auto& [rank, process] : processes_) {
    lines.push_back(fmt::format("{}, process {}, {}", worlds_.describe(rank), process.pid(),
                                process.has_wait_status()
                                    ? os::describe_wait_status(process.wait_status())
                                    : "still runs"));
  }
  return join(lines, "\n");
}

std::string ProcessTable::wait_statuses() const {
  std::map<HostId, std::vector<int>> by_host;
  for (const auto& [rank, process] : processes_) {
    if (process.has_wait_status())
      by_host[worlds_.host_number_of(rank)].push_back(process.wait_status());
  }
  std::vector<std::string> hosts;
  hosts.reserve(by_host.size());
  for (const auto& [host, statuses] : by_host)
    hosts.push_back(
        fmt::format("[{}] {}", worlds_.host_names()[number(host)], join(statuses, ",")));
  return join(hosts, " ");
}

}  // namespace ramify::step
