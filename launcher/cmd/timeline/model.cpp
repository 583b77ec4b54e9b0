#include "launcher/cmd/timeline/model.h"

#include <algorithm>
#include <map>

#include "base/host_list.h"
#include "base/step_result.h"
#include "base/text.h"

namespace ramify::cmd::timeline {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_named_hosts = 3;
constexpr std::size_t max_host_rows = 24;
constexpr std::size_t max_markers = 12;
constexpr std::size_t max_name_length = 40;
constexpr std::size_t max_list_length = 160;
constexpr std::size_t max_message_length = 600;

// For each stage, the remark on hosts that did not finish it.
constexpr std::array<std::string_view, number(Stage::ending)> unfinished_texts{
    "never linked",
    "never finished preparing",
    "never finished spawning",
    "never entered the first fence",
    "waited in the first fence for the others",
    "never left the first fence",
    "never reported that all ranks had ended"};

// When the last host reached a stage, and whether all did.
struct Arrivals {
  std::optional<Seconds> last;
  bool all = true;
};

Arrivals arrivals(const eventlog::ParsedEvents& events, HostStage stage) {
  Arrivals found;
  for (const eventlog::HostEvents& host : events.hosts) {
    found.last = std::max(found.last, host.at(stage));
    found.all = found.all && host.at(stage);
  }
  return found;
}

// The stages are those of the first attempt.
Seconds end_of_stages(const eventlog::ParsedEvents& events) {
  return events.attempts.size() > 1 ? events.attempts[1].start : events.end;
}

using StageEnds = std::vector<std::pair<Stage, std::optional<Seconds>>>;

// Lists the host's stages, each with its end if the host got that far.
StageEnds stage_ends(const eventlog::ParsedEvents& events, const eventlog::HostEvents& host,
                     const Arrivals& fence_entries) {
  StageEnds ends{{Stage::agents, host.at(HostStage::linked)},
                 {Stage::preparing, host.at(HostStage::prepared)},
                 {Stage::spawning, host.at(HostStage::spawned)}};
  // If the step succeeded, a host that never entered the fence was not a member of it.
  const auto entered = host.at(HostStage::fence_entered);
  if (entered || (fence_entries.last && (events.status != 0U || events.attempts.size() > 1))) {
    ends.emplace_back(Stage::start_up, entered);
    // Waiting is a stage of its own, or the first host to enter would seem the slowest in the
    // fence.
    const auto left = host.at(HostStage::fence_left);
    const auto all_entered = fence_entries.all ? fence_entries.last : std::nullopt;
    if (events.hosts.size() > 1)
      ends.emplace_back(Stage::waiting, left ? std::min(left, fence_entries.last) : all_entered);
    ends.emplace_back(Stage::fence, left);
  }
  ends.emplace_back(Stage::running, host.at(HostStage::ranks_ended));
  if (events.status) ends.emplace_back(Stage::ending, end_of_stages(events));
  return ends;
}

std::vector<HostTimeline> trace_hosts(const eventlog::ParsedEvents& events) {
  const Arrivals fence_entries = arrivals(events, HostStage::fence_entered);
  const Arrivals endings = arrivals(events, HostStage::ranks_ended);
  std::vector<HostTimeline> timelines;
  for (const eventlog::HostEvents& host : events.hosts) {
    std::vector<Span>& spans = timelines.emplace_back(HostTimeline{host.name}).spans;
    Seconds now{};
    for (const auto& [stage, end] : stage_ends(events, host, fence_entries)) {
      // An agent can record two stages out of order, and no span may run backwards.
      const Seconds stop = std::max(
          now, end.value_or(host.at(HostStage::ranks_ended).value_or(end_of_stages(events))));
      if (stage == Stage::ending) now = std::max(now, *endings.last);
      spans.push_back({stage, now, stop, end.has_value()});
      if (!end) break;
      now = stop;
    }
  }
  return timelines;
}

void add_stages(TimelineModel& model, const std::vector<HostTimeline>& hosts) {
  // Lengths are integers, so that rounding errors break no ties.
  using Timing = std::pair<std::chrono::microseconds, const HostTimeline*>;
  std::map<Stage, std::vector<Timing>> by_stage;
  for (const HostTimeline& host : hosts) {
    for (const Span& span : host.spans) {
      const auto length = std::chrono::round<std::chrono::microseconds>(span.length());
      if (span.finished) by_stage[span.stage].emplace_back(length, &host);
    }
  }
  model.full_bar = 1us;
  for (auto& [stage, timings] : by_stage) {
    std::ranges::stable_sort(timings, std::greater(), &Timing::first);
    const std::size_t named =
        stage == Stage::waiting || stage == Stage::ending ? 0 : max_named_hosts;
    std::vector<std::string> names;
    for (std::size_t i = 0; i < std::min(named, timings.size()); ++i)
      names.push_back(shorten(timings[i].second->name, max_name_length));
    const Seconds slowest = timings.front().first;
    model.stages.push_back({stage, timings[timings.size() / 2].first, slowest, join(names, ", ")});
    if (stage < Stage::running) model.full_bar = std::max(model.full_bar, slowest);
  }
}

// All hosts leave the fence together, so they are ranked by when they entered it.
void add_slowest_hosts(TimelineModel& model, std::vector<HostTimeline> hosts) {
  std::ranges::stable_sort(hosts, {}, [](const HostTimeline& host) {
    const Seconds ready = host.through(Stage::start_up).value_or(Seconds::max());
    return std::pair(host.stuck_in().value_or(Stage::ending), -ready);
  });
  if (hosts.size() > max_host_rows) model.median_host = hosts[hosts.size() / 2];
  hosts.resize(std::min(hosts.size(), max_host_rows));
  model.slowest_hosts = std::move(hosts);
}

void add_unfinished(TimelineModel& model, const std::vector<HostTimeline>& hosts) {
  std::array<std::vector<std::string>, unfinished_texts.size()> stuck;
  for (const HostTimeline& host : hosts) {
    if (const auto stage = host.stuck_in()) stuck.at(number(*stage)).push_back(host.name);
  }
  for (std::size_t i = 0; i < stuck.size(); ++i) {
    if (stuck.at(i).empty()) continue;
    model.remarks.push_back(fmt::format("{} {}: {}", count_of(stuck.at(i).size(), "host"),
                                        unfinished_texts.at(i),
                                        shorten(fold_hosts(stuck.at(i)), max_list_length)));
  }
}

void add_attempts(TimelineModel& model, const eventlog::ParsedEvents& events) {
  if (events.attempts.size() > 1) model.remarks.emplace_back("The stages are those of attempt 0.");
  for (std::size_t i = 0; i < events.attempts.size(); ++i) {
    const auto& [start, hosts, ranks, cause] = events.attempts[i];
    const Seconds end = i + 1 < events.attempts.size() ? events.attempts[i + 1].start : events.end;
    model.remarks.push_back(
        fmt::format("Attempt {}: {} on {}, from {} to {}.{}", i, count_of(ranks, "rank"),
                    shorten(hosts, max_list_length), format_seconds(start), format_seconds(end),
                    cause.empty() ? "" : " Cause: " + shorten(cause, max_name_length) + "."));
  }
}

// Keeps the first few markers, the last few, and the failure.
void add_markers(TimelineModel& model, const std::vector<eventlog::Marker>& markers) {
  const auto failure = std::ranges::find_if(markers, &eventlog::Marker::is_failure);
  for (auto next = markers.begin(); next != markers.end(); ++next) {
    const std::size_t to_edge = std::min(next - markers.begin(), markers.end() - next - 1);
    if (to_edge >= max_markers / 2 && next != failure) continue;
    model.markers.emplace_back(*next).text = shorten(next->text, max_message_length);
  }
  if (const std::size_t omitted = markers.size() - model.markers.size()) {
    model.remarks.push_back(
        fmt::format("Not shown: {} of {} signals and notices.", omitted, markers.size()));
  }
}

std::optional<Seconds> launch_time(const std::vector<HostTimeline>& hosts) {
  std::optional<Seconds> latest;
  for (const HostTimeline& host : hosts) {
    const auto running = host.through(Stage::fence);
    if (!running) return std::nullopt;
    latest = std::max(latest, running);
  }
  return latest;
}

std::string title_of(const eventlog::ParsedEvents& events) {
  return fmt::format("{}: {} on {} (job {}, step {})",
                     shorten(join(events.programs, " : "), max_name_length),
                     count_of(events.ranks, "rank"), count_of(events.hosts.size(), "host"),
                     shorten(events.job, max_name_length), shorten(events.step, max_name_length));
}

std::string outcome_of(const eventlog::ParsedEvents& events, std::optional<Seconds> launched) {
  const std::string launch =
      launched ? "Launched in " + format_seconds(*launched) : "The launch did not finish";
  const std::string end = format_seconds(events.end);
  if (!events.status) return fmt::format("{}. The events stop at {}, before the end.", launch, end);
  // Older logs have no cause, and "other" tells the reader nothing.
  const auto failure = std::ranges::find_if(events.markers, &eventlog::Marker::is_failure);
  std::string cause = failure == events.markers.end() ? "" : failure->cause;
  if (!events.attempts.empty()) cause = events.attempts.back().cause;
  cause = shorten(cause, max_name_length);
  return fmt::format(
      "{}. Ended with status {} after {}.{}", launch, *events.status, end,
      cause.empty() || cause == name_of(EndReason::other) ? "" : " Cause: " + cause + ".");
}

}  // namespace

