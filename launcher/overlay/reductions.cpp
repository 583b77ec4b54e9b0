#include "launcher/overlay/reductions.h"

#include <algorithm>
#include <utility>

#include "base/host_list.h"

namespace ramify::overlay {
namespace {

constexpr int max_ranges = 32;

template <class Id, class Field>
void merge_bounds(Field& total, const Field& part) {
  RangeSet<Id> set = load_ranges<Id>(total);
  set |= load_ranges<Id>(part);
  total.Clear();
  store_ranges(set, total);
  total.Truncate(std::min(total.size(), 2 * max_ranges));
}

std::string and_more(std::uint32_t shown, std::uint32_t all) {
  return shown < all ? fmt::format(" and {} more", all - shown) : "";
}

}  // namespace

proto::RankSummary make_summary(HostId host, const RankSet& ranks) {
  return make_summary(HostSet({number(host), number(host) + 1}), ranks);
}

proto::RankSummary make_summary(const HostSet& hosts, const RankSet& ranks) {
  proto::RankSummary whole;
  store_ranges(ranks, *whole.mutable_ranks());
  store_ranges(hosts, *whole.mutable_hosts());
  whole.set_rank_count(ranks.size());
  whole.set_host_count(hosts.size());
  proto::RankSummary summary;
  merge(summary, whole);
  return summary;
}

void merge(proto::RankSummary& total, const proto::RankSummary& part) {
  merge_bounds<Rank>(*total.mutable_ranks(), part.ranks());
  merge_bounds<HostId>(*total.mutable_hosts(), part.hosts());
  total.set_rank_count(total.rank_count() + part.rank_count());
  total.set_host_count(total.host_count() + part.host_count());
}

void merge(proto::StatusReply& total, const proto::StatusReply& part) {
  merge(*total.mutable_unstarted(), part.unstarted());
  merge(*total.mutable_running(), part.running());
  merge(*total.mutable_absent(), part.absent());
  merge(*total.mutable_silent(), part.silent());
}

void merge(proto::ResourceUsage& total, const proto::ResourceUsage& part) {
  const auto keep_larger = [](proto::ResourceUsage::Maximum& kept,
                              const proto::ResourceUsage::Maximum& other) {
    if (other.amount() > kept.amount()) kept = other;
  };
  keep_larger(*total.mutable_rank_bytes(), part.rank_bytes());
  keep_larger(*total.mutable_host_bytes(), part.host_bytes());
  keep_larger(*total.mutable_rank_microseconds(), part.rank_microseconds());
  total.set_microseconds(total.microseconds() + part.microseconds());
}

std::string format_hosts(const proto::RankSummary& summary,
                         std::span<const std::string> host_names) {
  const auto hosts = load_ranges<HostId>(summary.hosts());
  return fold_hosts(hosts, host_names) + and_more(hosts.size(), summary.host_count());
}

std::string format_ranks(const proto::RankSummary& summary,
                         std::span<const std::string> host_names) {
  const auto ranks = load_ranges<Rank>(summary.ranks());
  return fmt::format("{} {}{} on {}", summary.rank_count() == 1 ? "rank" : "ranks",
                     ranks.to_string(), and_more(ranks.size(), summary.rank_count()),
                     format_hosts(summary, host_names));
}

std::string fold_hosts(const HostSet& hosts, std::span<const std::string> host_names) {
  std::vector<std::string> names;
  std::set<std::string_view> named;  // A machine has a number for each world on it.
  for (const HostId host : hosts.members()) {
    const std::string& name = host_names[number(host)];
    if (named.insert(name).second) names.push_back(name);
  }
  return ramify::fold_hosts(names);
}

bool ReportFilter::should_forward(const proto::AgentReport& report) {
  constexpr std::size_t max_warnings = 10;
  if (by_kind_ && report.has_failure())
    return failures_.emplace(report.failure().cause_case(), report.failure().wait_status()).second;
  if (const std::uint32_t severity = report.failure().severity(); severity > 0)
    return std::exchange(max_severity_, std::max(max_severity_, severity)) < severity;
  if (report.has_failure()) return failures_.emplace().second;
  if (report.has_needs_copy())
    return needed_copies_.emplace(report.needs_copy().first_host(), report.needs_copy().index())
        .second;
  if (report.has_slow_fence()) {
    const std::uint64_t number = report.slow_fence().number();
    std::uint64_t& next = next_fences_[report.slow_fence().name()];
    return std::exchange(next, std::max(next, number + 1)) <= number;
  }
  if (!report.has_warning()) return true;
  return warnings_.size() < max_warnings * (report.warning().fails_step() ? 2 : 1) &&
         warnings_.insert(report.warning().text()).second;
}

}  // namespace ramify::overlay
