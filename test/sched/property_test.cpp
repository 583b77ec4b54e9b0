#include <rapidcheck.h>

#include <array>
#include <bit>

#include "sched/checker.h"
#include "test/sched/clusters.h"

namespace ramify::sched {
namespace {

using Mask = std::uint32_t;  // A bit for each node, by its place in the file.

constexpr int clusters_per_case = 4;

// RapidCheck draws only a seed for each case: drawing every number takes longer than the
// scheduler.
std::mt19937 generator;
void seed_generator() {
  generator.seed(
      *rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<unsigned>())));
}

// A number from `least` to `most`.
std::uint32_t pick(std::uint32_t least, std::uint32_t most) {
  return least + static_cast<std::uint32_t>(generator() % (most - least + 1));
}
bool one_in(std::uint32_t cases) { return pick(1, cases) == cases; }

// The keys that decide what a job gets. Half of all clusters have none.
std::string random_policy() {
  if (one_in(2)) return "";
  constexpr std::array units{"CR_Core", "CR_Core_Memory", "CR_CPU_Memory", "CR_Socket_Memory"};
  std::string text = one_in(8) ? "SelectType=select/linear " : "";
  text += fmt::format("SelectTypeParameters={}", units.at(pick(0, 3)));
  for (const char* flag : {",CR_ONE_TASK_PER_CORE", ",CR_LLN", ",CR_Pack_Nodes"})
    text += one_in(4) ? flag : "";
  text += "\nPartitionName=DEFAULT";
  for (const char* key :
       {"OverSubscribe=FORCE:", "OverSubscribe=YES:", "MaxCPUsPerNode=", "MaxCPUsPerSocket=",
        "DefCpuPerGPU=", "DefMemPerGPU=", "MaxMemPerCPU=", "OverTimeLimit="}) {
    if (one_in(5)) text += fmt::format(" {}{}", key, pick(2, 4));
  }
  return text + '\n';
}

// n0 and up, and a node in a partition of its own, which keeps every feature known.
std::string random_config(std::uint32_t nodes) {
  std::string text = random_policy();
  for (std::uint32_t i = 0; i < nodes; ++i) {
    const std::uint32_t sockets = one_in(4) ? 2 : 1;
    const std::uint32_t cores = pick(1, 4 / sockets);
    text +=
        fmt::format("NodeName=n{} Sockets={} CoresPerSocket={} ThreadsPerCore={} RealMemory={} ", i,
                    sockets, cores, pick(1, 2), pick(4, 12));
    if (cores > 1 && one_in(6)) text += "CoreSpecCount=1 MemSpecLimit=1 ";
    text += fmt::format("Gres=gpu:x:{},gpu:y:{} Weight={} Features=", pick(0, 2), pick(0, 1),
                        pick(1, 3));
    for (const char* feature : {"a,", "b,", "c,"}) text += one_in(3) ? "" : feature;
    text += "\n";
  }
  return text + fmt::format(
                    "NodeName=spare Features=a,b,c\nPartitionName=main Nodes=n[0-{}]\n"
                    "PartitionName=aside Nodes=spare",
                    nodes - 1);
}

const Node& nth_node(const Inventory& inventory, std::uint32_t place) {
  return inventory[*inventory.find(fmt::format("n{}", place))];
}

// By MaxCPUsPerNode and MaxCPUsPerSocket.
std::uint32_t cores_allowed(const Partition& partition, const Node& node) {
  const auto cores_of = [&](std::uint32_t cpus) {
    return cpus == 0 ? 99 : (cpus - 1) / node.threads + 1;
  };
  return std::min({node.total.cores, cores_of(partition.max_cpus_per_node),
                   cores_of(partition.max_cpus_per_socket) * node.sockets});
}

