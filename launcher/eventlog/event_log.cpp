#include "launcher/eventlog/event_log.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace ramify::eventlog {
namespace {

using OrderedJson = nlohmann::ordered_json;

// RFC 3339, in UTC.
std::string wall_time_text(std::chrono::system_clock::time_point time) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  const auto fraction = std::chrono::floor<std::chrono::microseconds>(time - whole);
  const std::tm utc = fmt::gmtime(std::chrono::system_clock::to_time_t(whole));
  return fmt::format("{:%FT%T}.{:06}Z", utc, fraction.count());
}

double json_seconds(std::chrono::microseconds time) {
  return std::chrono::duration<double>(time).count();
}

template <class T>
OrderedJson or_null(const std::optional<T>& value) {
  return value ? OrderedJson(*value) : OrderedJson();
}

}  // namespace

EventLog::EventLog(TimePoint start, std::chrono::system_clock::time_point wall_start, Write write)
    : start_(start), wall_start_(wall_start), write_(std::move(write)) {}

void EventLog::step_started(TimePoint time, const Step& step) {
  emit(time, "step_started",
       {{"job", step.job},
        {"step", step.step},
        {"hosts", step.hosts},
        {"host_count", step.host_count},
        {"ranks", step.ranks},
        {"programs", step.programs}});
}

void EventLog::attempt_started(TimePoint time, std::uint32_t attempt, const Step& step) {
  emit(time, "attempt_started",
       {{"attempt", attempt},
        {"hosts", step.hosts},
        {"host_count", step.host_count},
        {"ranks", step.ranks}});
}

void EventLog::host_linked(TimePoint time, std::string_view host,
                           std::optional<std::string_view> parent, std::string_view link) {
  emit(time, "host_linked", {{"host", host}, {"parent", or_null(parent)}, {"link", link}});
}

void EventLog::host_reached(TimePoint time, std::string_view host, HostStage stage) {
  emit(time, "host_reached", {{"host", host}, {"stage", host_stage_names.at(number(stage))}});
}

void EventLog::tree_linked(TimePoint time) { emit(time, "tree_linked", {}); }

void EventLog::signal_received(TimePoint time, int signal) {
  emit(time, "signal_received", {{"signal", signal_name(signal)}});
}

void EventLog::signal_sent(TimePoint time, int signal) {
  emit(time, "signal_sent", {{"signal", signal_name(signal)}});
}

void EventLog::notice(TimePoint time, std::string_view message,
                      std::optional<std::string_view> cause) {
  emit(time, "notice", {{"message", message}, {"cause", or_null(cause)}});
}

void EventLog::failure(const StepResult& result, std::optional<std::string_view> host) {
  emit(result.time, "failure",
       {{"status", result.status},
        {"message", result.message},
        {"rank", result.rank ? OrderedJson(number(*result.rank)) : OrderedJson()},
        {"host", or_null(host)},
        {"cause", name_of(result.reason)},
        {"signal", result.signal ? OrderedJson(signal_name(result.signal)) : OrderedJson()},
        {"errno", result.error ? OrderedJson(result.error) : OrderedJson()},
        {"detail", result.detail.empty() ? OrderedJson() : OrderedJson(result.detail)}});
}

void EventLog::usage(TimePoint time, const Usage& usage) {
  emit(time, "usage",
       {{"peak_bytes", usage.peak_bytes},
        {"peak_rank", usage.peak_rank},
        {"peak_host", usage.peak_host},
        {"cpu_seconds", json_seconds(usage.cpu_time)}});
}

void EventLog::step_ended(TimePoint time, int status) {
  emit(time, "step_ended", {{"status", status}});
}

void EventLog::emit(TimePoint time, std::string_view event, const OrderedJson& fields) {
  if (!write_) return;
  const auto elapsed =
      std::chrono::round<std::chrono::microseconds>(std::max(time, start_) - start_);
  OrderedJson line{{"version", events_version},
                   {"event", event},
                   {"time", wall_time_text(wall_start_ + elapsed)},
                   {"elapsed", json_seconds(elapsed)}};
  for (const auto& [name, value] : fields.items()) line[name] = value;
  // Messages quote ranks and file names, which need not be UTF-8.
  write_(line.dump(-1, ' ', false, OrderedJson::error_handler_t::replace) + '\n');
}

}  // namespace ramify::eventlog
