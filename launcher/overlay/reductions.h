#pragma once

#include <map>
#include <set>
#include <span>
#include <string>

#include "base/range_set.h"
#include "launcher/spec/messages.pb.h"

// Reductions of reports, rank lists and resource usage on the way to the launcher. No result grows
// with the size of the step.

namespace ramify::overlay {

// The states that a subtree reports, each once every host in it has reached that state.
enum class SubtreeState : std::uint8_t {
  linked,
  ranks_ended,
  clean,  // The processes that the ranks started have ended too.
  output_ended,
  errors_ended,
};

proto::RankSummary make_summary(HostId host, const RankSet& ranks);
proto::RankSummary make_summary(const HostSet& hosts, const RankSet& ranks);

void merge(proto::RankSummary& total, const proto::RankSummary& part);
void merge(proto::StatusReply& total, const proto::StatusReply& part);
void merge(proto::ResourceUsage& total, const proto::ResourceUsage& part);

// "n[3-4]", or "n[1,3,5] and 70 more".
std::string format_hosts(const proto::RankSummary& summary,
                         std::span<const std::string> host_names);
// "ranks 4-7 on n[3-4]".
std::string format_ranks(const proto::RankSummary& summary,
                         std::span<const std::string> host_names);
std::string fold_hosts(const HostSet& hosts, std::span<const std::string> host_names);

// Drops the reports that tell a parent nothing new, so that a thousand ranks that fail alike send
// one report over each link.
class ReportFilter {
 public:
  // With `by_kind`, the first failure of each cause and status passes, and not just the very first.
  explicit ReportFilter(bool by_kind = false) : by_kind_(by_kind) {}

  bool should_forward(const proto::AgentReport& report);

 private:
  bool by_kind_;
  std::set<std::pair<int, int>> failures_;
  std::uint32_t max_severity_ = 0;
  std::set<std::string> warnings_;
  std::set<std::pair<std::uint32_t, std::uint32_t>> needed_copies_;
  std::map<std::string, std::uint64_t> next_fences_;  // For each series, one past the latest.
};

}  // namespace ramify::overlay