// A random request, and its meaning worked out without the parser or the solver.
class RandomRequest {
 public:
  explicit RandomRequest(const Inventory& inventory)
      : inventory_(inventory), nodes_(static_cast<std::uint32_t>(inventory.size() - 1)) {
    if (one_in(2)) wanted_.ranks = pick(1, 12);
    if (wanted_.ranks == 0 || one_in(2)) wanted_.nodes = pick(1, 4);
    if (wanted_.nodes > 0 && one_in(3)) wanted_.max_nodes = wanted_.nodes + pick(1, 3);
    if (one_in(5)) wanted_.ranks_per_node = pick(1, 3);
    if (one_in(5)) wanted_.cpus = pick(2, 3);
    if (one_in(3)) (one_in(2) ? wanted_.memory : wanted_.memory_per_cpu) = pick(1, 4);
    if (one_in(6)) (one_in(2) ? wanted_.gpus : wanted_.gpus_per_rank) = 1;
    if (wanted_.gpus + wanted_.gpus_per_rank > 0 && one_in(2))
      wanted_.gpu_type = one_in(2) ? "x" : "y";
    if (wanted_.memory + wanted_.memory_per_cpu == 0 && one_in(2))
      wanted_.memory_per_gpu = pick(1, 8);
    if (one_in(5)) wanted_.hosts = random_host(required_);
    if (one_in(6)) wanted_.hosts += "," + random_host(required_);
    if (one_in(6)) wanted_.excluded = random_host(excluded_);
    if (one_in(6)) wanted_.prefer = random_term().first;
    wanted_.exclusive = one_in(5);
    wanted_.shares = one_in(2);
    add_constraint();
  }

  const TestRequest& wanted() const { return wanted_; }

  // The most nodes in any choice that satisfies the request, or 0. It tries every choice.
  int largest_answer(const std::vector<Resources>& free) const {
    std::vector<std::uint32_t> room(nodes_);
    for (std::uint32_t i = 0; i < nodes_; ++i) room[i] = room_on(nth_node(inventory_, i), free[i]);
    int largest = 0;
    for (Mask chosen = 1; chosen < 1U << nodes_; ++chosen) {
      if (has_features(chosen) && has_room(chosen, room)) {
        largest = std::max(largest, std::popcount(chosen));
      }
    }
    return largest;
  }

 private:
  std::string random_host(Mask& hosts) const {
    const std::uint32_t place = pick(0, nodes_ - 1);
    hosts |= 1U << place;
    return fmt::format("n{}", place);
  }

  std::pair<std::string, Mask> random_term() const {
    if (one_in(4)) {
      const auto [left, of_left] = random_term();
      const auto [right, of_right] = random_term();
      if (one_in(2)) return {fmt::format("({}|{})", left, right), of_left | of_right};
      return {fmt::format("({}&{})", left, right), of_left & of_right};
    }
    const std::string feature(1, static_cast<char>(pick('a', 'c')));
    Mask nodes = 0;
    for (std::uint32_t i = 0; i < nodes_; ++i) {
      if (std::ranges::count(nth_node(inventory_, i).features, feature) > 0) nodes |= 1U << i;
    }
    return {feature, nodes};
  }

  void add_constraint() {
    std::string& text = wanted_.constraint;
    const auto add_term = [&](const char* joint) {
      const auto [term, nodes] = random_term();
      text += (text.empty() ? "" : joint) + term;
      return nodes;
    };
    if (one_in(3)) {
      every_ = add_term("");
      if (one_in(2)) every_ |= add_term("|");
      if (one_in(3)) every_ &= add_term(",");
    }
    if (one_in(4)) {
      text += text.empty() ? "[" : "&[";
      choice_ = {add_term(""), add_term("|")};
      text += "]";
    }
    if (!one_in(3)) return;
    text += text.empty() ? "[" : "&[";
    for (std::uint32_t left = pick(1, 3); left > 0; --left) {
      const Mask nodes = add_term(counts_.empty() ? "" : "&");
      text += fmt::format("*{}", counts_.emplace_back(nodes, one_in(3) ? 2 : 1).second);
    }
    text += "]";
  }

  bool has_features(Mask chosen) const {
    const auto covers = [&](Mask nodes) { return (chosen & ~nodes) == 0; };
    if (!covers(every_ & ~excluded_) || (required_ & ~chosen) != 0) return false;
    if (!choice_.empty() && std::ranges::none_of(choice_, covers)) return false;
    // Hall's condition: every group of terms has as many nodes as it asks for together.
    Mask matching = 0;
    for (Mask group = 1; group < 1U << counts_.size(); ++group) {
      int asked = 0;
      matching = 0;
      for (std::size_t i = 0; i < counts_.size(); ++i) {
        if ((group >> i & 1U) == 0) continue;
        matching |= counts_[i].first;
        asked += counts_[i].second;
      }
      if (std::popcount(chosen & matching) < asked) return false;
    }
    return counts_.size() < 2 || covers(matching);  // The last group was all of them.
  }

