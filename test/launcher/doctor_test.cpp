#include <algorithm>
#include <array>
#include <csignal>
#include <tuple>

#include "base/size.h"
#include "launcher/cmd/doctor/adaptive_timeout.h"
#include "launcher/cmd/doctor/checks.h"
#include "launcher/cmd/doctor/command_builder.h"
#include "launcher/cmd/doctor/result_parser.h"
#include "launcher/eventlog/event_log.h"
#include "test/support.h"

namespace ramify::cmd::doctor {
namespace {

using namespace std::chrono_literals;
using testing::Not;
using testing::StartsWith;

TestResult crash() { return {.kind = TestResult::Kind::signal, .symptom = "SIGSEGV"}; }
TestResult hang() { return {.kind = TestResult::Kind::hang, .symptom = "hangs"}; }
TestResult pass(Duration took = 100ms) {
  return {.used_pmi = true, .took = took, .ranks_took = took};
}

std::uint32_t ranks_on(const TestRun& test, const std::string& host) {
  const auto found = std::ranges::find(test.host_ranks, host, &HostRanks::host);
  return found == test.host_ranks.end() ? 0 : found->ranks;
}

// Hosts n1, n2 and so on, whose test runs end as `behaviour` says, or hang if that is too late.
class FakeRunner final : public TestRunner {
 public:
  using Behaviour = std::function<TestResult(const TestRun&)>;

  FakeRunner(int hosts, std::uint32_t slots, Behaviour behaviour)
      : behaviour_(std::move(behaviour)) {
    for (int i = 1; i <= hosts; ++i) config.targets.push_back({fmt::format("n{}", i), slots});
  }

  // Only the program's test runs can fail.
  static FakeRunner for_program(int hosts, std::uint32_t slots, const Behaviour& behaviour) {
    return {hosts, slots, [behaviour](const TestRun& test) {
              return test.layer == Layer::mpi ? behaviour(test) : pass();
            }};
  }

  std::vector<TestResult> run(std::span<const TestRun> tests, AdaptiveTimeout& timeouts) override {
    std::vector<TestResult> results;
    for (const TestRun& test : tests) {
      TestResult& result = results.emplace_back(behaviour_(test));
      if (result.took > timeouts.allowed(test)) result = hang();
      if (result.passed()) timeouts.learn(test, result.took);
      made.push_back(test);
    }
    Duration longest{};
    for (std::size_t i = 0; i < tests.size(); ++i) {
      TestResult& result = results[i];
      result.deadline = timeouts.allowed(tests[i]);
      longest =
          std::max(longest, result.kind == TestResult::Kind::hang ? result.deadline : result.took);
    }
    elapsed += longest;
    return results;
  }

  std::string command_for(const TestRun&) const override { return ""; }

  HostNames summaries() {
    HostNames lines;
    for (const Problem& problem : run_checks(config, *this).problems)
      lines.push_back(problem.summary);
    return lines;
  }

  DoctorConfig config;
  std::vector<TestRun> made;
  Duration elapsed{};

