#include <rapidcheck.h>

#include "cgroup/affinity/binding_map.h"
#include "launcher/cmd/binding_options.h"
#include "launcher/cmd/job_options.h"
#include "test/cgroup/machines.h"

namespace ramify::cgroup::affinity {
namespace {

using testing::Contains;
using testing::EndsWith;
using testing::Not;

CpuSet cpus(std::string_view list) { return cmd::parse_cpu_list(list).value(); }

Result<Binding> binding_of(std::string_view options) {
  Binding binding;
  cmd::Parser parser("test", "", "");
  spec::Resources resources;
  cmd::declare_resource_options(parser, resources);
  cmd::declare_binding_options(parser, binding);
  const auto parts = words(options);
  return parser.parse(std::vector<std::string>(parts.begin(), parts.end()), "")
      .and_then([&](Words) { return cmd::complete_binding(binding, resources.request); })
      .map([&] {
        binding.set_gpus_per_rank(resources.request.gpus_per_rank());  // As the agent does.
        return binding;
      });
}

Result<BindingMap> bindings_of(FakeHost host, HostSlice slice, std::string_view options) {
  return compute_bindings(binding_of(options).value(), host.input(slice));
}

// Something of each rank's binding, or why there is no such thing.
template <class Show>
std::string show_ranks(const Result<BindingMap>& map, Show show) {
  if (!map) return map.error().message;
  if (map->why_unpinned) return "unpinned: " + map->why_unpinned->message;
  std::string text;
  for (const RankBinding& rank : map->ranks) text += show(rank) + " ";
  return std::string(trim(text));
}

std::string pins(const FakeHost& host, HostSlice slice, std::string_view options) {
  return show_ranks(bindings_of(host, slice, options),
                    [](auto& rank) { return rank.cpus.to_string(); });
}

std::string pins(const FakeHost& host, std::uint32_t ranks, std::string_view options) {
  return pins(host, HostSlice::whole(ranks), options);
}

std::string drawing_of(FakeHost host, std::uint32_t ranks, std::string_view options) {
  const BindingInput input = host.input(HostSlice::whole(ranks));
  return draw_bindings(input, compute_bindings(binding_of(options).value(), input).value());
}

TEST(Binding, FollowsTheManualOnTwoSockets) {
  const std::vector<std::tuple<std::uint32_t, std::string, std::string>> cases{
      {2, "", ""},
      {2, "--bind none -c 2", ""},
      {3, "--bind thread", "0 8 1"},
      {10, "--bind thread --bind-order spread", "0 4 1 5 2 6 3 7 8 12"},
      {2, "--bind thread -c 3", "0-1,8 2,9-10"},
      {3, "--bind core", "0,8 1,9 2,10"},
      {3, "--bind core --bind-order spread", "0,8 4,12 1,9"},
      {2, "-c 2", "0,8 1,9"},
      {2, "-c 3", "0-1,8-9 2-3,10-11"},
      {2, "-c 6", "0-2,8-10 4-6,12-14"},
      {1, "-c 10", "0-4,8-12"},
      {3, "--bind l3", "0-1,8-9 4-5,12-13 2-3,10-11"},
      {3, "--bind l3 --bind-order packed", "0-1,8-9 0-1,8-9 2-3,10-11"},
      {2, "--bind l3 -c 8", "0-3,8-11 4-7,12-15"},
      {2, "--bind numa", "0-3,8-11 4-7,12-15"},
      {3, "--bind socket", "0-3,8-11 4-7,12-15 0-3,8-11"},
      {2, "--bind-cpus 3,5-6:3:0", "3,5-6 3"}};
  for (const auto& [ranks, options, expected] : cases) {
    EXPECT_EQ(pins({two_sockets()}, ranks, options), expected) << options;
  }
}

TEST(Binding, CopesWithUnevenCores) {
  const FakeHost host{uneven_cores()};
  EXPECT_EQ(pins(host, 6, "--bind core"), "0-1 2-3 4 5 6 7");
  EXPECT_EQ(pins(host, 4, "-c 2"), "0-1 2-3 4-5 6-7");
  EXPECT_EQ(pins(host, 6, "--bind core --bind-order spread"), "0-1 6 2-3 7 4 5");
  EXPECT_EQ(pins(host, 6, "--bind socket"), "0-5 6-7 0-5 6-7 0-5 0-5");
  EXPECT_EQ(pins(host, 2, "--bind l3"), "0-5 6-7");
}

TEST(Binding, StraddlesSocketsOnlyWhenItMust) {
  EXPECT_EQ(pins({synthetic("pack:2 core:6 pu:1")}, 3, "-c 4"), "0-3 6-9 4-5,10-11");
}

TEST(Binding, StaysInsideTheAllowedCpus) {
  const FakeHost host{two_sockets(), cpus("2-5,10")};
  EXPECT_EQ(pins(host, 4, "--bind core"), "2,10 3 4 5");
  EXPECT_EQ(pins(host, 2, "--bind socket"), "2-3,10 4-5");
  EXPECT_EQ(pins(host, 2, "--bind-cpus 2:5-7"),
            "rank 1 is to run on CPU 6, but the allowed CPUs are 2-5,10. Choose among those");
  EXPECT_EQ(
      pins(host, 3, "--bind-cpus 2:3"),
      "it has 3 ranks, but the CPUs are listed for only 2. Give one list for each rank there");
}

TEST(Binding, LeavesOversubscribedRanksUnpinned) {
  const FakeHost host{two_sockets()};
  EXPECT_EQ(pins(host, 9, "--bind core"),
            "unpinned: the allowed CPUs, 0-15, have room for 8 such ranks. Ask for fewer ranks or "
            "CPUs");
  EXPECT_THAT(pins(host, 16, "--bind socket"), EndsWith("0-3,8-11 4-7,12-15"));
  EXPECT_THAT(pins(host, 17, "--bind socket"), HasSubstr("room for 16 such ranks"));
}

TEST(Binding, KeepsOffTheCoresOfOtherJobs) {
  const FakeHost host{.machine = two_sockets(), .taken = cpus("0,9")};
  EXPECT_EQ(pins(host, 2, "--bind thread"), "2 10");
  EXPECT_EQ(pins(host, 2, "--bind socket"), "2-3,10-11 4-7,12-15");
  EXPECT_THAT(pins(host, 7, "--bind core"), HasSubstr("unpinned: other ranks hold too many"));
  EXPECT_EQ(pins(host, 1, "--bind-cpus 0"), "0");
}

TEST(Binding, DividesTheMachineBetweenVirtualHosts) {
  const FakeHost host{two_sockets()};
  EXPECT_EQ(pins(host, {0, 1, 4}, "--bind socket"), "0-1,8-9");
  EXPECT_EQ(pins(host, {1, 3, 4}, "--bind socket"), "2-3,10-11 4-7,12-15 2-3,10-11");
  EXPECT_THAT(pins(host, {0, 1, 9}, "--bind core"), HasSubstr("room for 8 such ranks"));
}

TEST(Binding, ChoosesMemoryNodes) {
  const auto nodes = [](std::string_view options) {
    return show_ranks(bindings_of({eight_gpus(), cpus("0-5")}, HostSlice::whole(2), options),
                      [](const RankBinding& rank) { return rank.memory_nodes.to_string(); });
  };
  EXPECT_EQ(nodes("--bind numa"), "");
  EXPECT_EQ(nodes("--bind numa --mem-bind local"), "0 2");
  EXPECT_EQ(nodes("--bind socket --mem-bind preferred"), "0-1 2");
  EXPECT_EQ(nodes("--bind core --mem-bind interleave"), "0-2 0-2");
  EXPECT_EQ(nodes("--mem-bind local"), "0-2 0-2");
}

TEST(Binding, NeverStraysOrOverlaps) {
  const std::vector machines{two_sockets(), uneven_cores(), eight_gpus(),
                             synthetic("pack:3 l3:2 [numa] core:3 pu:4")};
  EXPECT_TRUE(rc::check([&] {
    const auto between = [](int least, int most) {
      return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
    };
    FakeHost host{*rc::gen::elementOf(machines)};
    for (const Cpu cpu : host.allowed.members()) {
      const int choice = between(0, 9);
      if (choice == 0) host.taken.insert(cpu);
      if (choice == 1) host.allowed.erase({number(cpu), number(cpu) + 1});
    }
    Binding binding;
    binding.set_unit(static_cast<Binding::Unit>(between(Binding::THREAD, Binding::SOCKET)));
    binding.set_order(static_cast<Binding::Order>(between(Binding::BY_UNIT, Binding::SPREAD)));
    binding.set_cpus_per_rank(between(1, 5));
    const BindingMap map =
        compute_bindings(binding, host.input(HostSlice::whole(between(1, 6)))).value();
    RC_PRE(!map.why_unpinned);

    const Machine allowed = host.machine.within(host.allowed);
    CpuSet used;
    for (const RankBinding& rank : map.ranks) {
      RC_ASSERT(rank.cpus.size() >= binding.cpus_per_rank());
      RC_ASSERT((rank.cpus - host.allowed).empty());
      RC_ASSERT(!allowed.whole_cores(rank.cpus).intersects(host.taken));
      RC_ASSERT(binding.unit() == Binding::THREAD || allowed.whole_cores(rank.cpus) == rank.cpus);
      RC_ASSERT(binding.unit() > Binding::CORE || !used.intersects(rank.cpus));
      used |= rank.cpus;
    }
    RC_ASSERT(used == map.pinned);
  }));
}

TEST(BindingOptions, RefuseNonsense) {
  for (const std::string list : {"a", "3-1", "1-", "-1", "0,,1", "0::1", "8192", "0-4294967295"}) {
    EXPECT_THAT(error_of(binding_of("--bind-cpus=" + list)), HasSubstr("is not a list of CPUs"));
  }
  EXPECT_THAT(error_of(binding_of("--bind cores")), HasSubstr("is not one of: core, l3, none"));
  EXPECT_THAT(error_of(binding_of("-c 0")), HasSubstr("is not a number from 1 to 8192"));
  EXPECT_THAT(error_of(binding_of("-c 2 --bind-cpus 0")), HasSubstr("names the CPUs itself"));
  EXPECT_THAT(error_of(binding_of("--bind-order spread")), HasSubstr("Add --bind or -c"));
}

std::string gpus(const FakeHost& host, HostSlice slice, const std::string& options) {
  return show_ranks(bindings_of(host, slice, "--gpus-per-rank " + options),
                    [](const RankBinding& rank) { return rank.gpus.names; });
}

std::string gpus(const FakeHost& host, std::uint32_t ranks, const std::string& options) {
  return gpus(host, HostSlice::whole(ranks), options);
}

// Those of the second of two unpinned ranks, which have two GPUs each.
std::vector<std::string> gpu_variables(const FakeHost& host) {
  return bindings_of(host, HostSlice::whole(2), "--gpus-per-rank 2")
      .value()
      .ranks[1]
      .gpus.variables;
}

FakeHost with_gpus_of(Vendor vendor) {
  FakeHost host{eight_gpus()};
  for (Gpu& gpu : host.machine.gpus) gpu.vendor = vendor;
  return host;
}

TEST(Gpus, GoToTheNearestRanks) {
  const FakeHost host{eight_gpus()};
  EXPECT_EQ(gpus(host, 8, "1 --bind core"), "2 3 0 1 6 7 4 5");
  EXPECT_EQ(gpus(host, 4, "2 --bind numa"), "2,3 6,7 0,1 4,5");
  EXPECT_EQ(gpus(host, 1, "3 --bind-cpus 4"), "6,7,4");
  EXPECT_EQ(gpus(host, 3, "2"), "0,1 2,3 4,5");
  EXPECT_EQ(gpus(host, {1, 1, 2}, "2"), "4,5");
}

TEST(Gpus, AreNotTakenFromANearerRank) {
  const FakeHost host{.machine = eight_gpus(), .variables = {{"CUDA_VISIBLE_DEVICES", "0,4"}}};
  EXPECT_EQ(gpus(host, 2, "1 --bind-cpus 0:2"), "4 0");
}

TEST(Gpus, ComeFromTheCallersList) {
  const auto given = [](const Machine& machine, std::string_view list, std::uint32_t ranks) {
    return gpus({.machine = machine, .variables = {{"CUDA_VISIBLE_DEVICES", list}}}, ranks,
                "1 --bind core");
  };
  EXPECT_EQ(given(eight_gpus(), "7,1,3", 3), "3 7 1");
  EXPECT_EQ(given(eight_gpus(), "GPU-b2,MIG-a1", 2), "GPU-b2 MIG-a1");
  EXPECT_EQ(given(two_sockets(), "5,2,9", 3), "5 2 9");
  for (const std::string_view list : {"0,2,-1,1", "0,2,8,1", "0,2,2"}) {
    EXPECT_THAT(given(eight_gpus(), list, 3), HasSubstr("leaves 2."));
  }
  EXPECT_EQ(
      given(eight_gpus(), "", 1),
      "it takes 1 GPU to give 1 rank 1 each, but CUDA_VISIBLE_DEVICES='' leaves 0. List more, "
      "or ask for fewer ranks or GPUs");
}

TEST(Gpus, AreNotSharedBetweenProgramsWhoseListsOverlap) {
  const auto given = [](const char* first, const char* second) {
    FakeHost host{eight_gpus()};
    BindingInput input = host.input(HostSlice::whole(2));
    input.gpu_groups.clear();
    for (const std::string_view list : {first, second}) {
      const auto lookup = [list](std::string_view name) {
        return name == "CUDA_VISIBLE_DEVICES" ? std::optional(list) : std::nullopt;
      };
      input.gpu_groups.push_back({lookup, {input.gpu_groups.size()}, HostSlice::whole(1)});
    }
    return show_ranks(compute_bindings(binding_of("--gpus-per-rank 1").value(), input),
                      [](const RankBinding& rank) { return rank.gpus.names; });
  };
  EXPECT_EQ(given("0,1", "0"), "1 0");
  EXPECT_THAT(given("0", "0"), HasSubstr("other programs' ranks leave 0"));
}

TEST(Gpus, MayBeTooFew) {
  EXPECT_EQ(
      gpus({eight_gpus()}, 3, "3"),
      "it takes 9 GPUs to give 3 ranks 3 each, but it has 8. Use more hosts, or ask for fewer "
      "ranks or GPUs");
  EXPECT_THAT(gpus({two_sockets()}, 1, "1"), HasSubstr("but none was found"));
}

TEST(Gpus, AreNumberedByBusUnlessTheCallerNumberedThem) {
  FakeHost host{eight_gpus()};
  EXPECT_THAT(gpu_variables(host),
              ElementsAre("CUDA_DEVICE_ORDER=PCI_BUS_ID", "CUDA_VISIBLE_DEVICES=2,3"));
  host.variables = {{"CUDA_VISIBLE_DEVICES", "4,5,6,7"}, {"ROCR_VISIBLE_DEVICES", "4,5,6,7"}};
  EXPECT_THAT(gpu_variables(host), ElementsAre("CUDA_VISIBLE_DEVICES=6,7"));
}

TEST(Gpus, OfAmdAreListedForRocrAndCountedAboveIt) {
  FakeHost host = with_gpus_of(Vendor::amd);
  host.variables = {{"ROCR_VISIBLE_DEVICES", "3,4,5,6,7"}, {"HIP_VISIBLE_DEVICES", "0,1,2,4"}};
  EXPECT_THAT(gpu_variables(host),
              ElementsAre("HIP_VISIBLE_DEVICES=0,1", "CUDA_VISIBLE_DEVICES=0,1",
                          "GPU_DEVICE_ORDINAL=0,1", "ROCR_VISIBLE_DEVICES=5,7"));
  host.variables = {{"ROCR_VISIBLE_DEVICES", "4,5,6,7"}, {"CUDA_VISIBLE_DEVICES", "4,5,6,7"}};
  EXPECT_THAT(gpu_variables(host), Contains("ROCR_VISIBLE_DEVICES=6,7"));
}

TEST(Gpus, OfIntelMayBeTiles) {
  FakeHost host = with_gpus_of(Vendor::intel);
  EXPECT_THAT(gpu_variables(host),
              ElementsAre("ZE_ENABLE_PCI_ID_DEVICE_ORDER=1", "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE",
                          "ZE_AFFINITY_MASK=2,3"));
  host.variables = {{"ZE_AFFINITY_MASK", "0.0,2.0,2.1"}};
  EXPECT_EQ(gpus(host, 3, "1 --bind core"), "2.0 2.1 0.0");
}

TEST(BindingMap, ShowsCoresAndRanks) {
  EXPECT_EQ(drawing_of({eight_gpus(), cpus("0-6"), cpus("0")}, 2,
                       "--bind core --bind-order spread --mem-bind local --gpus-per-rank 1"),
            "2 sockets, 4 NUMA nodes, 8 cores, 8 CPUs, 8 GPUs\n"
            "  socket 0  x 0 . .\n"
            "  socket 1  1 . . -\n"
            "  (. free, x held by others, - not allowed)\n"
            "  rank 0: CPU 1; memory on 0; GPU 2\n"
            "  rank 1: CPU 4; memory on 2; GPU 6");
}

TEST(BindingMap, StaysReadableOnALargeMachine) {
  const FakeHost host{synthetic("pack:2 [numa] l3:8 core:8 pu:2")};
  for (const std::string_view unit : {"--bind thread", "--bind core", "--bind socket", ""}) {
    const std::string map = drawing_of(host, 128, unit);
    for (const std::string_view line : split(map, '\n')) EXPECT_LE(line.size(), 100U) << map;
  }
  EXPECT_THAT(drawing_of(host, 128, ""), EndsWith("CPUs\n  ranks 0-127: not pinned, within 0-255"));
  EXPECT_THAT(drawing_of(host, 128, "--bind socket"), Not(HasSubstr("rank 2:")));
}

}  // namespace
}  // namespace ramify::cgroup::affinity