  // The request with the partition's defaults, and with CPUs added for its memory.
  std::pair<TestRequest, std::uint32_t> with_min_cpus(const Partition& partition) const {
    TestRequest full = wanted_;
    std::uint32_t min_cpus = full.cpus == 0 ? partition.cpus_per_gpu * full.gpus : 0;
    if (full.cpus == 0) full.cpus = std::max(partition.cpus_per_gpu * full.gpus_per_rank, 1U);
    if (full.memory + full.memory_per_cpu + full.memory_per_gpu == 0)
      full.memory_per_gpu = partition.memory_per_gpu >> 20U;
    if (const std::uint64_t most = partition.max_memory_per_cpu >> 20U; most > 0) {
      const auto cpus_for = [&](std::uint64_t memory) {
        return static_cast<std::uint32_t>((memory + most - 1) / most);
      };
      const std::uint32_t factor = std::max(cpus_for(full.memory_per_cpu), 1U);
      full.memory_per_cpu = (full.memory_per_cpu + factor - 1) / factor;
      full.cpus = std::max(full.cpus * factor, cpus_for(full.memory_per_gpu) * full.gpus_per_rank);
      min_cpus = std::max(
          {min_cpus * factor, cpus_for(full.memory), cpus_for(full.memory_per_gpu) * full.gpus});
    }
    if (!partition.selection.counts_memory) full.memory_per_cpu = 0;
    return {full, min_cpus};
  }

  std::uint32_t room_on(const Node& node, Resources free) const {
    const Partition& partition = inventory_.partitions().front();
    const Selection& selection = partition.selection;
    const auto [full, min_cpus] = with_min_cpus(partition);
    const bool shares =
        partition.jobs_per_core > 1 && !full.exclusive && (partition.forces_sharing || full.shares);
    if (shares && free.cores < node.total.cores) return 0;
    free.cores = std::min(free.cores, cores_allowed(partition, node));
    const bool takes_node = full.exclusive || selection.unit == Selection::Unit::node;
    if (takes_node && free.cores < node.total.cores) return 0;
    if (!takes_node && partition.max_cpus_per_node > 0 && min_cpus > partition.max_cpus_per_node)
      return 0;
    if (!selection.counts_memory) free.memory = node.total.memory;

    const std::uint32_t unit =
        selection.unit == Selection::Unit::socket ? node.total.cores / node.sockets : 1;
    for (std::uint32_t ranks = 1;; ++ranks) {
      std::uint32_t cores = (std::max(ranks * full.cpus, min_cpus) - 1) / node.threads + 1;
      if (selection.one_rank_per_core) cores = std::max(cores, ranks);
      while (cores % unit != 0 && cores < node.total.cores) ++cores;
      const std::uint32_t gpus = std::max(full.gpus, ranks * full.gpus_per_rank);
      const std::uint64_t memory =
          full.memory + full.memory_per_cpu * cores * node.threads + full.memory_per_gpu * gpus;
      if (cores > free.cores || gpus > node.count_gpus(free, full.gpu_type) ||
          memory << 20U > free.memory ||
          (partition.max_cpus_per_node > 0 && ranks * full.cpus > partition.max_cpus_per_node) ||
          (full.ranks_per_node > 0 && ranks > full.ranks_per_node))
        return ranks - 1;
    }
  }

  bool has_room(Mask chosen, const std::vector<std::uint32_t>& room) const {
    const auto count = static_cast<std::uint32_t>(std::popcount(chosen));
    if (count < wanted_.nodes || (wanted_.ranks > 0 && count > wanted_.ranks)) return false;
    if (wanted_.nodes > 0 && count > std::max(wanted_.nodes, wanted_.max_nodes)) return false;
    const std::uint32_t each = wanted_.ranks > 0 ? 1 : std::max(wanted_.ranks_per_node, 1U);
    std::uint32_t total = 0;
    for (std::uint32_t i = 0; i < nodes_; ++i) {
      if ((chosen >> i & 1U) == 0) continue;
      if (room[i] < each) return false;
      total += room[i];
    }
    return total >= wanted_.ranks;
  }

  const Inventory& inventory_;
  std::uint32_t nodes_;
  TestRequest wanted_;
  Mask required_ = 0;
  Mask excluded_ = 0;
  Mask every_ = ~Mask{0};
  std::vector<Mask> choice_;
  std::vector<std::pair<Mask, int>> counts_;
};