 private:
  Behaviour behaviour_;
};

TEST(Doctor, FindsEveryThresholdInFewRuns) {
  for (std::uint32_t least = 3; least <= 48; ++least) {
    auto runner = FakeRunner::for_program(3, 48, [&](const TestRun& test) {
      return ranks_on(test, "n2") >= least ? crash() : pass();
    });
    EXPECT_THAT(runner.summaries(),
                ElementsAre(fmt::format(
                    "n2: SIGSEGV with {} ranks or more ({} pass); the launcher and PMI are fine",
                    least, least - 1)));
    EXPECT_LE(std::ranges::count_if(runner.made,
                                    [](const TestRun& test) {
                                      return test.layer == Layer::mpi && ranks_on(test, "n2");
                                    }),
              12);
  }
}

TEST(Doctor, SaysWhenLargerCountsPass) {
  auto runner = FakeRunner::for_program(
      1, 8, [](const TestRun& test) { return test.ranks() == 4 ? crash() : pass(); });
  EXPECT_THAT(runner.summaries(),
              ElementsAre(StartsWith("n1: SIGSEGV with 4 ranks (3 and 8 pass)")));
}

TEST(Doctor, SaysWhenAFailureDoesNotRepeat) {
  int tries = 0;
  auto runner = FakeRunner::for_program(1, 2, [&](const TestRun& test) {
    return test.ranks() == 2 && ++tries == 1 ? crash() : pass();
  });
  EXPECT_THAT(runner.summaries(), ElementsAre(HasSubstr("with 2 ranks, but not every time")));
}

TEST(Doctor, BlamesTheLowestLayerAndSparesTheHostTheRest) {
  FakeRunner runner(2, 8, [](const TestRun& test) {
    return test.layer >= Layer::pmix && ranks_on(test, "n1") > 4 ? crash() : pass();
  });
  EXPECT_THAT(runner.summaries(),
              ElementsAre("n1: SIGSEGV with 5 ranks or more (4 pass), in PMIx with no MPI; ranks "
                          "start, and PMI-1 is fine"));
  for (const TestRun& test : runner.made)
    EXPECT_FALSE(runs_program(test.layer) && ranks_on(test, "n1"));
}

TEST(Doctor, BlamesNoHostWhenAllFailAlike) {
  auto runner = FakeRunner::for_program(5, 4, [](const TestRun&) { return crash(); });
  EXPECT_THAT(runner.summaries(),
              ElementsAre("n[1-5]: SIGSEGV with 1 rank or more; the launcher and PMI are fine. "
                          "They all fail alike, so suspect the program or its MPI"));
}

TEST(Doctor, NamesAHangWithinAMinute) {
  for (std::uint32_t least = 1; least <= 8; ++least) {
    auto runner = FakeRunner::for_program(3, 8, [&](const TestRun& test) {
      return ranks_on(test, "n3") >= least ? hang() : pass(500ms);
    });
    EXPECT_THAT(runner.summaries(),
                ElementsAre(StartsWith(fmt::format("n3: hangs with {} ", least))));
    EXPECT_LT(runner.elapsed, 45s);
  }
}

TEST(Doctor, TakesNoSlowHostForAHungOne) {
  auto runner = FakeRunner::for_program(
      3, 8, [](const TestRun& test) { return pass(ranks_on(test, "n2") ? 8s : 100ms); });
  const Report report = run_checks(runner.config, runner);
  EXPECT_TRUE(report.is_healthy());
  EXPECT_THAT(report.notes, ElementsAre(StartsWith("A test run on n2 took far longer")));
}

TEST(Doctor, FindsAnyPairThatFailsTogether) {
  for (int second = 2; second <= 9; ++second) {
    for (int first = 1; first < second; ++first) {
      const std::string one = fmt::format("n{}", first);
      const std::string other = fmt::format("n{}", second);
      auto runner = FakeRunner::for_program(9, 2, [&](const TestRun& test) {
        return ranks_on(test, one) && ranks_on(test, other) ? hang() : pass();
      });
      EXPECT_THAT(runner.summaries(), ElementsAre(StartsWith(one + " and " + other + " together")));
    }
  }
}

TEST(Doctor, FindsAHostThatFailsOnlyWithOthers) {
  for (const std::string host : {"n1", "n2", "n5"}) {
    auto runner = FakeRunner::for_program(5, 8, [&](const TestRun& test) {
      return test.host_ranks.size() > 1 && ranks_on(test, host) > 2 ? crash() : pass();
    });
    EXPECT_THAT(runner.summaries(),
                ElementsAre(StartsWith(host + " with other hosts: SIGSEGV with 3 ranks or more")));
  }
}

TEST(Doctor, BlamesNoHostForTheSizeOfTheStep) {
  auto runner = FakeRunner::for_program(
      3, 8, [](const TestRun& test) { return test.ranks() > 20 ? crash() : pass(); });
  const Report report = run_checks(runner.config, runner);
  ASSERT_EQ(report.problems.size(), 1);
  EXPECT_FALSE(report.problems[0].blames_hosts);
  EXPECT_THAT(report.problems[0].summary, StartsWith("n[1-3] together: SIGSEGV with 7 ranks"));
}

TEST(Doctor, KeepsItsProblemsWhenInterrupted) {
  FakeRunner runner(2, 2, [](const TestRun& test) {
    if (test.layer == Layer::pmi) throw Interruption{SIGINT};
    return ranks_on(test, "n1") ? crash() : pass();
  });
  const std::string text = format_report(run_checks(runner.config, runner));
  EXPECT_THAT(text, StartsWith("n1: SIGSEGV"));
  EXPECT_THAT(text, HasSubstr("Stopped by SIGINT. Found 1 problem so far"));
}

TEST(Doctor, GroupsFailedConnectionsIntoFewFaults) {
  const auto explain = [](const std::vector<FailedConnection>& connections) {
    HostNames lines;
    for (const ConnectivityFault& fault :
         explain_failed_connections({"a", "b", "c"}, connections, 2)) {
      const std::string summary = connectivity_problem(fault, "").summary;
      lines.push_back(summary.substr(0, summary.find(" over TCP")));
    }
    return lines;
  };
  EXPECT_THAT(explain({{0, 2}, {2, 0}}), ElementsAre("a and c: cannot reach each other"));
  EXPECT_THAT(explain({{2, 0}}), ElementsAre("a and c: c cannot reach a"));
  EXPECT_THAT(explain({{0, 1}, {2, 1}}), ElementsAre("b: cannot be reached by the other hosts"));
  EXPECT_THAT(explain({{0, 1}, {1, 0}, {1, 2}, {2, 1}}),
              ElementsAre("b: cannot reach the other hosts"));
  EXPECT_THAT(explain({{0, 1}, {1, 2}, {2, 0}}), ElementsAre("a,b,c: cannot reach each other"));
}

std::string differences_among(const std::vector<HostFacts>& host_facts) {
  const std::string text = format_report({.differences = compare_hosts(host_facts)});
  return text.substr(0, text.find("Healthy"));
}

TEST(DoctorHostFacts, IgnoresWhatEveryKernelKeepsBack) {
  EXPECT_EQ(differences_among(
                {{"n1", {{fact::memory, "1000000000"}}}, {"n2", {{fact::memory, "1000400000"}}}}),
            "");
}

TEST(DoctorHostFacts, NamesTheOddHostFirstAndALimitOnce) {
  const auto with_limit = [](const std::string& host, const std::string& limit) {
    return HostFacts{host, {{fact::stack, limit}, {std::string(fact::hard) + fact::stack, limit}}};
  };
  EXPECT_EQ(differences_among({with_limit("n1", "unlimited"), with_limit("n2", "unlimited"),
                               with_limit("n3", "8388608")}),
            "What differs:\n  limit on the stack: 8 MiB on n3; unlimited on n[1-2]\n\n");
}

TEST(DoctorHostFacts, MissesALibraryOnlyWhereTheProgramRanToItsEnd) {
  EXPECT_EQ(differences_among({{"n1", {{"library libx.so", "/lib/libx.so"}}},
                               {.host = "n2", .has_all_libraries = true},
                               {"n3"}}),
            "What differs:\n  library libx.so: /lib/libx.so on n1; not loaded on n2\n\n");
}

TEST(DoctorHostFacts, TakesNoSlowLoginForAWrongClock) {
  const auto with_clock = [](const std::string& reading) {
    const std::chrono::system_clock::time_point began(100s);
    return differences_among(
        {HostFacts::read("n1", {.output = {{0, "clock=" + reading}}, .took = 9s, .began = began})});
  };
  EXPECT_EQ(with_clock("108000"), "");
  EXPECT_THAT(with_clock("169000"), HasSubstr("clock: 1m ahead of this machine's on n1"));
  EXPECT_THAT(with_clock("70000"), HasSubstr("clock: 30s behind this machine's on n1"));
}

TEST(DoctorHostFacts, LetsAFileUnderstateMemory) {
  const auto claiming = [](std::uint64_t memory) {
    return differences_among(
        {{.host = "n1",
          .facts = {{fact::cpus, "1"}, {fact::memory, std::to_string(512 * mebibyte)}},
          .configured = sched::Node{.total = {.cores = 1, .memory = memory}}}});
  };
  EXPECT_EQ(claiming(256 * mebibyte), "");
  EXPECT_THAT(claiming(1024 * mebibyte),
              HasSubstr("memory: 512 MiB on n1; the configuration says 1 GiB"));
}

TEST(DoctorStartup, NeverTurnsOffHardwareOrOverrulesTheCaller) {
  const auto for_fabric = [](const std::string& devices, const HostNames& environment = {}) {
    return harmless_variables(
        {{{"n1", {{fact::fabrics, "none"}}}, {"n2", {{fact::fabrics, devices}}}}}, environment);
  };
  EXPECT_THAT(for_fabric("none"), testing::Contains("OMPI_MCA_pml=^ucx"));
  EXPECT_THAT(for_fabric("mlx5_0,mlx5_1"), ElementsAre("OMPI_MCA_mtl=^ofi,psm,psm2"));
  EXPECT_THAT(for_fabric("mlx5_0", {"OMPI_MCA_mtl=ofi"}), IsEmpty());
  EXPECT_THAT(for_fabric("hfi1_0,mlx5_0"), IsEmpty());
}

TEST(DoctorStartup, NamesOnlyTheSettingsThatHelp) {
  const auto startup = measure_startup({"A=1", "B=1", "C=1"}, [](const Variables& variables) {
    return pass(std::ranges::count(variables, "B=1") ? 50ms : 300ms);
  });
  EXPECT_THAT(startup->variables, ElementsAre("B=1"));
  EXPECT_EQ(startup->mpi, 300ms);
  EXPECT_EQ(startup->mpi_with_variables, 50ms);
  EXPECT_THAT(measure_startup({"A=1"}, [](const Variables&) { return pass(); })->variables,
              IsEmpty());
}

TEST(DoctorStartup, WithholdsAdviceThatFailsAcrossHosts) {
  for (const bool breaks : {false, true}) {
    auto runner = FakeRunner::for_program(2, 2, [&](const TestRun& test) {
      if (test.variables.empty()) return pass(400ms);
      return breaks && test.host_ranks.size() > 1 ? crash() : pass();
    });
    const Report report = run_checks(runner.config, runner);
    EXPECT_TRUE(report.is_healthy());
    EXPECT_EQ(report.startup.value().variables.empty(), breaks);
  }
}

// The event log of a step on n2, to which a test adds its own events.
struct RecordedRun {
  CapturedRun captured;
  eventlog::EventLog log{{}, {}, [this](const std::string& line) { captured.events += line; }};

