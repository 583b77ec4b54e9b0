#pragma once

#include <string>

#include "launcher/cmd/doctor/test_run.h"

// Classifies a finished test run, from its event log and its exit status.
namespace ramify::cmd::doctor {

// What was captured of a subprocess, such as 'ramify run --label --events'.
struct CapturedRun {
  int status = 0;
  int start_error = 0;  // The errno, if it never ran.
  std::string events;
  std::string output;       // Both streams.
  bool was_killed = false;  // It ran past its deadline.
  Duration deadline{};
  std::chrono::system_clock::time_point began;
  Duration took{};
};

// Fills in all of the result but its command.
TestResult parse_result(const CapturedRun& captured);

// Turns the result of a run of several ranks into a failure if each ran as a job of its own.
void detect_singletons(TestResult& result);

}  // namespace ramify::cmd::doctor