void compare_with_brute_force(const Inventory& inventory) {
  const RandomRequest random(inventory);
  const TestRequest& wanted = random.wanted();
  std::vector<Resources> free(inventory.size());
  for (const NodeId node : inventory.all()) free[inventory[node].position] = inventory[node].total;
  const auto resolved = resolve_request(inventory, wanted.request());
  RC_ASSERT(resolved.has_value() == (random.largest_answer(free) > 0));
  if (!resolved) return;

  for (Resources& left : free) {
    if (!one_in(3)) continue;
    const GpuMask ids = left.gpu_ids & pick(0, 7);
    const std::uint32_t gpus = left.gpu_ids != 0 ? std::popcount(ids) : pick(0, left.gpus);
    left = {pick(0, left.cores - 1), gpus, left.memory / pick(1, 3), ids};
  }
  const auto free_on = [&](NodeId node) { return free[inventory[node].position]; };
  const auto room = [&](NodeId node) {
    return resolved->per_node.capacity(inventory[node], free_on(node));
  };
  const auto placement = solve(inventory, *resolved, {inventory.all(), room});
  const int largest = random.largest_answer(free);
  RC_ASSERT(placement.has_value() == (largest > 0));
  if (!placement) return;
  RC_ASSERT(error_of(check_placement(inventory, wanted.request(), *placement, free_on)) ==
            "no error");
  if (wanted.nodes > 0 && wanted.prefer.empty()) RC_ASSERT(std::ssize(*placement) == largest);
}

TEST(SchedulerProperty, TheSolverAgreesWithBruteForce) {
  EXPECT_TRUE(rc::check([] {
    seed_generator();
    const Inventory inventory = inventory_of(random_config(pick(2, 7)));
    for (int i = 0; i < 30; ++i) compare_with_brute_force(inventory);
  }));
}

void submit_random_jobs(TestCluster& cluster, std::size_t count) {
  const std::size_t goal = cluster.input.queue.size() + count;
  for (std::size_t tries = 0; tries < 5 * count && cluster.input.queue.size() < goal; ++tries) {
    TestRequest wanted = RandomRequest(cluster.inventory).wanted();
    if (!one_in(8)) wanted.time = pick(1, 12) * 10min;
    if (!cluster.input.reservations.empty() && one_in(4)) wanted.reservation = "kept";
    std::ignore = cluster.try_submit(wanted);  // Many can never run.
  }
}

// Running jobs, perhaps a reservation and a drained node, and then a queue.
void fill_at_random(TestCluster& cluster) {
  SchedulerInput& input = cluster.input;
  submit_random_jobs(cluster, 4);
  for (Decision& decision : cluster.decisions()) {
    if (decision.reason == Reason::none) cluster.run(std::move(decision.placement), decision.end);
  }
  input.queue.clear();
  if (one_in(4)) cluster.drain("n2");
  if (one_in(2)) {
    const Time start = TestCluster::now + pick(0, 2) * 30min;
    cluster.reserve("kept", one_in(2) ? "n0" : "n[0-1]", start, one_in(4) ? never : start + 1h);
  }
  if (one_in(2)) input.backfill_depth = pick(0, 2);
  submit_random_jobs(cluster, 7);
}

template <class Property>
bool holds_for_random_clusters(const Property& property) {
  return rc::check([&] {
    seed_generator();
    for (int i = 0; i < clusters_per_case; ++i) {
      TestCluster cluster(random_config(pick(3, 6)));
      fill_at_random(cluster);
      property(cluster);
    }
  });
}

