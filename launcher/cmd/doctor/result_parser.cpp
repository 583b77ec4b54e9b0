#include "launcher/cmd/doctor/result_parser.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <map>
#include <nlohmann/json.hpp>

#include "base/step_result.h"
#include "base/text.h"

namespace ramify::cmd::doctor {
namespace {

using Event = nlohmann::json;

// What follows `opening`, if `text` begins so.
std::optional<std::string_view> after(std::string_view opening, std::string_view text) {
  return text.starts_with(opening) ? std::optional(text.substr(opening.size())) : std::nullopt;
}

// Without the advice that follows it.
std::string_view first_sentence(std::string_view message) {
  return message.substr(0, message.find(". "));
}

std::string describe_exit(int code) {
  const int signal = code - status::killed_by(0);
  // A shell that does not exec its program passes a signal on so.
  if (signal > 0 && signal <= SIGSYS)
    return fmt::format("exit status {} ({})", code, signal_name(signal));
  return fmt::format("exit status {}", code);
}

// The launcher's message begins "rank 3 on n2".
void read_rank_failure(TestResult& result, int code) {
  using Kind = TestResult::Kind;
  const std::string_view message = result.message;
  const std::size_t end_of_host = message.find(' ', message.find(" on ") + 4);
  const std::string_view cause = message.substr(end_of_host + 1);
  result.symptom = first_sentence(cause);
  if (const auto signal = after("was killed by ", result.symptom)) {
    result.kind = Kind::signal;
    result.symptom = std::string(*signal);
  } else if (result.symptom == fmt::format("exited with status {}", code)) {
    result.kind = Kind::exit;
    result.symptom = describe_exit(code);
  } else if (cause.starts_with("cannot load the shared library")) {
    result.kind = Kind::missing_library;
  } else if (cause.starts_with("ran out of memory")) {
    result.symptom = "out of memory";  // Without figures that differ from host to host.
  }
}

void read_host_failure(TestResult& result, bool is_linked) {
  const std::string_view sentence = first_sentence(result.message);
  const std::size_t colon = sentence.find(": ");
  const std::string_view cause = colon == npos ? sentence : sentence.substr(colon + 2);
  if (is_linked) {
    result.symptom = sentence.starts_with("lost") ? fmt::format("its agent was lost ({})", cause)
                                                  : std::string(cause);
    return;
  }
  const std::size_t option = cause.find(" (--start-timeout)");
  result.kind = option == npos ? TestResult::Kind::unreachable : TestResult::Kind::hang;
  result.symptom = fmt::format("{}: {}", option == npos ? "cannot be reached" : "hangs or is down",
                               cause.substr(0, option));
}

// Returns what the launcher itself said last.
std::string read_output(std::string_view output, TestResult& result) {
  std::string_view own_words;
  for (const std::string_view line : words(output, "\n")) {
    const std::size_t colon = line.find(": ");
    if (const auto rank = parse_number<std::uint32_t>(trim(line.substr(0, colon)));
        rank && colon != npos) {
      result.output.push_back({*rank, std::string(line.substr(colon + 2))});
    } else {
      own_words = after("ramify: ", line).value_or(own_words);
    }
  }
  return std::string(own_words);
}

struct Course {
  bool has_begun = false;
  std::size_t hosts_linked = 0;
  std::map<std::string, double> spawned;
  std::string notice;  // Such as who is missing in a fence.
};

void read_event(const Event& event, Course& course, TestResult& result) {
  const std::string name = event.value("event", "");
  const std::string stage = event.value("stage", "");
  course.has_begun = true;
  if (name == "host_linked") ++course.hosts_linked;
  if (stage == "fence_entered") result.used_pmi = true;
  if (stage == "spawned") course.spawned[event["host"]] = event["elapsed"];
  if (stage == "ranks_ended" && course.spawned.contains(event["host"])) {
    const std::chrono::duration<double> time(event["elapsed"].get<double>() -
                                             course.spawned[event["host"]]);
    result.ranks_took = std::max(result.ranks_took, std::chrono::round<Duration>(time));
  }
  if (name == "notice" && result.message.empty())
    result.message = course.notice = event["message"].get<std::string>();
  if (name == "failure") {
    result.message = event["message"];
    if (event["rank"].is_number()) result.rank = event["rank"].get<std::uint32_t>();
  }
}

// "rank 0 of 1", "process 0 out of 1" or "task 0/1", and not "10 of 16" or "step 0/1".
bool says_rank_0_of_1(std::string_view text) {
  constexpr std::array subjects{"rank", "proc", "task", "world", "hello", "mpi"};
  if (std::ranges::none_of(subjects, [lower = lowercase(text)](const char* word) {
        return lower.find(word) != npos;
      }))
    return false;
  const auto is_digit_at = [&](std::size_t at) {
    return at < text.size() && digits.find(text[at]) != npos;
  };
  return std::ranges::any_of(
      std::to_array<std::string_view>({"0 of 1", "0 out of 1", "0/1"}), [&](auto phrase) {
        const std::size_t at = text.find(phrase);
        return at != npos && !is_digit_at(at - 1) && !is_digit_at(at + phrase.size());
      });
}

}  // namespace

TestResult parse_result(const TestRun& test, const CapturedRun& captured) {
  using Kind = TestResult::Kind;
  TestResult result{.took = captured.took, .deadline = captured.deadline, .began = captured.began};
  const std::string own_words = read_output(captured.output, result);
  Course course;
  for (const std::string_view line : words(captured.events, "\n")) {
    // The last line is incomplete if the launcher was killed.
    if (const Event event = Event::parse(line, nullptr, false); event.is_object())
      read_event(event, course, result);
  }
  if (captured.status == 0) return result;

  result.kind = Kind::other;
  if (result.message.empty())
    result.message = captured.start_error ? errno_text(captured.start_error) : own_words;
  if (captured.was_killed || (captured.status == status::timed_out && !result.rank)) {
    result.kind = Kind::hang;
    result.symptom = "hangs";
    if (captured.was_killed) {
      result.message =
          fmt::format("the step had not ended after {}{}{}", format_duration(captured.deadline),
                      course.notice.empty() ? "" : "; ", course.notice);
    }
    result.message += ". If it needs longer, give the doctor a --timeout";
  } else if (result.rank) {
    read_rank_failure(result, captured.status);
  } else if (course.has_begun && !result.message.empty()) {
    read_host_failure(result, course.hosts_linked == test.host_ranks.size());
  } else {
    result.symptom = "'ramify run' failed with " + describe_exit(captured.status);
  }
  return result;
}

void detect_singletons(TestResult& result) {
  if (result.used_pmi) return;
  const bool says_so = says_rank_0_of_1(result.message) ||
                       std::ranges::any_of(result.output, [](const OutputLine& line) {
                         return line.rank > 0 && says_rank_0_of_1(line.text);
                       });
  if (!says_so) return;
  result.kind = TestResult::Kind::singletons;
  result.may_be_slow = false;
  result.symptom = "each rank runs as a singleton, \"rank 0 of 1\"";
  result.message =
      "MPI never contacted the launcher. Check that it was built for PMI-1, PMI-2 or PMIx, and "
      "that no wrapper clears the PMI_* and PMIX_* variables";
}

}  // namespace ramify::cmd::doctor
