#pragma once

#include <span>
#include <string>

#include "launcher/cmd/doctor/test_run.h"

namespace ramify::cmd::doctor {

// What the doctor is doing, on standard error: one changing line on a terminal, and elsewhere a
// line for each layer.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  ~Progress() { redraw(""); }

  void begin(std::string activity, std::string detail = "");
  void begin(std::span<const TestRun> tests);
  // `awaited` names those of the trials that still run.
  void wait_for(std::span<const std::string> awaited);

 private:
  void redraw(std::string line);

  bool is_terminal_;
  std::string activity_;
  std::string detail_;
  TimePoint began_;
  std::string drawn_;
};

}  // namespace ramify::cmd::doctor
