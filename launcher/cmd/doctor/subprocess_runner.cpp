#include "launcher/cmd/doctor/subprocess_runner.h"

#include "base/os/spawn.h"
#include "base/text.h"
#include "launcher/cmd/doctor/adaptive_timeout.h"

namespace ramify::cmd::doctor {

std::vector<TestResult> SubprocessRunner::run(std::span<const TestRun> tests,
                                              AdaptiveTimeout& timeouts) {
  if (tests.empty()) return {};
  const TestRun& largest = *std::ranges::max_element(tests, {}, &TestRun::ranks);
  const std::string_view activity =
      largest.is_timed ? "timing the start-up" : info_of(largest.layer).activity;
  progress_.begin(fmt::format(fmt::runtime(activity),
                              largest.host_ranks.size() > 1 ? "across hosts" : "on each host"),
                  largest.ranks() > 1 ? ", with " + count_of(largest.ranks(), "rank") : "");

  const Command options{"--label", "--grace=1s",
                        "--start-timeout=" + format_duration(timeouts.login_timeout()),
                        fmt::format("--events=/dev/fd/{}", os::extra_descriptor)};
  std::vector<TestResult> results(tests.size());
  std::vector<ProcessPool::Task> tasks;
  for (std::size_t i = 0; i < tests.size(); ++i) {
    const auto on_end = [&, i](const CapturedRun& captured) {
      results[i] = parse_result(captured);
      const Command timeout{"--timeout", format_duration(captured.deadline)};
      results[i].command = commands_.line(tests[i], captured.was_killed ? timeout : Command());
      if (results[i].passed()) timeouts.learn(tests[i], captured.took);
    };
    tasks.push_back({commands_.command(tests[i], options), commands_.input(tests[i]),
                     [&, i] { return timeouts.allowed(tests[i]); }, on_end});
  }
  pool_.run(tasks, [&] {
    HostNames awaited;
    for (std::size_t i = 0; i < tests.size(); ++i) {
      const bool is_running = results[i].command.empty();
      if (is_running) std::ranges::move(tests[i].hosts(), std::back_inserter(awaited));
    }
    progress_.show_waiting(awaited);
  });
  return results;
}

}  // namespace ramify::cmd::doctor