// What is left of a node at a time, by plain subtraction.
Resources left_at(const SchedulerInput& input, std::span<const Decision> decisions, NodeId node,
                  Time time) {
  const Node& hardware = input.inventory[node];
  Resources left = hardware.total;
  std::uint32_t held = 0;
  const auto subtract = [&](const Placement& placement) {
    for (const auto& [where, ranks, taken, partition] : placement) {
      if (where != node) continue;
      RC_ASSERT(taken.cores <= left.cores && taken.gpus <= left.gpus &&
                taken.memory <= left.memory && (taken.gpu_ids & ~left.gpu_ids) == 0U);
      left = {left.cores - (taken.shared ? 0 : taken.cores), left.gpus - taken.gpus,
              left.memory - taken.memory, left.gpu_ids & ~taken.gpu_ids,
              left.shared || taken.shared};
      RC_ASSERT(!left.shared || left.cores == hardware.total.cores);
      RC_ASSERT((held += taken.cores) <= cores_allowed(*partition, hardware) *
                                             (taken.shared ? partition->jobs_per_core : 1));
    }
  };
  for (const RunningJob& job : input.running) {
    if (time < job.end) subtract(*job.placement);
  }
  for (const Decision& decision : decisions) {
    if (decision.start <= time && time < decision.end) subtract(decision.placement);
  }
  return left;
}

bool may_use(const SchedulerInput& input, const Request& request, const Decision& decision,
             NodeId node) {
  const auto allows = [&](const Reservation& reservation) {
    const bool has_node = reservation.nodes.contains(node);
    if (request.reservation() == reservation.name) {
      return has_node && reservation.start <= decision.start && decision.end <= reservation.end;
    }
    return !has_node || decision.end <= reservation.start || reservation.end <= decision.start;
  };
  return !input.unavailable.contains(node) && std::ranges::all_of(input.reservations, allows);
}

// Planned jobs count too. Use rises only when a job starts, so only start times are checked.
TEST(SchedulerProperty, NoCpuIsGivenOutTwice) {
  EXPECT_TRUE(holds_for_random_clusters([](TestCluster& cluster) {
    SchedulerInput& input = cluster.input;
    // The jobs bring plans from a pass in which nothing was running, drained or reserved.
    SchedulerInput idle{cluster.inventory, input.now, cluster.inventory.none()};
    idle.queue = input.queue;
    const std::vector<Decision> stale = schedule(idle, PassMode::with_reasons);
    for (std::size_t i = 0; i < stale.size(); ++i) input.queue[i].previous = &stale[i];

    const std::vector<Decision> decisions = cluster.decisions();
    for (std::size_t i = 0; i < decisions.size(); ++i) {
      const Decision& decision = decisions[i];
      if (!is_foreseeable(decision.start, input.now)) continue;
      const Request& request = input.queue[i].resolved->request;
      std::vector<Decision> others = decisions;
      others[i] = {};
      const auto free_on = [&](NodeId node) -> std::optional<Resources> {
        if (!may_use(input, request, decision, node)) return std::nullopt;
        return left_at(input, others, node, decision.start);
      };
      RC_ASSERT(error_of(check_placement(cluster.inventory, request, decision.placement,
                                         free_on)) == "no error");
      for (const NodeAssignment& own : decision.placement)
        left_at(input, decisions, own.node, decision.start);
    }
  }));
}

// Adds to the running jobs those from `first` up to `last` in the queue that start.
void start_those(SchedulerInput& input, std::span<const Decision> decisions, std::size_t first,
                 std::size_t last) {
  for (const Decision& decision : decisions.subspan(first, last - first)) {
    if (decision.reason != Reason::none) continue;
    input.running.push_back({JobId{9999}, &decision.placement, decision.end});
  }
}

Time start_of_last(SchedulerInput input) {
  std::erase_if(input.running, [&](const RunningJob& job) { return job.end <= input.now; });
  return schedule(input, PassMode::with_reasons).back().start;
}

// Each waiting job is planned as if nothing stood behind it, and then again with the jobs that
// passed it running.
TEST(SchedulerProperty, BackfillDelaysNoHigherJob) {
  EXPECT_TRUE(holds_for_random_clusters([](TestCluster& cluster) {
    cluster.input.backfill_depth = default_backfill_depth;
    const std::vector<Decision> decisions = cluster.decisions();
    SchedulerInput alone = cluster.input;
    alone.queue.clear();
    SchedulerInput passed = alone;
    for (std::size_t i = 0; i < decisions.size(); ++i) {
      alone.queue.push_back(cluster.input.queue[i]);
      if (decisions[i].reason == Reason::none) {
        start_those(passed, decisions, i, i + 1);
        continue;
      }
      passed.queue.emplace_back(alone.queue.back()).previous = &decisions[i];
      SchedulerInput next = passed;
      start_those(next, decisions, i + 1, decisions.size());
      const Time promised = start_of_last(alone);
      RC_ASSERT(!is_foreseeable(promised, alone.now) || start_of_last(next) <= promised);
    }
  }));
}

