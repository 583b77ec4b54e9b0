#include <rapidcheck.h>

#include "base/layout.h"
#include "base/size.h"
#include "sched/checker.h"
#include "test/sched/clusters.h"

namespace ramify::sched {
namespace {

const std::string two_socket_node =
    "NodeName=n1 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=64000 Gres=gpu:4\n";

Result<Resources> idle_cost(const TestRequest& wanted, const std::string& partition = "") {
  const Inventory inventory = inventory_of(two_socket_node + partition);
  return resolve_request(inventory, wanted.request()).map([&](const ResolvedRequest& resolved) {
    return solve_idle(inventory, resolved, inventory.all())->front().resources;
  });
}

TEST(MemoryPerGpu, IsChargedForEachGpuWhateverTheThreadsOfACore) {
  const auto mebibytes = [](const TestRequest& wanted) {
    return idle_cost(wanted).value().memory / mebibyte;
  };
  EXPECT_EQ(mebibytes({.ranks = 1, .memory_per_gpu = 8192, .gpus_per_rank = 1}), 8192U);
  EXPECT_EQ(mebibytes({.ranks = 3, .cpus = 3, .memory_per_gpu = 100, .gpus_per_rank = 1}), 300U);
  EXPECT_EQ(mebibytes({.ranks = 8, .memory_per_gpu = 100, .gpus = 2}), 200U);
  EXPECT_EQ(mebibytes({.memory_per_gpu = 100, .gpus = 1, .exclusive = true}), 400U);
  EXPECT_EQ(mebibytes({.memory_per_gpu = 30'000, .gpus = 1, .exclusive = true}), 64'000U);
}

TEST(MemoryPerGpu, ReplacesThePartitionsDefaultOnlyIfThereAreGpus) {
  const std::string partition = "PartitionName=p Nodes=n1 DefMemPerNode=500 MaxMemPerNode=1000";
  EXPECT_EQ(idle_cost({.memory_per_gpu = 100, .gpus = 1}, partition)->memory, 100 * mebibyte);
  EXPECT_EQ(idle_cost({.memory_per_gpu = 100}, partition)->memory, 500 * mebibyte);
  EXPECT_THAT(error_of(idle_cost({.memory_per_gpu = 600, .gpus = 2}, partition)),
              HasSubstr("0 with 600 MiB of memory for each GPU"));
  EXPECT_THAT(error_of(idle_cost({.memory = 1, .memory_per_gpu = 1, .gpus = 1})),
              HasSubstr("--mem-per-gpu excludes --mem"));
}

TEST(MemoryPerGpu, IsCheckedAndCanBeSuggestedSmaller) {
  TestCluster cluster(two_socket_node);
  const Placement placement{{NodeId{0}, 1, {.cores = 1, .gpus = 2, .memory = 60'000 * mebibyte}}};
  const auto check = [&](std::uint64_t each) {
    return check_placement(cluster.inventory,
                           TestRequest{.memory_per_gpu = each, .gpus = 2}.request(), placement,
                           [&](NodeId node) { return cluster.inventory[node].total; });
  };
  EXPECT_TRUE(check(30'000));
  EXPECT_THAT(error_of(check(30'001)), HasSubstr("does not get the memory"));

  cluster.run(placement, never);
  cluster.submit({.memory_per_gpu = 5000, .gpus = 1});
  EXPECT_EQ(suggest(cluster.input, 0).at(0).change, "with --mem-per-gpu 4000M");
}

TEST(RanksPerSocket, RanksOfTwoSocketsShareNoCore) {
  EXPECT_EQ(idle_cost({.ranks = 2})->cores, 1U);
  EXPECT_EQ(idle_cost({.ranks = 2, .ranks_per_socket = 1})->cores, 2U);
  EXPECT_EQ(idle_cost({.ranks = 6, .ranks_per_socket = 3})->cores, 4U);
  EXPECT_EQ(idle_cost({.ranks = 1, .ranks_per_socket = 1, .cpus = 12})->cores, 6U);
}

TEST(RanksPerSocket, AJobWaitsUntilTheRightSocketsHaveFreeCores) {
  TestCluster cluster(two_socket_node);
  cluster.input.free_cores = [](NodeId) { return SocketCores{2, 4}; };
  cluster.run({{NodeId{0}, 1, {.cores = 2}}}, TestCluster::now + 1h);
  cluster.submit({.ranks = 2, .time = 1h});
  cluster.submit({.ranks = 2, .ranks_per_socket = 1, .time = 1h});
  cluster.submit({.ranks = 2, .ranks_per_socket = 1, .time = 1h});  // Socket 0 is full by now.
  cluster.submit({.ranks = 1, .time = 2h});                         // It could delay that job.
  cluster.submit({.ranks = 1, .time = 1h});
  std::vector<Duration> waits;
  for (const Decision& each : cluster.decisions()) waits.push_back(each.start - TestCluster::now);
  EXPECT_EQ(waits, (std::vector<Duration>{0h, 0h, 1h, 2h, 0h}));
}

TEST(RanksPerSocket, HoldsOnAJobsUnevenShareOfANode) {
  const Node share{.total = {.cores = 4}, .sockets = 2};
  const auto need =
      NodeRequirement::make(TestRequest{.ranks = 3, .ranks_per_socket = 2}.request(), {}, false);
  EXPECT_EQ(need->capacity(share, share.total, {3, 1}), 3U);
  EXPECT_THAT(need->choose_sockets(share, 3, {3, 1}), ElementsAre(2, 1));
}

TEST(Refusal, SaysByItsCodeWhetherTheRequestIsMalformedOrTooLarge) {
  EXPECT_EQ(idle_cost({.gpus = 5}).error().code, ErrorCode::unsatisfiable);
  EXPECT_EQ(idle_cost({.constraint = "("}).error().code, ErrorCode::other);
}

TEST(RanksPerSocket, WhateverFitsGetsFreeCoresThatObeyTheLimit) {
  EXPECT_TRUE(rc::check([] {
    const auto between = [](std::uint32_t min, std::uint32_t max) {
      return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(min, max + 1));
    };
    const std::uint32_t size = between(1, 6);
    Node node{.threads = between(1, 2), .sockets = between(1, 4)};
    node.total.cores = size * node.sockets;
    const TestRequest wanted{.ranks = 1, .ranks_per_socket = between(1, 3), .cpus = between(1, 3)};
    const NodeRequirement need = NodeRequirement::make(wanted.request(), {}, false).value();
    SocketCores free_cores(node.sockets);
    for (std::uint32_t& cores : free_cores) cores = between(0, size);
    const Resources free{.cores = static_cast<std::uint32_t>(total_of(free_cores))};

    for (std::uint32_t ranks = need.capacity(node, free, free_cores); ranks > 0; --ranks) {
      const SocketCores chosen = need.choose_sockets(node, ranks, free_cores);
      RC_ASSERT(total_of(chosen) == need.cost(node, ranks).cores);
      RC_ASSERT(std::ranges::equal(chosen, free_cores, std::less_equal()));
      std::uint32_t room = 0;
      for (const std::uint32_t cores : chosen)
        room += std::min(wanted.ranks_per_socket, cores * node.threads / wanted.cpus);
      if (size * node.threads / wanted.cpus > wanted.ranks_per_socket) RC_ASSERT(room >= ranks);
    }
  }));
}

}  // namespace
}  // namespace ramify::sched