  RecordedRun() { log.step_started({}, {"7", "0", "n2", 1, 7, {"hello"}}); }

  TestResult fail_with(const StepResult& result) {
    log.failure(result, "n2");
    captured.status = result.status;
    captured.events += R"({"event":"step_en)";  // The launcher may be killed in mid-line.
    return parse_result(captured);
  }
};

TEST(DoctorResultParser, RewordingTheLaunchersMessageChangesNoDiagnosis) {
  using Kind = TestResult::Kind;
  using enum EndReason;
  const auto cases = std::to_array<std::tuple<EndReason, Kind, std::string>>({
      {signaled, Kind::signal, "SIGBUS"},
      {exited, Kind::exit, "exit status 3"},
      {missing_library, Kind::missing_library, "DETAIL"},
      {out_of_memory, Kind::other, "out of memory"},
      {aborted, Kind::other, "DETAIL"},
      {not_started, Kind::other, "DETAIL"},
      {timed_out, Kind::hang, "hangs"},
      {host_unreachable, Kind::unreachable, "cannot be reached: DETAIL"},
      {host_timed_out, Kind::hang, "hangs or is down: DETAIL"},
      {host_lost, Kind::other, "its agent was lost (DETAIL)"},
      {host_setup_failed, Kind::other, "DETAIL"},
      {agent_signaled, Kind::other, "its agent got SIGBUS"},
  });
  // Each wording but the first two describes some other cause.
  for (const std::string wording :
       {"", "Rang 3 auf n2 ist abgestürzt", "rank 3 on n2 was killed by SIGSEGV",
        "rank 3 on n2 exited with status 3", "rank 3 on n2 ran out of memory",
        "rank 3 on n2: cannot load the shared library 'x'", "lost the agent on n2: gone",
        "cannot start an agent on n2: no answer (--start-timeout)", "each is rank 0 of 1"}) {
    for (const auto& [reason, kind, symptom] : cases) {
      RecordedRun run;
      run.log.notice({}, wording);
      run.captured.output = format_message(wording);
      TestResult result = run.fail_with({.status = 3,
                                         .message = wording,
                                         .reason = reason,
                                         .signal = SIGBUS,
                                         .detail = "DETAIL"});
      detect_singletons(result);
      EXPECT_EQ(result.kind, kind) << wording;
      EXPECT_EQ(result.symptom, symptom) << wording;
      EXPECT_THAT(result.message, StartsWith(wording));
    }
  }
}

TEST(DoctorResultParser, KnowsASingletonByTheCauseOfANotice) {
  RecordedRun run;
  run.log.notice({}, "any words", eventlog::singletons_cause);
  TestResult result = parse_result(run.captured);
  detect_singletons(result);
  EXPECT_EQ(result.kind, TestResult::Kind::singletons);
}

TEST(DoctorResultParser, QuotesALauncherThatStartedNoStep) {
  const TestResult result = parse_result({.status = 125, .output = "ramify: unknown option\n"});
  EXPECT_EQ(result.symptom, "'ramify run' failed with exit status 125");
  EXPECT_EQ(result.message, "unknown option");
}

TEST(DoctorResultParser, SeesASignalThroughAShell) {
  RecordedRun run;
  run.captured.output = "3: \33[2Jlast words\n1: other words\n";
  const TestResult result =
      run.fail_with({.status = 139, .reason = EndReason::exited, .rank = Rank{3}});
  EXPECT_EQ(result.symptom, "exit status 139 (SIGSEGV)");
  const std::string text = format_report({.problems = {{.result = result}}});
  EXPECT_THAT(text, HasSubstr("3:  [2Jlast words"));
  EXPECT_THAT(text, Not(HasSubstr("other words")));
}

TEST(DoctorResultParser, KnowsASingletonByItsWords) {
  const auto is_singleton = [](const std::string& line) {
    TestResult result{.output = {{1, line}}};
    detect_singletons(result);
    return !result.passed();
  };
  EXPECT_TRUE(is_singleton("Hello from rank 0 out of 1 processors"));
  EXPECT_FALSE(is_singleton("rank 10 of 1"));
  EXPECT_FALSE(is_singleton("rank 0 of 16"));
}

TEST(DoctorCommandBuilder, BuildsACommandThatAShellRunsUnchanged) {
  const CommandBuilder commands{.executable = "/my prefix/ramify",
                                .program = {"./a", ":", "$(b)"},
                                .addresses = {{"big", "10.0.0.9"}}};
  EXPECT_EQ(commands.line({Layer::mpi, {{"n1", 2}, {"n2", 2}, {"big", 4}}}),
            "'/my prefix/ramify' run -H 'n[1-2]:2' -H 10.0.0.9:4 -n 8 --literal ./a : '$(b)'");
}

}  // namespace
}  // namespace ramify::cmd::doctor
