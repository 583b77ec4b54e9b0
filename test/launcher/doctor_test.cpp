#include <algorithm>
#include <csignal>

#include "base/size.h"
#include "launcher/cmd/doctor/adaptive_timeout.h"
#include "launcher/cmd/doctor/checks.h"
#include "launcher/cmd/doctor/command_builder.h"
#include "launcher/cmd/doctor/result_parser.h"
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
  const auto share = std::ranges::find(test.host_ranks, host, &HostRanks::host);
  return share == test.host_ranks.end() ? 0 : share->ranks;
}

// Hosts n1, n2 and so on, whose trials end as `world` says, or hang if that is too late.
class FakeRunner final : public TestRunner {
 public:
  using Behaviour = std::function<TestResult(const TestRun&)>;

  FakeRunner(int hosts, std::uint32_t slots, Behaviour behaviour)
      : behaviour_(std::move(behaviour)) {
    for (int i = 1; i <= hosts; ++i) config.targets.push_back({fmt::format("n{}", i), slots});
  }

  // Only the program's trials can fail.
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

TEST(Doctor, FindsEveryThresholdInFewTrials) {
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
  EXPECT_THAT(report.notes, ElementsAre(StartsWith("A trial on n2 took far longer")));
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

TEST(Doctor, FindsAHostThatFailsOnlyInCompany) {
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

TEST(Doctor, KeepsItsFindingsWhenInterrupted) {
  FakeRunner runner(2, 2, [](const TestRun& test) {
    if (test.layer == Layer::pmi) throw Interruption{SIGINT};
    return ranks_on(test, "n1") ? crash() : pass();
  });
  const std::string text = format_report(run_checks(runner.config, runner));
  EXPECT_THAT(text, StartsWith("n1: SIGSEGV"));
  EXPECT_THAT(text, HasSubstr("Stopped by SIGINT. Found 1 problem so far"));
}

TEST(Doctor, ExplainsBreaksInTheFewestWords) {
  const auto explain = [](const std::vector<FailedConnection>& breaks) {
    HostNames lines;
    for (const ConnectivityFault& fault : explain_failed_connections({"a", "b", "c"}, breaks, 2)) {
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

TEST(DoctorSurvey, IgnoresWhatEveryKernelKeepsBack) {
  EXPECT_EQ(differences_among(
                {{"n1", {{fact::memory, "1000000000"}}}, {"n2", {{fact::memory, "1000400000"}}}}),
            "");
}

TEST(DoctorSurvey, NamesTheOddHostFirstAndALimitOnce) {
  const auto with_limit = [](const std::string& host, const std::string& limit) {
    return HostFacts{host, {{fact::stack, limit}, {std::string(fact::hard) + fact::stack, limit}}};
  };
  EXPECT_EQ(differences_among({with_limit("n1", "unlimited"), with_limit("n2", "unlimited"),
                               with_limit("n3", "8388608")}),
            "What differs:\n  limit on the stack: 8 MiB on n3; unlimited on n[1-2]\n\n");
}

TEST(DoctorSurvey, MissesALibraryOnlyWhereTheProgramRanToItsEnd) {
  EXPECT_EQ(differences_among({{"n1", {{"library libx.so", "/lib/libx.so"}}},
                               {.host = "n2", .has_all_libraries = true},
                               {"n3"}}),
            "What differs:\n  library libx.so: /lib/libx.so on n1; not loaded on n2\n\n");
}

TEST(DoctorSurvey, TakesNoSlowLoginForAWrongClock) {
  const auto with_clock = [](const std::string& reading) {
    const std::chrono::system_clock::time_point began(100s);
    return differences_among(
        {HostFacts::read("n1", {.output = {{0, "clock=" + reading}}, .took = 9s, .began = began})});
  };
  EXPECT_EQ(with_clock("108000"), "");
  EXPECT_THAT(with_clock("169000"), HasSubstr("clock: 1m ahead of this machine's on n1"));
  EXPECT_THAT(with_clock("70000"), HasSubstr("clock: 30s behind this machine's on n1"));
}

TEST(DoctorSurvey, LetsAFileUnderstateMemory) {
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

TEST(DoctorReading, SeesASignalThroughAShell) {
  const TestResult result = parse_result(
      {Layer::mpi, {{"n2", 7}}},
      {.status = 139,
       .events = R"({"event":"failure","rank":3,"message":"rank 3 on n2 exited with status 139"})"
                 "\n{\"event\":\"step_en",
       .output = "3: \33[2Jlast words\n1: other words\n"});
  EXPECT_EQ(result.symptom, "exit status 139 (SIGSEGV)");
  const std::string text = format_report({.problems = {{.result = result}}});
  EXPECT_THAT(text, HasSubstr("3:  [2Jlast words"));
  EXPECT_THAT(text, Not(HasSubstr("other words")));
}

TEST(DoctorReading, KnowsASingletonByItsWords) {
  const auto is_singleton = [](const std::string& line) {
    TestResult result{.output = {{1, line}}};
    detect_singletons(result);
    return !result.passed();
  };
  EXPECT_TRUE(is_singleton("Hello from rank 0 out of 1 processors"));
  EXPECT_FALSE(is_singleton("rank 10 of 1"));
  EXPECT_FALSE(is_singleton("rank 0 of 16"));
}

TEST(DoctorRecipe, SpellsACommandThatAShellRunsUnchanged) {
  const CommandBuilder commands{.executable = "/my prefix/ramify",
                                .program = {"./a", ":", "$(b)"},
                                .addresses = {{"big", "10.0.0.9"}}};
  EXPECT_EQ(commands.line({Layer::mpi, {{"n1", 2}, {"n2", 2}, {"big", 4}}}),
            "'/my prefix/ramify' run -H 'n[1-2]:2' -H 10.0.0.9:4 -n 8 --literal ./a : '$(b)'");
}

}  // namespace
}  // namespace ramify::cmd::doctor
