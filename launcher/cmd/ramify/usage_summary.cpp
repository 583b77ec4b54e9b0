#include "launcher/cmd/ramify/usage_summary.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <chrono>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "base/size.h"
#include "base/text.h"
#include "launcher/cmd/ramify/tables.h"

namespace ramify::cmd::native {
namespace {

using Excess = UsageSummary::Excess;
using Sums = UsageSummary::Sums;

constexpr double excess_factor = 3;  // "Far more" is at least so many times what was used.
constexpr std::size_t max_excesses_drawn = 10;
constexpr double seconds_per_hour = 3600;
constexpr std::array<std::string_view, 3> resource_names{"cpus", "memory", "time"};

double in_seconds(std::chrono::duration<double> time) { return time.count(); }

std::uint64_t round_up_to(double amount, std::uint64_t unit) {
  return unit *
         static_cast<std::uint64_t>(std::max(std::ceil(amount / static_cast<double>(unit)), 1.0));
}

// A node may give a job a whole core where it asked for one CPU, which the user cannot change.
std::uint64_t cpus_asked_by(const proto::Job& job, const client::RunUsage& usage) {
  const sched::Request& request = job.request();
  std::uint64_t cpus = 0;
  for (const proto::NodeAllocation& node : job.nodes())
    cpus += std::max(node.ranks() * std::max(request.cpus_per_rank(), 1U), request.min_cpus());
  return request.exclusive() ? usage.cpus : std::min(cpus, usage.cpus);
}

std::string format_hours(double seconds) {
  return fmt::format("{:.2f}", seconds / seconds_per_hour);
}

std::vector<std::string> row_of_sums(std::string label, const Sums& sums) {
  const bool is_measured = sums.cpu_time_measured > 0;
  return {
      std::move(label),
      std::to_string(sums.jobs),
      format_hours(sums.cpu_time_given),
      is_measured ? format_hours(sums.cpu_time_used) : "-",
      is_measured ? fmt::format("{:.0f}%", 100 * sums.cpu_time_used / sums.cpu_time_measured) : "-",
      format_hours(sums.gpu_time_given),
      sums.memory_given > 0 ? format_size(sums.memory_given) : "-",
      sums.peak_memory ? format_size(*sums.peak_memory) : "-"};
}

std::string advice_on(const Excess& excess) {
  switch (excess.resource) {
    case Excess::Resource::cpus: return count_of(excess.enough, "CPU");
    case Excess::Resource::memory:
      return fmt::format("--mem {}", format_size_option(excess.enough));
    case Excess::Resource::time: break;
  }
  return fmt::format("--time {}", sched::format_time_limit(std::chrono::seconds(excess.enough)));
}

std::string format_amount(Excess::Resource resource, double amount) {
  switch (resource) {
    case Excess::Resource::cpus: return fmt::format("{:g} CPUs", std::round(amount * 10) / 10);
    case Excess::Resource::memory: return format_size(static_cast<std::uint64_t>(amount));
    case Excess::Resource::time: break;
  }
  return format_duration(std::chrono::seconds(std::llround(std::ceil(amount))));
}

nlohmann::ordered_json json_of_sums(const Sums& sums) {
  using nlohmann::ordered_json;
  const auto if_measured = [&](double amount) {
    return sums.cpu_time_measured > 0 ? ordered_json(amount) : ordered_json();
  };
  return {{"jobs", sums.jobs},
          {"runs", sums.runs},
          {"cpu_hours", sums.cpu_time_given / seconds_per_hour},
          {"cpu_hours_used", if_measured(sums.cpu_time_used / seconds_per_hour)},
          {"cpu_efficiency", if_measured(sums.cpu_time_used / sums.cpu_time_measured)},
          {"gpu_hours", sums.gpu_time_given / seconds_per_hour},
          {"memory", sums.memory_given > 0 ? ordered_json(sums.memory_given) : ordered_json()},
          {"peak_memory", sums.peak_memory ? ordered_json(*sums.peak_memory) : ordered_json()}};
}

}  // namespace

void UsageSummary::add(const proto::Listing::Entry& entry) {
  const proto::Job& job = entry.job();
  if (job.started() == 0 || job.nodes().empty()) return;
  const sched::Time started = client::load_time(job.started());
  const sched::Time ended =
      job.ended() != 0 ? client::load_time(job.ended()) : std::max(now_, started);
  if (started >= until_ || ended <= since_) return;
  const double time = in_seconds(std::min(ended, until_) - std::max(started, since_));
  const client::RunUsage usage = client::usage_of(job);
  const double cpu_time_given = static_cast<double>(usage.cpus) * time;

  std::string group = grouping_ == Grouping::name ? job.name() : job.partition();
  if (grouping_ == Grouping::account) group = job.metadata().account();
  const std::uint32_t id = job.id() - entry.component().offset();
  for (Sums* sums : {&groups_[group], &total_}) {
    if (std::exchange(sums->last_job, id) != id) ++sums->jobs;
    ++sums->runs;
    sums->cpu_time_given += cpu_time_given;
    sums->gpu_time_given += static_cast<double>(usage.gpus) * time;
    sums->memory_given = std::max(sums->memory_given, usage.memory);
    sums->peak_memory = std::max(sums->peak_memory, usage.peak_memory);
    if (!usage.cpu_time || time <= 0) continue;
    // When a run used its CPU time is not known, so the period gets its share.
    sums->cpu_time_measured += cpu_time_given;
    sums->cpu_time_used += in_seconds(*usage.cpu_time) * time / in_seconds(ended - started);
  }
  if (job.ended() != 0 && usage.cpu_time && !usage.is_partial) add_demand(job, usage);
}

// Runs that failed count too, so that the advice would have been enough for every one.
void UsageSummary::add_demand(const proto::Job& job, const client::RunUsage& usage) {
  const double time =
      in_seconds(Duration(job.ended() - job.started()) - Duration(job.suspended_ms()));
  if (time <= 0) return;
  std::uint64_t memory = 0;
  std::uint64_t peak = 0;
  for (const proto::NodeAllocation& node : job.nodes()) {
    memory = std::max(memory, node.resources().memory());
    peak = std::max(peak, node.usage().memory());
  }
  Demand& demand = demands_[{job.name(), cpus_asked_by(job, usage), memory,
                             job.request().time_limit_ms() / 1000}];
  demand.last_job = client::label_of(job);
  ++demand.runs;
  demand.has_completed |= job.result().kind() == proto::JobResult::COMPLETED;
  demand.cpu_time_given += static_cast<double>(usage.cpus) * time;
  demand.busy_cpus = std::max(demand.busy_cpus, in_seconds(usage.cpu_time.value()) / time);
  // A run that was killed for its memory wanted more than it was seen to have.
  if (job.result().kind() == proto::JobResult::OUT_OF_MEMORY) peak = memory;
  demand.memory = std::max(demand.memory, static_cast<double>(peak));
  demand.time = std::max(demand.time, time);
}

std::vector<Excess> UsageSummary::excesses() const {
  std::vector<Excess> found;
  for (const auto& each : demands_) {
    const Demand& demand = each.second;
    const auto check = [&](Excess::Resource resource, std::uint64_t amount, double used,
                           std::uint64_t enough) {
      const auto given = static_cast<double>(amount);
      if (!demand.has_completed || given < excess_factor * used || amount < 2 * enough) return;
      found.push_back({demand.last_job, std::get<0>(each.first), demand.runs, resource, given, used,
                       enough, demand.cpu_time_given * (1 - used / given)});
    };
    const auto& [name, cpus, memory, time_limit] = each.first;
    // The advice leaves a margin, but does not add a CPU for a few per cent of one.
    check(Excess::Resource::cpus, cpus, demand.busy_cpus, round_up_to(demand.busy_cpus - 0.1, 1));
    check(Excess::Resource::memory, memory, demand.memory,
          round_up_to(demand.memory * 1.25, 128 * mebibyte));
    check(Excess::Resource::time, time_limit, demand.time, round_up_to(demand.time * 1.5, 60));
  }
  std::ranges::stable_sort(found, std::greater(), &Excess::weight);
  return found;
}

std::string draw_usage(const UsageSummary& summary, const std::string& heading) {
  std::vector<std::pair<std::string, Sums>> groups(summary.groups().begin(),
                                                   summary.groups().end());
  std::ranges::stable_sort(groups, std::greater(),
                           [](const auto& group) { return group.second.cpu_time_given; });
  std::vector<std::vector<std::string>> rows{
      {heading, "JOBS", "CPU HOURS", "USED", "EFFICIENCY", "GPU HOURS", "MEMORY", "PEAK"}};
  for (char& letter : rows[0][0]) letter = static_cast<char>(std::toupper(letter));
  for (const auto& [name, sums] : groups)
    rows.push_back(row_of_sums(name.empty() ? "(none)" : printable(name), sums));
  rows.push_back(row_of_sums("(total)", summary.total()));
  std::string text = tabulate(rows);

  const std::vector<Excess> excesses = summary.excesses();
  if (excesses.empty()) return text;
  rows = {{"JOB", "NAME", "RUNS", "HAD", "USED AT MOST", "ASK FOR"}};
  for (const Excess& each : excesses) {
    if (rows.size() > max_excesses_drawn) break;
    rows.push_back({each.job, printable(each.name), std::to_string(each.runs),
                    format_amount(each.resource, each.given),
                    format_amount(each.resource, each.used), advice_on(each)});
  }
  text += fmt::format("\nThese jobs asked for far more than they used:\n{}", tabulate(rows));
  if (excesses.size() > max_excesses_drawn)
    text += fmt::format("--json lists {} more.\n", excesses.size() - max_excesses_drawn);
  return text;
}

std::string usage_json(const UsageSummary& summary, const std::string& heading, sched::Time since,
                       sched::Time until) {
  using nlohmann::ordered_json;
  ordered_json json{{"since", in_seconds(since.time_since_epoch())},
                    {"until", in_seconds(until.time_since_epoch())},
                    {"groups", ordered_json::array()},
                    {"total", json_of_sums(summary.total())},
                    {"excesses", ordered_json::array()}};
  for (const auto& [name, sums] : summary.groups()) {
    ordered_json group = ordered_json::object();
    group[heading] = name;
    group.update(json_of_sums(sums));
    json["groups"].push_back(std::move(group));
  }
  for (const Excess& each : summary.excesses()) {
    json["excesses"].push_back({{"job", each.job},
                                {"name", each.name},
                                {"runs", each.runs},
                                {"resource", resource_names.at(static_cast<int>(each.resource))},
                                {"given", each.given},
                                {"used", each.used},
                                {"enough", each.enough}});
  }
  return json.dump(-1, ' ', true, ordered_json::error_handler_t::replace) + '\n';
}

}  // namespace ramify::cmd::native
