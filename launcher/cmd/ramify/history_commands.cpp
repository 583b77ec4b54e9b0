// The commands that sum up a cluster's history, and that prune it.

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "base/size.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/datetime.h"
#include "launcher/cmd/paged_call.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/cmd/ramify/usage_summary.h"
#include "sched/retention.h"

namespace ramify::cmd::native {
namespace {

constexpr std::chrono::days default_usage_period{30};

// A bare number is refused, since it counts seconds in other options and months in PurgeJobAfter.
// So is "6m", which may be meant as either minutes or months.
Result<Duration> parse_age(std::string_view text) {
  if (text == "0") return Duration();
  if (text.find_first_not_of("0123456789.:m") != npos) {
    if (const auto age = sched::parse_retention(text)) return *age;
    if (const auto age = parse_duration(text)) return *age;
  }
  return fail("{} is not an age such as 12h, 90d or 6months", quote(text));
}

Result<sched::Time> parse_past_time(std::string_view text, sched::Time now) {
  const auto age = parse_age(text);
  return age ? now - *age : parse_datetime(text, now, Tense::past);
}

std::string describe_pruning(const proto::PruneReport& report, sched::Time ended_by, bool dry_run) {
  const std::string date = client::format_time(ended_by);
  std::string text = fmt::format("There is no job to prune that had ended by {}.\n", date);
  if (report.jobs() > 0) {
    const std::string ids = report.jobs() == 1 ? fmt::format("id {}", report.first_job())
                                               : fmt::format("ids from {} to {}",
                                                             report.first_job(), report.last_job());
    text = fmt::format("{} {} that had ended by {}, with {}.\n", dry_run ? "Would prune" : "Pruned",
                       count_of(report.jobs(), "job"), date, ids);
  }
  if (report.kept() > 0) {
    text +=
        fmt::format("{} kept: a job in the queue depends on {}, or is of the same array.\n",
                    report.kept() == 1 ? "1 more is" : fmt::format("{} more are", report.kept()),
                    report.kept() == 1 ? "it" : "each");
  }
  if (report.freed_bytes() > 0)
    text += fmt::format("The database is {} smaller.\n", format_size(report.freed_bytes()));
  return text;
}

void add_slice(proto::PruneReport& total, const proto::PruneReport& slice) {
  if (total.jobs() == 0) total.set_first_job(slice.first_job());
  total.set_last_job(std::max(total.last_job(), slice.last_job()));
  total.set_jobs(total.jobs() + slice.jobs());
  total.set_kept(total.kept() + slice.kept());
  total.set_freed_bytes(total.freed_bytes() + slice.freed_bytes());
}

}  // namespace

int usage_command(Words arguments) {
  using Grouping = UsageSummary::Grouping;
  const std::map<std::string, Grouping> groupings{
      {"name", Grouping::name}, {"partition", Grouping::partition}, {"account", Grouping::account}};
  const sched::Time now = client::wall_clock();
  const auto parse_time = [now](std::string_view text) { return parse_past_time(text, now); };
  std::optional<sched::Time> start;
  sched::Time until = now;
  Grouping grouping = Grouping::name;
  bool as_json = false;
  ClusterCommand usage("usage", "Sum up what the jobs of a period were given and what they used.",
                       "");
  Parser& parser = usage.parser();
  parser.option("-S,--since", "WHEN", read_with(start, parse_time),
                "2030-01-31, 18:00, or an age such as 7d (default: 30 days before --until)");
  parser.option("-E,--until", "WHEN", read_with(until, parse_time), "The same (default: now)");
  parser.option("--by", "name|partition|account", read_choice(grouping, groupings),
                "What to group the jobs by (default: name)");
  parser.flag("--json", as_json, "Answer in JSON");

  return usage.run(arguments, 0, 0, [&](const auto&) -> Result<int> {
    const sched::Time since = start.value_or(until - default_usage_period);
    if (since >= until) return fail("--since must be before --until, which by default is now");
    proto::JobSelection selection;
    selection.set_all(true);
    selection.set_with_earlier_runs(true);
    selection.mutable_filter()->mutable_times()->set_min(client::store_time(since));
    selection.mutable_filter()->mutable_times()->set_max(client::store_time(until));
    selection.mutable_filter()->mutable_nodes()->set_min(1);
    UsageSummary summary(grouping, since, until, now);
    const auto read = for_each_job_batch(usage.directory(), selection, [&](const JobBatch& batch) {
      for (const proto::Listing::Entry& entry : batch.entries) summary.add(entry);
      return 0;
    });
    if (!read) return fail(read.error());
    const auto is_chosen = [&](const auto& each) { return each.second == grouping; };
    const std::string& heading = std::ranges::find_if(groupings, is_chosen)->first;
    if (as_json) return print(usage_json(summary, heading, since, until));
    return print(fmt::format("From {} to {}:\n{}", client::format_time(since),
                             client::format_time(until), draw_usage(summary, heading)));
  });
}

int prune_command(Words arguments) {
  const sched::Time now = client::wall_clock();
  const auto parse_time = [now](std::string_view text) { return parse_past_time(text, now); };
  std::optional<Duration> age;
  std::optional<sched::Time> before;
  bool dry_run = false;
  ClusterCommand prune("prune", "Forget the jobs that ended long ago, and free their disk space.",
                       "");
  Parser& parser = prune.parser();
  parser.option("--older-than", "AGE", read_with(age, parse_age),
                "Those that ended at least so long ago: 12h, 90d, 6months...");
  parser.option("--before", "WHEN", read_with(before, parse_time),
                "Those that ended before this: 2030-01-31, or now for all");
  parser.flag("-n,--dry-run", dry_run, "Only say what would go");

  return prune.run(arguments, 0, 0, [&](const auto&) -> Result<int> {
    if (age.has_value() == before.has_value())
      return fail("say which jobs to forget, with either --older-than 90d or --before 2030-01-31");
    const sched::Time ended_by = age ? now - *age : *before;
    if (ended_by > now) {
      return fail("--before: {} is in the future. To forget every job that has ended, write 'now'",
                  client::format_time(ended_by));
    }
    proto::RpcRequest request;
    request.mutable_prune()->set_ended_by(client::store_time(ended_by));
    request.mutable_prune()->set_dry_run(dry_run);
    proto::PruneReport total;
    const auto pruned = for_each_page(prune.directory(), request, [&](const auto& response) {
      add_slice(total, response.pruned());
      return 0;
    });
    // What went before a failure is gone, and so is reported.
    const int status =
        pruned || total.jobs() > 0 ? print(describe_pruning(total, ended_by, dry_run)) : 0;
    return pruned.map([&](int) { return status; });
  });
}

}  // namespace ramify::cmd::native
