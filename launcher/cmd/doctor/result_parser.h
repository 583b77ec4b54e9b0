#pragma once

#include <string_view>

#include "launcher/cmd/doctor/test_run.h"

namespace ramify::cmd::doctor {

// What a 'ramify run --label --events' left.
struct CapturedRun {
  int status = 0;
  int start_error = 0;  // The errno, if it never ran.
  std::string events;
  std::string output;  // Both streams.
  bool was_killed = false;
  Duration deadline{};
  std::chrono::system_clock::time_point began;
  Duration took{};
};

// Fills in all but the command.
TestResult parse_result(const TestRun& test, const CapturedRun& captured);

// For a trial of several ranks. Turns the outcome into a failure if each ran as a job of its own.
void detect_singletons(TestResult& result);

}  // namespace ramify::cmd::doctor
