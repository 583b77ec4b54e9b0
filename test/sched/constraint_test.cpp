#include "sched/constraint.h"

#include "sched/checker.h"
#include "test/sched/clusters.h"

namespace ramify::sched {
namespace {

enum class Expected { ok, invalid, unsatisfiable };

struct Recorded {
  std::string constraint;
  std::uint32_t nodes;
  Expected expected;
  std::string one_answer;  // Often one of several.
};

// From Slurm 22.05, on the partition "all" of clusters/nodes.conf.
const std::vector<Recorded> recorded_constraints{
    {"intel", 4, Expected::ok, "n[1-2,6-7]"},
    {"intel", 5, Expected::unsatisfiable},
    {"avx-512", 2, Expected::ok, "n[1-2]"},
    {"cuda=12.4", 2, Expected::ok, "n[4,8]"},
    {"absent", 1, Expected::invalid},
    {"INTEL", 1, Expected::invalid},
    {"cuda", 1, Expected::invalid},
    {"", 1, Expected::ok, "n7"},
    {"intel&gpu", 2, Expected::unsatisfiable},
    {"amd&ib&gpu", 1, Expected::ok, "n4"},
    {"intel&intel", 4, Expected::ok, "n[1-2,6-7]"},
    {"intel&absent", 1, Expected::invalid},
    {"amd,ib&gpu", 1, Expected::ok, "n4"},
    {"intel,amd", 1, Expected::unsatisfiable},
    {"small|big_mem", 3, Expected::unsatisfiable},
    {"intel|amd", 8, Expected::ok, "n[1-8]"},
    {"rack1|rack2|rack3", 8, Expected::ok, "n[1-8]"},
    {"intel&gpu|small", 2, Expected::ok, "n[1,7]"},
    {"small|amd&gpu", 3, Expected::unsatisfiable},
    {"rack1&amd|rack3&gpu", 1, Expected::ok, "n8"},
    {"small|(amd&gpu)", 3, Expected::ok, "n[4,7-8]"},
    {"(small|amd)&gpu", 2, Expected::ok, "n[4,8]"},
    {"gpu&(rack1|rack3)", 3, Expected::unsatisfiable},
    {"(rack1&amd)|(rack3&gpu)", 2, Expected::ok, "n[3,8]"},
    {"(intel)", 4, Expected::ok, "n[1-2,6-7]"},
    {"(amd,gpu)", 2, Expected::ok, "n[4,8]"},
    {"[rack1|rack2]", 4, Expected::unsatisfiable},
    {"[rack3|rack2]", 3, Expected::ok, "n[4-6]"},
    {"[rack1|rack2|rack3]", 1, Expected::ok, "n1"},
    {"[small|big_mem]", 2, Expected::unsatisfiable},
    {"amd&[rack1|rack2]", 2, Expected::ok, "n[4-5]"},
    {"amd&[rack1|rack2]", 3, Expected::unsatisfiable},
    {"[(rack1&amd)|(rack2&amd)]", 2, Expected::ok, "n[4-5]"},
    {"[rack1]", 3, Expected::ok, "n[1-3]"},
    {"[[rack1|rack2]]", 1, Expected::invalid},
    {"gpu*1", 1, Expected::ok, "n1"},
    {"gpu*3", 3, Expected::ok, "n[1,4,8]"},
    {"gpu*4", 4, Expected::unsatisfiable},
    {"big_mem*1", 3, Expected::ok, "n[6-8]"},
    {"[gpu*2]", 3, Expected::ok, "n[1-2,8]"},
    {"[rack1*1&rack3*2]", 3, Expected::ok, "n[1,7-8]"},
    {"[rack1*1&rack3*1]", 4, Expected::ok, "n[1-3,7]"},
    {"[rack1*2&rack2*2]", 3, Expected::unsatisfiable},
    {"[rack1*4&rack2*1]", 5, Expected::unsatisfiable},
    {"[rack1*1&rack2*1&rack3*1]", 3, Expected::ok, "n[1,4,7]"},
    {"[(rack1|rack2)*1&(rack3)*2]", 3, Expected::ok, "n[1,7-8]"},
    {"[gpu*3&rack1*3]", 5, Expected::unsatisfiable},
    {"[gpu*3&rack1*3]", 6, Expected::unsatisfiable},
    // Corrected: Slurm 22.05 chose n4, which is not intel.
    {"intel&[rack1*2&rack2*1]", 3, Expected::ok, "n[1-2,6]"},
    {"[rack1*2|rack2*2]", 2, Expected::invalid},
    {"[rack1&rack2]", 2, Expected::invalid},
    {"[rack1*2&rack2]", 3, Expected::invalid},
    {"[rack1*1&rack2*1|rack3*1]", 2, Expected::invalid},
    {"gpu*0", 1, Expected::invalid},
    {"gpu*", 1, Expected::invalid},
    {"gpu*x", 1, Expected::invalid},
    // Corrected: Slurm 22.05 ignores the malformed tail and runs the job.
    {"gpu*2x", 2, Expected::invalid},
    {"(gpu*2)", 2, Expected::invalid},
    // Corrected: Slurm 22.05 ignores the malformed tail and runs the job.
    {"intel&", 1, Expected::invalid},
    // Corrected: Slurm 22.05 ignores the malformed tail and runs the job.
    {"intel|", 1, Expected::invalid},
    {"&intel", 1, Expected::invalid},
    {"intel&&ib", 1, Expected::invalid},
    {"!gpu", 1, Expected::invalid},
    {"(intel", 1, Expected::invalid},
    {"[rack1|rack2", 1, Expected::invalid},
    {"rack1|rack2]", 1, Expected::invalid},
    {"[]", 1, Expected::invalid},
    // Corrected: Slurm 22.05 ignores the malformed tail and runs the job.
    {"(intel)ib", 1, Expected::invalid},
    {"rack[1-2]", 1, Expected::invalid},
};

const Inventory& eight_nodes() {
  static const Inventory inventory = saved_config("nodes.conf").value().inventory;
  return inventory;
}

Status check_idle(const Inventory& inventory, const TestRequest& wanted,
                  const Placement& placement) {
  return check_placement(inventory, wanted.request(), placement,
                         [&](NodeId node) { return inventory[node].total; });
}

// A placement on the idle cluster that the checker has passed.
Result<Placement> place(const TestRequest& wanted, const Inventory& inventory = eight_nodes()) {
  return resolve_request(inventory, wanted.request())
      .and_then([&](const ResolvedRequest& resolved) {
        const Placement placement = solve_idle(inventory, resolved, inventory.all()).value();
        return check_idle(inventory, wanted, placement).map([&] { return Placement(placement); });
      });
}

// "n1:3 n2:2", or the refusal.
std::string ranks_by_host(const TestRequest& wanted, const Inventory& inventory = eight_nodes()) {
  const Result<Placement> placement = place(wanted, inventory);
  if (!placement) return placement.error().message;
  std::string text;
  for (const NodeAssignment& assignment : *placement) {
    text += fmt::format("{}{}:{}", text.empty() ? "" : " ", inventory[assignment.node].name,
                        assignment.ranks);
  }
  return text;
}

std::string on_all(const std::string& constraint, std::uint32_t nodes) {
  return ranks_by_host({.partition = "all", .nodes = nodes, .constraint = constraint});
}

std::string repeated(const std::string& text, std::size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

TEST(Constraint, GivesTheSameAnswersAsSlurm) {
  for (const auto& [constraint, nodes, expected, one_answer] : recorded_constraints) {
    SCOPED_TRACE(fmt::format("-N {} -C '{}'", nodes, constraint));
    TestRequest wanted{.partition = "all", .nodes = nodes, .constraint = constraint};
    const Result<Placement> placement = place(wanted);
    ASSERT_EQ(placement.has_value(), expected == Expected::ok) << error_of(placement);
    if (placement) {
      wanted.hosts = one_answer;
      EXPECT_EQ(hosts_in(eight_nodes(), place(wanted).value()), one_answer);
    } else {
      const char* opening =
          expected == Expected::invalid ? "^--constraint: " : "^(this can never run|-N allows)";
      EXPECT_THAT(placement.error().message, testing::ContainsRegex(opening));
    }
  }
}

TEST(Constraint, NeverRunsWithoutAFeatureThatItAskedFor) {
  const Inventory leaves = saved_config("leaves.conf").value().inventory;
  EXPECT_EQ(ranks_by_host({.nodes = 16, .constraint = "[leaf113&reconfig]"}, leaves),
            "--constraint: brackets hold a choice, [a|b], or counts, [a*2&b*4]\n"
            "  [leaf113&reconfig]\n"
            "          ^\n"
            "Did you mean 'leaf113&reconfig'?");
  EXPECT_EQ(ranks_by_host({.nodes = 16, .constraint = "leaf113&reconfig"}, leaves),
            "this can never run: it needs 16 nodes, and its requirements leave 0 nodes\n"
            "     39 in partition idealq\n"
            "     21 with leaf113 (18 removed)\n"
            "      0 with reconfig (21 removed)");
  EXPECT_EQ(hosts_in(leaves, *place({.nodes = 16, .constraint = "[leaf113|reconfig]"}, leaves)),
            "eia[073-088]");
}

TEST(Constraint, PointsAtTheFaultAndSuggests) {
  const std::vector<std::tuple<std::string, std::size_t, std::string, std::string>> faults{
      {"a&", 1, "a feature must follow '&'", "a"},
      {"a&&b", 1, "a feature must follow '&'", "a&b"},
      {"|a", 0, "a feature must come before this", "a"},
      {"a b", 2, "'&' or '|' must come before this", "a&b"},
      {"größe b", 6, "'&' or '|' must come before this", "größe&b"},
      {"(a|b", 0, "this '(' is never closed", "(a|b)"},
      {"[a|b)", 0, "this '[' is never closed", "[a|b]"},
      {"a|b]", 3, "this ']' closes nothing", "a|b"},
      {"rack[1-2]", 4, "features have no ranges", "(rack1|rack2)"},
      {"[a*2|b*2]", 4, "counts in brackets are joined by '&'", "[a*2&b*2]"},
      {"[a*2&b]", 6, "in brackets with counts, every term needs one", "[a*2&b*1]"},
      {"[a&b|c]", 2, "inside [a|b], '&' needs parentheses, as in [(a&b)|c]", ""},
      {"a*2|b", 3, "'|' cannot join counts or brackets. Write (a|b)*2 or [a|b]", ""},
      {"(a*2)", 2, "a count cannot stand inside parentheses. Write a*2 or (a&b)*2", ""},
      {"[a|b]*2", 5, "brackets take no count. Write (a|b)*2", ""},
      {"([a|b])", 1, "brackets cannot stand inside brackets or parentheses", ""},
      {"a*99999999999", 2, "a number of nodes, from 1 to 1048576, must follow '*'", ""},
      {"a&!b", 2, "features cannot be negated. Leave nodes out with --exclude", ""},
      {"()", 1, "a feature is missing here", ""},
  };
  for (const auto& [text, column, what, meant] : faults) {
    EXPECT_EQ(error_of(parse_constraint(text)),
              fmt::format("{}\n  {}\n  {}^{}", what, text, std::string(column, ' '),
                          meant.empty() ? "" : "\nDid you mean '" + meant + "'?"));
  }
}

TEST(Constraint, NamesTheNearestFeature) {
  EXPECT_EQ(on_all("ib&intle", 1),
            "--constraint: no node has the feature 'intle'. The nearest is 'intel'");
  EXPECT_THAT(on_all("INTEL", 1), HasSubstr("The nearest is 'intel'"));
  EXPECT_THAT(on_all("[cuda*1&ib*1]", 2), HasSubstr("The nearest is 'cuda=12.4'"));
  EXPECT_THAT(ranks_by_host({.prefer = "gpus"}), HasSubstr("--prefer: no node has the feature"));
}

TEST(Constraint, CountsWhatEachTermLeaves) {
  EXPECT_EQ(on_all("amd&[rack1|rack2]", 3),
            "this can never run: it needs 3 nodes, all from one alternative: "
            "rack1 leaves 1, rack2 leaves 2\n"
            "      8 in partition all\n"
            "      4 with amd (4 removed)\n"
            "      3 with [rack1|rack2] (1 removed)");
  EXPECT_THAT(on_all("[gpu*3&cuda=12.4*1&rack2*1]", 5),
              HasSubstr("no choice of nodes meets every term, each node counting once: "
                        "gpu leaves 3, cuda=12.4 leaves 2, rack2 leaves 3\n"));
  EXPECT_EQ(on_all("[rack1*2&rack2*2]", 3),
            "-N allows 3 nodes, but the constraint's counts ask for 4");
}

TEST(Constraint, IsTakenUpToItsLimitsAndRefusedPastThem) {
  const auto nested = [](std::size_t depth) {
    return repeated("(", depth) + "a" + repeated(")", depth);
  };
  const auto refusal = [](const std::string& text) { return error_of(parse_constraint(text)); };
  EXPECT_TRUE(parse_constraint(repeated("a", max_constraint_length)));
  EXPECT_EQ(refusal(nested(500'000)),
            "a constraint has at most 8192 characters, and this has 1000001");
  EXPECT_TRUE(parse_constraint(nested(max_constraint_depth)));
  EXPECT_THAT(refusal(nested(max_constraint_depth + 1)), HasSubstr("nest at most 32 deep"));
  EXPECT_LT(refusal(nested(4000)).size(), 250);
  EXPECT_TRUE(parse_constraint(repeated("a*1&", max_counts) + "a"));
  EXPECT_THAT(refusal(repeated("a*1&", max_counts) + "a*1"), HasSubstr("at most 64 counts"));
  EXPECT_EQ(on_all(repeated("[amd|gpu]&", 10) + "ib", 2), "n3:1 n4:1");
  EXPECT_THAT(refusal(repeated("[a|b]&", 11) + "a"), HasSubstr("at most 1024 alternatives"));
}

TEST(Constraint, MovesANodeToTheTermThatNeedsIt) {
  // n1 matches both terms, but only it and n2 have AVX-512.
  EXPECT_EQ(on_all("[rack1*1&avx-512*2]", 3), "n1:1 n2:1 n3:1");
}

TEST(Constraint, IsPreferredOnlyWherePossible) {
  EXPECT_EQ(ranks_by_host({.nodes = 2, .prefer = "rack2"}), "n4:1 n5:1");
  EXPECT_EQ(ranks_by_host({.constraint = "intel", .prefer = "rack2"}), "n6:1");
  EXPECT_EQ(ranks_by_host({.nodes = 2, .constraint = "intel", .prefer = "rack2"}), "n1:1 n2:1");
}

TEST(Solver, LaysRanksOutAsSlurmDoes) {
  EXPECT_EQ(ranks_by_host({}), "n1:1");
  EXPECT_EQ(ranks_by_host({.ranks = 20}), "n1:16 n2:4");
  EXPECT_EQ(ranks_by_host({.nodes = 3, .ranks = 7}), "n1:3 n2:2 n3:2");
  EXPECT_EQ(ranks_by_host({.nodes = 2, .ranks_per_node = 3}), "n1:3 n2:3");
  EXPECT_EQ(ranks_by_host({.ranks = 7, .ranks_per_node = 3}), "n1:3 n2:2 n3:2");
  EXPECT_EQ(ranks_by_host({.nodes = 2, .ranks = 4, .ranks_per_node = 4}), "n1:2 n2:2");
  EXPECT_EQ(ranks_by_host({.nodes = 2, .max_nodes = 4}), "n1:1 n2:1 n3:1 n4:1");
  EXPECT_EQ(ranks_by_host({.nodes = 2, .max_nodes = 4, .ranks = 3}), "n1:1 n2:1 n3:1");
  EXPECT_EQ(ranks_by_host({.hosts = "n5,n2,n3"}), "n2:1 n3:1 n5:1");
  EXPECT_EQ(ranks_by_host({.nodes = 2, .hosts = "n5"}), "n1:1 n5:1");
  EXPECT_EQ(ranks_by_host({.nodes = 2, .excluded = "n[1-3],n5"}), "n4:1 n6:1");
  EXPECT_EQ(ranks_by_host({.ranks = 4, .cpus = 2, .memory_per_cpu = 4000}), "n1:2 n2:2");
  EXPECT_EQ(
      ranks_by_host({.partition = "all", .ranks = 17, .hosts = "n1,n7,n8", .exclusive = true}),
      "n1:7 n7:4 n8:6");
}

TEST(Solver, GivesWholeCoresAndChargesTheirMemory) {
  EXPECT_EQ(place({.ranks = 3})->front().resources, (Resources{.cores = 2, .memory = 400 << 20}));
  EXPECT_EQ(place({.exclusive = true})->front().resources.cores, 8);
}

TEST(Solver, KeepsToAPartitionsMemoryLimit) {
  const Inventory inventory =
      inventory_of("MaxMemPerNode=300\nNodeName=n[1-2] CPUs=8 RealMemory=8G");
  EXPECT_EQ(ranks_by_host({.ranks = 4, .memory_per_cpu = 100}, inventory), "n1:3 n2:1");
  EXPECT_EQ(place({.memory_per_cpu = 100, .exclusive = true}, inventory)->front().resources.memory,
            300 << 20);
  EXPECT_EQ(ranks_by_host({.memory = 301}, inventory),
            "--mem 301 MiB is over the limit of partition all, which is 300 MiB");
}

TEST(Solver, GoesNoHigherInWeightThanItMust) {
  const Inventory inventory = inventory_of(
      "NodeName=huge CPUs=64 Weight=9 Gres=gpu:a100:4\n"
      "NodeName=big CPUs=16 Weight=5 Gres=gpu:t4:2\n"
      "NodeName=s[1-2] CPUs=4");
  EXPECT_EQ(ranks_by_host({.ranks = 8}, inventory), "s1:4 s2:4");
  EXPECT_EQ(ranks_by_host({.nodes = 2, .ranks = 12}, inventory), "big:8 s1:4");
  EXPECT_EQ(ranks_by_host({.nodes = 1, .ranks = 17}, inventory), "huge:17");
  EXPECT_EQ(ranks_by_host({.gpus = 1}, inventory), "big:1");
  EXPECT_EQ(ranks_by_host({.gpus = 1, .gpu_type = "a100"}, inventory), "huge:1");
  EXPECT_EQ(ranks_by_host({.ranks = 6, .gpus_per_rank = 1}, inventory), "huge:4 big:2");
}

TEST(Solver, OvercommitsRanksOnlyIfTheyCannotFit) {
  EXPECT_EQ(ranks_by_host({.ranks = 20, .oversubscribe = true}), "n1:16 n2:4");
  EXPECT_EQ(ranks_by_host({.nodes = 2, .ranks = 40, .oversubscribe = true}), "n1:20 n2:20");
}

TEST(Solver, SaysWhyARequestCanNeverRun) {
  const std::vector<std::pair<TestRequest, std::string>> refusals{
      {{.nodes = 7}, "it needs 7 nodes, and its requirements leave 6 nodes"},
      {{.nodes = 2, .ranks = 33}, "at most 32 fit, on 2 nodes. Ask for less, or use"},
      {{.nodes = 4, .ranks = 2}, "2 ranks cannot be spread over 4 nodes"},
      {{.ranks_per_node = 70'000, .oversubscribe = true}, "a node takes at most 65535 ranks"},
      {{.cpus = 17}, "0 with 17 CPUs (6 removed)"},
      {{.memory = 20'000}, "0 with 19.5 GiB of memory (6 removed)"},
      {{.memory = 1, .memory_per_cpu = 1}, "--mem and --mem-per-cpu exclude each other"},
      {{.gpus = 1}, "0 with 1 GPU (6 removed)"},
      {{.hosts = "n7"}, "--nodelist names n7, which the rest rules out"},
      {{.nodes = 1, .hosts = "n[1-2]"}, "-N allows 1 node, but --nodelist asks for 2"},
      {{.excluded = "m1"}, "--exclude: there is no node 'm1'. The nearest is 'n1'"},
      {{.partition = "mian"}, "there is no partition 'mian'. The nearest is 'main'"},
      {{.reservation = "class"}, "there is no reservation 'class'"},
      {{.partition = "all", .time = 2h},
       "--time 02:00:00 is over the limit of partition all, which is 01:00:00"},
      {{.time = Duration::max()}, "--time is over 10 years"},
  };
  for (const auto& [wanted, message] : refusals)
    EXPECT_THAT(ranks_by_host(wanted), HasSubstr(message));
}

TEST(Checker, RefusesAPlacementThatBreaksAnyTerm) {
  const Placement placement = place({.ranks = 4, .hosts = "n[2-3]"}).value();
  const std::vector<std::pair<TestRequest, std::string>> breaches{
      {{.ranks = 4, .constraint = "intel"}, "not every node has intel"},
      {{.ranks = 4, .constraint = "[intel|amd]"}, "the nodes share no alternative"},
      {{.ranks = 4, .constraint = "[amd*1&rack1*2]"}, "too few nodes have rack1"},
      {{.ranks = 4, .constraint = "[amd*1&gpu*1]"}, "n2 matches no counted term"},
      {{.ranks = 5}, "it has 4 ranks"},
      {{.nodes = 3, .ranks = 4}, "it has 2 nodes"},
      {{.ranks = 4, .ranks_per_node = 1}, "does not get the ranks"},
      {{.ranks = 4, .cpus = 2}, "does not get the CPUs"},
      {{.ranks = 4, .memory = 1000}, "does not get the memory"},
      {{.ranks = 4, .memory_per_cpu = 101}, "does not get the memory"},
      {{.ranks = 4, .gpus = 1}, "does not get the GPUs"},
      {{.ranks = 4, .exclusive = true}, "does not get the cores"},
      {{.ranks = 4, .hosts = "n1"}, "n1 is missing"},
      {{.ranks = 4, .excluded = "n3"}, "n3 is excluded"},
  };
  for (const auto& [wanted, message] : breaches) {
    EXPECT_THAT(error_of(check_idle(eight_nodes(), wanted, placement)), HasSubstr(message));
  }
  const auto with_free = [&](std::optional<Resources> free) {
    return error_of(check_placement(eight_nodes(), TestRequest{.ranks = 4}.request(), placement,
                                    [&](NodeId) { return free; }));
  };
  EXPECT_THAT(with_free(Resources()), HasSubstr("n2 has less free than it is given"));
  EXPECT_THAT(with_free(std::nullopt), HasSubstr("it may not use n2"));
}

}  // namespace
}  // namespace ramify::sched