// Such a job has no promised start, so it is planned at its next chance: when something first ends.
TEST(SchedulerProperty, BackfillDelaysNoJobThatIsTooFarDownForAPlan) {
  EXPECT_TRUE(holds_for_random_clusters([](TestCluster& cluster) {
    cluster.input.backfill_depth = 0;
    const std::vector<Decision> decisions = cluster.decisions();
    for (std::size_t i = 0; i < decisions.size(); ++i) {
      if (decisions[i].reason == Reason::none) continue;
      SchedulerInput alone = cluster.input;
      alone.backfill_depth = 1;
      alone.queue = {cluster.input.queue[i]};
      start_those(alone, decisions, 0, i);
      alone.now = never;
      for (const RunningJob& job : alone.running) alone.now = std::min(alone.now, job.end);
      for (const Reservation& kept : alone.reservations) alone.now = std::min(alone.now, kept.end);
      if (alone.now == never) continue;
      SchedulerInput passed = alone;
      start_those(passed, decisions, i + 1, decisions.size());
      const Time best = start_of_last(alone);
      RC_ASSERT(!is_foreseeable(best, alone.now) || start_of_last(passed) <= best);
    }
  }));
}

TEST(SchedulerProperty, LeavingOutReasonsChangesNoStart) {
  EXPECT_TRUE(holds_for_random_clusters([](const TestCluster& cluster) {
    const std::vector<Decision> full = cluster.decisions();
    const std::vector<Decision> quick = schedule(cluster.input, PassMode::starts_only);
    for (std::size_t i = 0; i < full.size(); ++i) {
      const bool starts = i < quick.size() && quick[i].reason == Reason::none;
      RC_ASSERT(starts == (full[i].reason == Reason::none));
      if (starts) RC_ASSERT(quick[i].placement == full[i].placement);
    }
  }));
}

TEST(SchedulerProperty, EveryReasonNamesItsCause) {
  EXPECT_TRUE(holds_for_random_clusters([](const TestCluster& cluster) {
    const std::vector<Decision> decisions = cluster.decisions();
    for (std::size_t i = 0; i < decisions.size(); ++i) {
      const Explanation found = explain(cluster.input, i);
      const Reason reason = found.decision.reason;
      RC_ASSERT(reason == decisions[i].reason && found.decision.start == decisions[i].start);
      RC_ASSERT(reason != Reason::resources || !found.running.empty());
      RC_ASSERT(reason != Reason::priority || !found.ahead.empty());
      RC_ASSERT(reason != Reason::reservation || !found.reservations.empty());
      RC_ASSERT(reason != Reason::unavailable_nodes || !found.unavailable.empty());
    }
  }));
}

// Withdraws the job at `index`, and submits what was suggested.
Reason reason_after(const SchedulerInput& input, std::size_t index, const Suggestion& suggestion) {
  const auto resolved = resolve_request(input.inventory, suggestion.request, input.reservations);
  RC_ASSERT(error_of(resolved) == "no error");
  SchedulerInput changed = input;
  changed.queue.erase(changed.queue.begin() + static_cast<std::ptrdiff_t>(index));
  std::erase_if(changed.queue,
                [&](const PendingJob& job) { return job.priority < suggestion.priority; });
  changed.queue.push_back({JobId{9999}, &*resolved, suggestion.priority});
  return schedule(changed, PassMode::with_reasons).back().reason;
}

TEST(SchedulerProperty, EachSuggestedChangeStartsTheJob) {
  std::size_t tried = 0;
  EXPECT_TRUE(holds_for_random_clusters([&](TestCluster& cluster) {
    std::vector<PendingJob>& queue = cluster.input.queue;
    if (!queue.empty()) queue.back().priority = -1;
    const std::vector<Decision> decisions = cluster.decisions();
    for (std::size_t i = 0; i < queue.size(); ++i) {
      if (decisions[i].reason == Reason::none || one_in(2)) continue;
      for (const Suggestion& suggestion : suggest(cluster.input, i)) {
        RC_LOG() << suggestion.change << '\n';
        RC_ASSERT(reason_after(cluster.input, i, suggestion) == Reason::none);
        ++tried;
      }
    }
  }));
  EXPECT_GT(tried, 100);
}

}  // namespace
}  // namespace ramify::sched
