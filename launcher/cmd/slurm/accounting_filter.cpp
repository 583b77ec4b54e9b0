#include "launcher/cmd/slurm/accounting_filter.h"

#include <unistd.h>

#include <algorithm>

#include "base/choice.h"
#include "base/host_list.h"
#include "launcher/cmd/datetime.h"
#include "launcher/cmd/slurm/accounting_table.h"
#include "launcher/cmd/slurm/identity.h"

namespace ramify::cmd::slurm {
namespace {

using Bounds = AccountingFilter::Bounds;

std::int64_t second_of(std::int64_t stored) { return stored / 1000; }
std::int64_t second_of(sched::Time time) { return second_of(client::store_time(time)); }

// Reads "4" or "2-8".
Result<Bounds> parse_bounds(std::string_view text) {
  const std::size_t dash = text.find('-');
  const auto min = parse_number<std::uint64_t>(text.substr(0, dash));
  const auto max = dash == npos ? min : parse_number<std::uint64_t>(text.substr(dash + 1));
  if (!min || !max || *min > *max) return fail("{} is not a count such as 4 or 2-8", quote(text));
  return Bounds{*min, *max};
}

// The defaults are those of the section "Default time window" in Slurm's manual.
TimeWindow read_time_window(AccountingOptions& options, sched::Time now) {
  const auto parse = [now](std::string_view text) {
    return parse_datetime(text, now, Tense::past).map([](sched::Time at) { return second_of(at); });
  };
  const auto start = options.read("starttime", parse);
  const auto end = options.read("endtime", parse);
  const bool has_jobs = options.has("jobs");
  const bool has_states = options.has("state");

  TimeWindow window;
  if (!has_jobs) window.start = has_states ? second_of(now) : parse("today").value();
  window.start = start.value_or(window.start);
  window.end = end.value_or(has_states && window.start > 0 ? window.start : second_of(now));
  if (window.start > window.end) {
    options.fail(fmt::format("Start time ({}) requested is after end time ({}). Give -S and -E",
                             client::format_time(sched::Time(std::chrono::seconds(window.start))),
                             client::format_time(sched::Time(std::chrono::seconds(window.end)))));
  }
  if (window.end == window.start || window.end == second_of(now)) ++window.end;
  // A job that is named must not vanish because this host's clock is behind the controller's.
  if (has_jobs && !has_states && !end) window.end = TimeWindow().end;
  return window;
}

std::optional<Bounds> read_time_limits(AccountingOptions& options) {
  const auto parse = [](std::string_view text) {
    return sched::parse_time_limit(text).map([](sched::TimeLimit limit) {
      return limit ? static_cast<std::uint64_t>(limit->count()) : Bounds().max;
    });
  };
  const auto min = options.read("timelimit-min", parse);
  const auto max = options.read("timelimit-max", parse);
  return min ? std::optional(Bounds{*min, max.value_or(*min)}) : std::nullopt;
}

bool was_in_state(const AccountingRecord& job, const std::string& state, TimeWindow window) {
  const auto overlaps = [&](std::int64_t from, std::int64_t until) {
    return from != 0 && second_of(from) < window.end &&
           (until == 0 || second_of(until) > window.start);
  };
  if (state == "PENDING") return overlaps(job.eligible, job.started != 0 ? job.started : job.ended);
  if (state == "RUNNING") return overlaps(job.started, job.ended);
  if (state == "SUSPENDED")
    return (job.state == state || job.suspended.count() > 0) && overlaps(job.started, job.ended);
  return job.state == state && job.ended != 0 && second_of(job.ended) >= window.start &&
         second_of(job.ended) <= window.end;
}

bool is_in_window(const AccountingFilter& filter, const AccountingRecord& job) {
  const auto had = [&](const std::string& state) {
    return was_in_state(job, state, filter.window);
  };
  if (!filter.states.empty()) return std::ranges::any_of(filter.states, had);
  // A job that could not yet start is shown only if it is named.
  const std::int64_t since = filter.jobs.empty() ? job.eligible : job.submitted;
  return since != 0 && second_of(since) < filter.window.end &&
         (job.ended == 0 || second_of(job.ended) >= filter.window.start);
}

// All jobs have the caller's uid and group.
bool wants_any_user(const AccountingFilter& filter) {
  return filter.users.empty() || is_wanted(filter.users, std::to_string(getuid()));
}

bool wants_own_group(const AccountingFilter& filter) {
  return filter.groups.empty() || is_wanted(filter.groups, own_group_name()) ||
         is_wanted(filter.groups, std::to_string(getgid()));
}

proto::HistoryFilter::Bounds history_bounds_of(Bounds bounds) {
  constexpr std::uint64_t highest = std::numeric_limits<std::int64_t>::max();
  proto::HistoryFilter::Bounds stored;
  stored.set_min(static_cast<std::int64_t>(std::min(bounds.min, highest)));
  stored.set_max(static_cast<std::int64_t>(std::min(bounds.max, highest)));
  return stored;
}

bool has_wanted_names(const AccountingFilter& filter, const AccountedJob& accounted) {
  const proto::Job& job = accounted.job();
  const auto asks_for = [&](const std::string& feature) {
    return lowercase(job.request().constraint()).find(lowercase(feature)) != npos;
  };
  return is_wanted(filter.names, job.name()) && is_wanted(filter.partitions, job.partition()) &&
         is_wanted(filter.accounts, job.metadata().account()) &&
         is_wanted(filter.wckeys, job.metadata().wckey()) &&
         is_wanted(filter.qos, accounted.qos()) && is_wanted(filter.reasons, accounted.reason()) &&
         (wants_any_user(filter) || is_wanted(filter.users, client::user_of(job))) &&
         wants_own_group(filter) && std::ranges::all_of(filter.features, asks_for);
}

bool has_wanted_size(const AccountingFilter& filter, const AccountedJob& accounted) {
  const AccountingRecord& job = accounted.record;
  const std::uint64_t limit = accounted.job().time_limit_ms();
  const auto is_named = [&](const std::string& host) { return filter.hosts.contains(host); };
  return filter.nodes.contain(job.allocated.nodes) && filter.cpus.contain(job.allocated.cpus) &&
         filter.time_limit_ms.value_or(Bounds()).contain(limit > 0 ? limit : Bounds().max) &&
         (filter.hosts.empty() || std::ranges::any_of(job.hosts, is_named));
}

}  // namespace

bool JobStepName::names(const AccountedJob& accounted) const {
  const std::string& id = accounted.record.id;
  return job == id || job == accounted.record.raw_id ||
         job == std::string_view(id).substr(0, id.find_first_of("_+"));
}

Result<std::vector<JobStepName>> parse_job_step_names(const Strings& items) {
  const auto is_number = [](std::string_view text) {
    return parse_number<std::uint32_t>(text).has_value();
  };
  std::vector<JobStepName> names;
  for (const std::string& item : items) {
    const std::size_t dot = item.find('.');
    const JobStepName name{item.substr(0, dot), dot == npos ? "" : lowercase(item.substr(dot + 1))};
    const std::size_t mark = name.job.find_first_of("_+");
    const bool is_job = is_number(name.job.substr(0, mark)) &&
                        (mark == npos || is_number(name.job.substr(mark + 1)));
    const bool is_step = dot == npos || is_number(name.step) || name.step == "batch" ||
                         name.step == "extern" || name.step == "interactive";
    if (!is_job || !is_step)
      return fail("Bad job/step specified: {}. Write 17, 17_3, 17+1, 17.0 or 17.batch",
                  quote(item));
    names.push_back(name);
  }
  return names;
}

bool AccountingFilter::admits(const AccountedJob& accounted) const {
  const auto is_this_component = [&](const JobStepName& name) {
    return client::id_of_component(name.job) == accounted.job().id();
  };
  if (whole_het_job == false && accounted.entry.has_component() && !jobs.empty() &&
      std::ranges::none_of(jobs, is_this_component))
    return false;
  return is_in_window(*this, accounted.record) && has_wanted_names(*this, accounted) &&
         has_wanted_size(*this, accounted);
}

proto::HistoryFilter AccountingFilter::for_history() const {
  proto::HistoryFilter history;
  const auto add_all = [](auto* field, const auto& texts) {
    field->Add(texts.begin(), texts.end());
  };
  history.mutable_times()->set_min(window.start * 1000);
  if (window.end != TimeWindow().end) history.mutable_times()->set_max((window.end + 1) * 1000);
  if (!is_wanted(reasons, "None") || !wants_own_group(*this)) {
    history.add_states("PENDING");  // No job that has ended is wanted.
  } else if (!states.contains("PENDING") && !states.contains("RUNNING") &&
             !states.contains("SUSPENDED")) {  // A job may have had these before it ended.
    add_all(history.mutable_states(), states);
  }
  add_all(history.mutable_names(), names);
  add_all(history.mutable_accounts(), accounts);
  add_all(history.mutable_qos(), qos);
  if (!qos.empty() && is_wanted(qos, default_qos)) history.add_qos("");
  add_all(history.mutable_wckeys(), wckeys);
  if (!wants_any_user(*this)) add_all(history.mutable_users(), users);
  add_all(history.mutable_partitions(), partitions);
  add_all(history.mutable_hosts(), hosts);
  *history.mutable_nodes() = history_bounds_of(nodes);
  *history.mutable_cpus() = history_bounds_of(cpus);
  *history.mutable_time_limit_ms() = history_bounds_of(time_limit_ms.value_or(Bounds()));
  if (!features.empty()) history.set_feature(features.front());
  return history;
}

bool AccountingFilter::admits_line(const AccountedJob& accounted,
                                   const AccountingRecord& record) const {
  bool is_named = false;
  for (const JobStepName& name : jobs) {
    if (!name.names(accounted)) continue;
    if (name.step.empty() || name.step == record.step) return true;
    is_named = true;
  }
  return !is_named;
}

AccountingFilter read_accounting_filter(AccountingOptions& options, sched::Time now) {
  AccountingFilter filter{.whole_het_job = options.read("whole-hetjob", parse_yes_or_no),
                          .window = read_time_window(options, now),
                          .names = items_of(options, "name"),
                          .partitions = items_of(options, "partition"),
                          .users = items_of(options, "user"),
                          .groups = items_of(options, "group"),
                          .accounts = items_of(options, "accounts"),
                          .qos = items_of(options, "qos"),
                          .wckeys = items_of(options, "wckeys"),
                          .features = items_of(options, "constraints"),
                          .reasons = items_of(options, "reason"),
                          .nodes = options.read("nnodes", parse_bounds).value_or(Bounds()),
                          .cpus = options.read("ncpus", parse_bounds).value_or(Bounds()),
                          .time_limit_ms = read_time_limits(options)};
  if (options.has("allusers") || filter.users == Strings{"-1"}) filter.users.clear();

  auto jobs = parse_job_step_names(items_of(options, "jobs"));
  jobs ? void(filter.jobs = std::move(*jobs)) : options.refuse("jobs", jobs.error().message);
  auto states = parse_job_states(join(items_of(options, "state"), ","));
  states ? void(filter.states = std::move(*states))
         : options.refuse("state", states.error().message);
  if (const auto hosts = options.read("nodelist", expand_hosts))
    filter.hosts.insert(hosts->begin(), hosts->end());
  return filter;
}

void truncate_to_window(AccountedJob& accounted, TimeWindow window, sched::Time now) {
  const std::int64_t start = window.start * 1000;
  const std::int64_t end = std::min(window.end, second_of(now)) * 1000;
  const auto truncate = [&](AccountingRecord& record) {
    if (record.ended == 0 || record.ended > end) record.ended = end;
    record.started =
        std::min(record.started == 0 ? end : std::max(record.started, start), record.ended);
    const std::chrono::seconds within(second_of(record.ended) - second_of(record.started));
    record.elapsed = std::max(within - record.suspended, std::chrono::seconds());
  };
  std::erase_if(accounted.steps, [&](const AccountingRecord& step) {
    return second_of(step.started) >= window.end || (step.ended != 0 && step.ended < start);
  });
  truncate(accounted.record);
  std::ranges::for_each(accounted.steps, truncate);
}

}  // namespace ramify::cmd::slurm
