#pragma once

#include "launcher/cmd/doctor/process_pool.h"
#include "launcher/cmd/doctor/progress.h"

namespace ramify::cmd::doctor {

// Makes each test run as a separate 'ramify run', just as the user would.
class SubprocessRunner final : public TestRunner {
 public:
  SubprocessRunner(CommandBuilder commands, ProcessPool& pool, Progress& progress)
      : commands_(std::move(commands)), pool_(pool), progress_(progress) {}

  std::vector<TestResult> run(std::span<const TestRun> tests, AdaptiveTimeout& timeouts) override;
  std::string command_for(const TestRun& test) const override { return commands_.line(test); }

 private:
  CommandBuilder commands_;
  ProcessPool& pool_;
  Progress& progress_;
};

}  // namespace ramify::cmd::doctor
