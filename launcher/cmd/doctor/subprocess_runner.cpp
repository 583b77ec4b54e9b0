#include "launcher/cmd/doctor/subprocess_runner.h"

#include "base/os/spawn.h"
#include "launcher/cmd/doctor/adaptive_timeout.h"

namespace ramify::cmd::doctor {

std::vector<TestResult> SubprocessRunner::run(std::span<const TestRun> tests,
                                              AdaptiveTimeout& timeouts) {
  if (tests.empty()) return {};
  const Command options{"--label", "--grace=1s",
                        "--start-timeout=" + format_duration(timeouts.login_timeout()),
                        fmt::format("--events=/dev/fd/{}", os::extra_descriptor)};
  std::vector<TestResult> results(tests.size());
  std::vector<bool> has_ended(tests.size());
  std::vector<ProcessPool::Task> jobs;
  jobs.reserve(tests.size());
  for (std::size_t i = 0; i < tests.size(); ++i) {
    jobs.push_back({.command = commands_.command(tests[i], options),
                    .input = commands_.input(tests[i]),
                    .allowed = [&, i] { return timeouts.allowed(tests[i]); },
                    .ended =
                        [&, i](const CapturedRun& captured) {
                          has_ended[i] = true;
                          results[i] = result_of(tests[i], captured);
                          if (results[i].passed()) timeouts.learn(tests[i], captured.took);
                        }});
  }

  progress_.begin(tests);
  pool_.run(jobs, [&] {
    std::vector<std::string> awaited;
    for (std::size_t i = 0; i < tests.size(); ++i) {
      if (!has_ended[i]) std::ranges::move(tests[i].hosts(), std::back_inserter(awaited));
    }
    progress_.wait_for(awaited);
  });
  return results;
}

TestResult SubprocessRunner::result_of(const TestRun& test, const CapturedRun& captured) const {
  TestResult result = parse_result(test, captured);
  Command options;
  if (captured.was_killed) options = {"--timeout", format_duration(captured.deadline)};
  result.command = commands_.line(test, options);
  return result;
}

}  // namespace ramify::cmd::doctor
