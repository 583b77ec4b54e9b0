#pragma once

#include <span>
#include <string>

#include "base/duration.h"

namespace ramify::cmd::doctor {

// The doctor's progress display on standard error: one changing line on a terminal, and otherwise
// a line for each layer.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  ~Progress() { redraw(""); }

  void begin(std::string activity, std::string detail = "");
  // `awaited` names the hosts whose test runs have not ended.
  void show_waiting(std::span<const std::string> awaited);

 private:
  void redraw(std::string line);

  bool is_terminal_;
  std::string activity_;
  std::string detail_;
  TimePoint began_;
  std::string drawn_;
};

}  // namespace ramify::cmd::doctor