std::optional<Stage> HostTimeline::stuck_in() const {
  return spans.back().finished ? std::nullopt : std::optional(spans.back().stage);
}

std::optional<Seconds> HostTimeline::through(Stage stage) const {
  std::optional<Seconds> time;
  for (const Span& span : spans) {
    if (span.stage > stage) break;
    time = span.finished ? std::optional(span.to) : std::nullopt;
  }
  return time;
}

TimelineModel make_model(const eventlog::ParsedEvents& events) {
  std::vector<HostTimeline> hosts = trace_hosts(events);
  TimelineModel model{.title = title_of(events),
                      .host_count = hosts.size(),
                      .launched = launch_time(hosts),
                      .end = events.end};
  model.outcome = outcome_of(events, model.launched);
  add_stages(model, hosts);
  add_unfinished(model, hosts);
  add_attempts(model, events);
  add_slowest_hosts(model, std::move(hosts));
  add_markers(model, events.markers);
  if (events.cut_line) {
    model.remarks.push_back(fmt::format("Line {} is cut off, and was skipped.", *events.cut_line));
  }
  return model;
}

std::string format_seconds(Seconds time) {
  if (time < 99.95ms) return fmt::format("{:.1f} ms", time / 1ms);
  if (time < 999.5ms) return fmt::format("{:.0f} ms", time / 1ms);
  if (time < 100s) return fmt::format("{:.2f} s", time.count());
  return format_duration(std::chrono::round<std::chrono::seconds>(time));
}

std::string shorten(std::string_view text, std::size_t max_size) {
  if (text.size() <= max_size) return std::string(text);
  std::size_t kept = max_size - 3;
  while (kept > 0 && continues_character(text[kept])) --kept;
  return fmt::format("{}...", text.substr(0, kept));
}

}  // namespace ramify::cmd::timeline
