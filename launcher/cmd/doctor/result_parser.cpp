#include "launcher/cmd/doctor/result_parser.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <tuple>
#include <utility>

#include "base/step_result.h"
#include "base/text.h"
#include "launcher/eventlog/reader.h"

namespace ramify::cmd::doctor {
namespace {

using eventlog::HostStage;
using eventlog::Marker;

std::string describe_exit(int code) {
  // A shell that does not exec its program reports the program's signal as 128 + N.
  const int signal = code - status::killed_by(0);
  const bool is_signal = signal > 0 && signal <= SIGSYS;
  return fmt::format("exit status {}{}", code, is_signal ? " (" + signal_name(signal) + ")" : "");
}

// Returns the kind and the symptom.
std::pair<TestResult::Kind, std::string> classify(const Marker& failure, int code) {
  using Kind = TestResult::Kind;
  switch (parse_end_reason(failure.cause).value_or(EndReason::other)) {
    case EndReason::signaled: return {Kind::signal, failure.signal};
    case EndReason::exited: return {Kind::exit, describe_exit(code)};
    case EndReason::missing_library: return {Kind::missing_library, failure.detail};
    case EndReason::out_of_memory: return {Kind::other, "out of memory"};
    case EndReason::timed_out: return {Kind::hang, "hangs"};
    case EndReason::host_unreachable:
      return {Kind::unreachable,
              fmt::format(
                  "{}: {}",
                  failure.error == ENOENT ? "lacks Ramify at the same path" : "cannot be reached",
                  failure.detail)};
    case EndReason::host_timed_out: return {Kind::hang, "hangs or is down: " + failure.detail};
    case EndReason::host_lost: return {Kind::other, "its agent was lost (" + failure.detail + ")"};
    case EndReason::agent_signaled: return {Kind::other, "its agent got " + failure.signal};
    default: break;
  }
  if (!failure.detail.empty()) return {Kind::other, failure.detail};
  return {Kind::other, "'ramify run' failed with " + describe_exit(code)};
}

// Keeps the ranks' labelled lines, and the launcher's last line as the message.
void read_output(std::string_view output, TestResult& result) {
  for (const std::string_view line : words(output, "\n")) {
    const std::size_t colon = line.find(": ");
    if (colon == npos) continue;
    const std::string_view label = trim(line.substr(0, colon));
    if (label == "ramify") result.message = line.substr(colon + 2);
    if (const auto rank = parse_number<std::uint32_t>(label))
      result.output.push_back({*rank, std::string(line.substr(colon + 2))});
  }
}

// The log is empty if the launcher refused the command before it started a step.
eventlog::ParsedEvents parse_events(std::string_view text) {
  eventlog::Reader reader("events");
  const auto events = reader.feed(text).and_then([&] { return std::move(reader).finish(); });
  return events.value_or(eventlog::ParsedEvents());
}

// This is the doctor's only decision on English, and the text is a program's own. A singleton that
// is statically linked or ends quickly gives no other sign. It matches "rank 0 of 1", "process 0
// out of 1" and "task 0/1", but not "10 of 16" or "step 0/1".
bool says_rank_0_of_1(std::string_view text) {
  constexpr std::array subjects{"rank", "proc", "task", "world", "hello", "mpi"};
  constexpr auto phrases = std::to_array<std::string_view>({"0 of 1", "0 out of 1", "0/1"});
  const auto is_digit_at = [&](std::size_t at) {
    return at < text.size() && digits.find(text[at]) != npos;
  };
  const auto has_phrase = [&](std::string_view phrase) {
    const std::size_t at = text.find(phrase);
    return at != npos && !is_digit_at(at - 1) && !is_digit_at(at + phrase.size());
  };
  const auto has_subject = [&](const char* word) { return lowercase(text).find(word) != npos; };
  return std::ranges::any_of(phrases, has_phrase) && std::ranges::any_of(subjects, has_subject);
}

}  // namespace

TestResult parse_result(const CapturedRun& captured) {
  TestResult result{.took = captured.took, .deadline = captured.deadline, .began = captured.began};
  read_output(captured.output, result);
  const eventlog::ParsedEvents events = parse_events(captured.events);
  for (const eventlog::HostEvents& host : events.hosts) {
    result.used_pmi |= host.at(HostStage::fence_entered).has_value();
    const auto spawned = host.at(HostStage::spawned);
    if (const auto ended = host.at(HostStage::ranks_ended); spawned && ended)
      result.ranks_took =
          std::max(result.ranks_took, std::chrono::round<Duration>(*ended - *spawned));
  }
  Marker failure{.text = captured.start_error ? errno_text(captured.start_error) : result.message};
  std::string notice;  // The first, such as which ranks are missing in a fence.
  for (const Marker& marker : events.markers) {
    result.saw_singleton |= marker.cause == eventlog::singletons_cause;
    if (marker.is_failure()) failure = marker;
    if (marker.kind == Marker::Kind::notice && notice.empty()) notice = "; " + marker.text;
  }
  if (captured.status == 0) return result;

  result.rank = failure.rank;
  result.message = failure.text;
  if (captured.was_killed) {
    failure.cause = name_of(EndReason::timed_out);
    result.message = "the step had not ended after " + format_duration(captured.deadline) + notice;
  }
  std::tie(result.kind, result.symptom) = classify(failure, captured.status);
  if (failure.cause == name_of(EndReason::timed_out))
    result.message += ". If it needs longer, give the doctor a --timeout";
  return result;
}

void detect_singletons(TestResult& result) {
  const auto is_alone = [](const OutputLine& line) {
    return line.rank > 0 && says_rank_0_of_1(line.text);
  };
  if (result.used_pmi) return;
  if (!result.saw_singleton && std::ranges::none_of(result.output, is_alone)) return;
  result.kind = TestResult::Kind::singletons;
  result.may_be_slow = false;
  result.symptom = "each rank runs as a singleton, \"rank 0 of 1\"";
  result.message =
      "MPI never contacted the launcher. Check that it was built for PMI-1, PMI-2 or PMIx, and "
      "that no wrapper clears the PMI_* and PMIX_* variables";
}

}  // namespace ramify::cmd::doctor
