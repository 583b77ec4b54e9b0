// The keys of slurm.conf that decide what a job gets. Unless a comment says otherwise, the amounts
// are those that Slurm 24.11 gives.

#include <map>

#include "base/size.h"
#include "base/text.h"
#include "sched/checker.h"
#include "test/sched/clusters.h"

namespace ramify::sched {
namespace {

// Two nodes of 16 CPUs, and one partition.
std::string site_with(std::string_view globals, std::string_view node, std::string_view partition) {
  return fmt::format(
      "{}\nNodeName=n[1-2] Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=16000 "
      "Gres=gpu:a:2,gpu:b:1 {}\nPartitionName=p Nodes=ALL {}\n",
      globals, node, partition);
}

// Returns "RANKS/CPUS/MEBIBYTES" for each node of a job on the idle cluster, or an error.
std::string granted_by(const std::string& config, const TestRequest& wanted) {
  const Inventory inventory = inventory_of(config);
  const auto resolved = resolve_request(inventory, wanted.request());
  if (!resolved) return resolved.error().message;
  const Placement placement = solve_idle(inventory, *resolved, inventory.all()).value();
  EXPECT_EQ(error_of(check_placement(inventory, wanted.request(), placement,
                                     [&](NodeId node) { return inventory[node].total; })),
            "no error");
  std::vector<std::string> parts;
  for (const auto& [node, ranks, given, partition] : placement) {
    parts.push_back(fmt::format("{}/{}/{}", ranks,
                                resolved->per_node.usable_cpus(inventory[node], ranks, given.cores),
                                given.memory / mebibyte));
  }
  return join(parts, " ");
}

// Submits the jobs, and returns the nodes of each that starts, or "-".
std::string starts_of(TestCluster& cluster, const std::vector<TestRequest>& jobs) {
  for (const TestRequest& job : jobs) cluster.submit(job);
  std::vector<std::string> hosts;
  for (const Decision& each : cluster.decisions())
    hosts.push_back(each.reason == Reason::none ? hosts_in(cluster.inventory, each.placement)
                                                : "-");
  return join(hosts, " ");
}

std::string starts_of(const std::string& config, const std::vector<TestRequest>& jobs) {
  TestCluster cluster(config);
  return starts_of(cluster, jobs);
}

TEST(SitePolicy, DecidesWhatAJobGets) {
  struct Case {
    std::string keys;
    TestRequest wanted;
    std::string granted;
  };
  const std::string by_gpu = "DefMemPerCPU=100 DefCpuPerGPU=4 DefMemPerGPU=700";
  const std::string by_core = "SelectTypeParameters=CR_Core_Memory,CR_ONE_TASK_PER_CORE";
  const std::vector<Case> cases{
      {"SelectType=select/cons_tres", {.ranks = 1, .memory = 100}, "1/2/100"},
      {"SelectType=select/linear", {.ranks = 1, .memory = 100}, "1/16/0"},
      {"SelectType=select/linear", {.ranks = 20}, "10/16/0 10/16/0"},
      {"SelectTypeParameters=CR_CPU", {.ranks = 3, .memory = 100}, "3/3/0"},
      {"SelectTypeParameters=CR_CPU", {.ranks = 4, .memory_per_cpu = 5000}, "4/4/0"},
      {"SelectTypeParameters=CR_Socket", {.ranks = 1, .memory = 900}, "1/8/0"},
      {"SelectTypeParameters=cr_socket", {.ranks = 9}, "9/16/0"},
      {by_core + " DefMemPerCPU=100", {.ranks = 4}, "4/8/800"},
      {by_core, {.ranks = 2, .cpus = 2}, "2/4/0"},
      {by_core + ",CR_Pack_Nodes", {.nodes = 2, .ranks = 6}, "5/10/0 1/2/0"},
      {by_gpu, {}, "1/2/200"},
      {by_gpu, {.gpus = 2}, "1/8/1400"},
      {by_gpu, {.cpus = 1, .gpus = 1}, "1/2/700"},
      {by_gpu, {.ranks = 2, .gpus_per_rank = 1}, "2/8/1400"},
      {by_gpu, {.memory_per_cpu = 10, .gpus = 1}, "1/4/40"},
      {"MaxMemPerCPU=1000", {.memory_per_cpu = 2500}, "1/4/3336"},
      {"MaxMemPerCPU=1000", {.ranks = 2, .memory = 4500}, "2/6/4500"},
      {"MaxMemPerCPU=1000", {.ranks = 2, .cpus = 2, .memory_per_cpu = 2000}, "2/8/8000"},
      // The rest follow from the manual.
      {"SelectType=select/linear SelectTypeParameters=CR_Memory", {.memory = 100}, "1/16/100"},
      {"SelectTypeParameters=CR_CPU_Memory", {.ranks = 3, .memory_per_cpu = 10}, "3/3/30"},
      {"JobDefaults=DefCpuPerGPU=4,DefMemPerGPU=700", {.gpus = 1}, "1/4/700"},
      {"ClusterName=a MaxTasksPerNode=4", {.ranks = 6}, "4/4/0 2/2/0"}};
  for (const auto& [keys, wanted, granted] : cases)
    EXPECT_EQ(granted_by(site_with(keys, "", ""), wanted), granted) << keys;
}

TEST(SitePolicy, OfAPartitionReplacesTheClusters) {
  const auto granted = [](std::string_view keys, const TestRequest& wanted) {
    return granted_by(site_with("DefMemPerCPU=100 MaxMemPerNode=500", "", keys), wanted);
  };
  EXPECT_EQ(granted("SelectTypeParameters=CR_Socket", {}), "1/8/0");
  EXPECT_EQ(granted("MaxMemPerCPU=1000", {.memory = 4500}), "1/6/4500");
  EXPECT_EQ(granted("Exclusive=NODE DefMemPerNode=7", {}), "1/16/7");
  EXPECT_EQ(granted("OverSubscribe=NO Shared=EXCLUSIVE", {}), "1/2/200");
  EXPECT_THAT(granted("ReqResv=YES", {}), HasSubstr("Give --reservation"));
}

TEST(SitePolicy, ReservesCoresAndMemory) {
  const std::string config = site_with("", "CoreSpecCount=3 MemSpecLimit=1000", "");
  const Node node = inventory_of(config)[NodeId{0}];
  EXPECT_EQ(node.reserved_cpus.to_string(), "6-7,12-15");
  EXPECT_EQ(std::pair(node.cpus(), node.real_memory()), std::pair(16U, 16'000 * mebibyte));
  EXPECT_EQ(granted_by(config, {.memory = 15'000, .exclusive = true}), "1/10/15000");
  EXPECT_THAT(granted_by(config, {.memory = 15'001}), HasSubstr("can never run"));
  EXPECT_EQ(
      inventory_of(site_with("", "CpuSpecList=1,8-10", ""))[NodeId{0}].reserved_cpus.to_string(),
      "0-1,8-11");
  for (const char* keys :
       {"CoreSpecCount=8", "CpuSpecList=16", "CpuSpecList=3-", "MemSpecLimit=16000"})
    EXPECT_FALSE(config_of(site_with("", keys, ""))) << keys;
}

TEST(SitePolicy, CountsCpusAsSlurmDoes) {
  const std::map<std::string, std::string> shapes{
      {"Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 CPUs=8 Procs=4", "8 in 1"},
      {"Procs=4 CPUs=8", "8 in 1"},
      {"Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 CPUs=8", "8 in 2"},
      {"Boards=2 SocketsPerBoard=2 CoresPerSocket=3", "12 in 4"},
      {"CPUs=16 CoresPerSocket=4 ThreadsPerCore=2", "16 in 2"}};
  for (const auto& [keys, shape] : shapes) {
    const Node node = inventory_of(fmt::format("NodeName=n {}", keys))[NodeId{0}];
    EXPECT_EQ(fmt::format("{} in {}", node.cpus(), node.sockets), shape) << keys;
  }
}

TEST(SitePolicy, LetsJobsWaitForMemoryOnlyIfItIsCounted) {
  const std::vector<TestRequest> jobs(2, {.memory = 9000});
  EXPECT_EQ(starts_of(site_with("SelectTypeParameters=CR_Core", "", ""), jobs), "n1 n1");
  EXPECT_EQ(starts_of(site_with("SelectTypeParameters=CR_Core_Memory", "", ""), jobs), "n1 n2");
  EXPECT_THAT(granted_by(site_with("SelectTypeParameters=CR_Core", "", ""), {.memory = 20'000}),
              HasSubstr("can never run"));
}

TEST(SitePolicy, SharesCoresOnceNoneIsIdle) {
  const TestRequest whole{.nodes = 1, .ranks = 16};
  EXPECT_EQ(starts_of(site_with("", "", "OverSubscribe=FORCE:2"), std::vector(5, whole)),
            "n1 n2 n1 n2 -");
  EXPECT_EQ(starts_of(site_with("", "", "OverSubscribe=FORCE:1"), std::vector(3, whole)),
            "n1 n2 -");
  EXPECT_EQ(
      starts_of(site_with("SelectType=select/cons_res", "", "Shared=YES"), std::vector(3, whole)),
      "n1 n2 -");
  const TestRequest willing{.nodes = 1, .ranks = 16, .shares = true};
  EXPECT_EQ(starts_of(site_with("", "", "OverSubscribe=YES:2"),
                      {{.ranks = 1}, willing, willing, willing}),
            "n1 n2 n2 -");
  EXPECT_EQ(starts_of(site_with("", "", ""), std::vector(3, willing)), "n1 n2 -");
}

TEST(SitePolicy, KeepsCoresForOtherPartitions) {
  const std::string config = site_with("", "", "MaxCPUsPerNode=5\nPartitionName=q Nodes=n1");
  EXPECT_EQ(starts_of(config, {{.nodes = 1, .ranks = 4, .hosts = "n1"},
                               {.nodes = 1, .ranks = 4, .hosts = "n1"},
                               {.partition = "q", .ranks = 8}}),
            "n1 - n1");
  EXPECT_EQ(granted_by(config, {.ranks = 5}), "5/6/0");
  EXPECT_THAT(granted_by(config, {.cpus = 6}), HasSubstr("within MaxCPUsPerNode"));
  EXPECT_THAT(granted_by(config, {.exclusive = true}), HasSubstr("within MaxCPUsPerNode"));

  const Inventory inventory = inventory_of(site_with("", "", "MaxCPUsPerSocket=4"));
  const auto resolved = resolve_request(inventory, TestRequest{.nodes = 1, .ranks = 8}.request());
  EXPECT_THAT(resolved->per_node.choose_sockets(inventory[NodeId{0}], 8, {4, 4}),
              ElementsAre(2, 2));
  EXPECT_FALSE(resolve_request(inventory, TestRequest{.nodes = 1, .ranks = 9}.request()));
}

TEST(SitePolicy, PrefersTheLeastLoadedNodes) {
  const std::vector<TestRequest> jobs{{.ranks = 4}, {.ranks = 1}, {.ranks = 1}, {.ranks = 1}};
  EXPECT_EQ(starts_of(site_with("", "", "LLN=YES"), jobs), "n1 n2 n2 n1");
  EXPECT_EQ(starts_of(site_with("SelectTypeParameters=CR_Core,CR_LLN", "", ""), jobs),
            "n1 n2 n2 n1");
}

TEST(SitePolicy, GivesOutEachTypeOfGpuByItself) {
  TestCluster cluster(site_with("", "", ""));
  const TestRequest second{.gpus = 1, .gpu_type = "b"};
  EXPECT_EQ(starts_of(cluster, {second, second, second, {.gpus = 1}, {.gpus = 1, .gpu_type = "a"}}),
            "n1 n2 - n1 n1");
  std::vector<GpuMask> devices;
  for (const Decision& each : cluster.decisions())
    devices.push_back(each.placement.at(0).resources.gpu_ids);
  EXPECT_THAT(devices, ElementsAre(0b100, 0b100, 0b100, 0b001, 0b010));
}

TEST(SitePolicy, TakesTheOrderOfGpusFromGresConf) {
  const auto read_with = [](const std::string& gres) {
    return read_config("etc/slurm.conf",
                       [&](const std::filesystem::path& path) {
                         return path == "etc/gres.conf" ? gres : site_with("", "", "");
                       })
        .value();
  };
  const Config config = read_with(
      "AutoDetect=off\nName=mps Count=400\n"
      "NodeName=n1 Name=gpu Type=A File=/dev/nvidia[8,10]\r\n"
      "NodeName=n1 Name=gpu Type=b File=/dev/nvidia9\n");
  EXPECT_THAT(config.warnings, IsEmpty());
  EXPECT_EQ(config.inventory[NodeId{0}].gpus_of_type("a"), 0b101U);
  EXPECT_EQ(config.inventory[NodeId{0}].format_gpus(), "gpu:a:2,gpu:b:1");
  EXPECT_EQ(config.inventory[NodeId{1}].gpus_of_type("a"), 0b011U);
  EXPECT_THAT(read_with("Name=gpu Type=a File=/dev/nvidia[0-2]").warnings,
              ElementsAre(HasSubstr("differ from Gres=gpu:a:2,gpu:b:1")));
}

TEST(SitePolicy, ObeysAPartitionsState) {
  TestCluster cluster(site_with("", "",
                                "State=DOWN\nPartitionName=up Nodes=n2\n"
                                "PartitionName=drain Nodes=ALL State=DRAIN\n"
                                "PartitionName=moved Nodes=ALL State=INACTIVE Alternate=up"));
  EXPECT_EQ(starts_of(cluster, {{.nodes = 2, .exclusive = true}, {.partition = "drain"}}), "- n1");
  EXPECT_EQ(cluster.decisions().front().reason, Reason::partition_down);
  EXPECT_TRUE(check_admission(*cluster.input.queue[0].resolved));
  EXPECT_THAT(error_of(check_admission(*cluster.input.queue[1].resolved)), HasSubstr("is DRAIN"));
  for (const char* list : {"moved", "p,drain,up"}) {
    Request request = TestRequest{.partition = list}.request();
    normalize_request(cluster.inventory, request);
    EXPECT_EQ(request.partition(), "up");
  }
}

TEST(SitePolicy, LetsJobsRunOverTheirLimits) {
  for (const auto& [keys, end] : {std::pair<const char*, Time>{"", TestCluster::now + 65min},
                                  {"OverTimeLimit=0", TestCluster::now + 1h},
                                  {"OverTimeLimit=UNLIMITED", never}}) {
    TestCluster cluster(site_with("OverTimeLimit=5", "", keys));
    cluster.submit({.time = 1h});
    EXPECT_EQ(cluster.decisions().front().end, end) << keys;
  }
}

TEST(SitePolicy, WarnsOfEachKeyThatMattersAndIsNotObeyed) {
  const auto config = config_of(site_with(
      "PreemptType=preempt/none PreemptMode=GANG\nAuthType=auth/munge Colour=red\nCoreSpecCount=1",
      "", "AllowGroups=ALL DenyQos=ALL"));
  EXPECT_THAT(config->warnings,
              ElementsAre(HasSubstr("CoreSpecCount='1': it is not obeyed on a line of this kind"),
                          HasSubstr("PreemptMode='GANG': it is not obeyed: no job is ever"),
                          HasSubstr("DenyQos='ALL': it is not obeyed")));
  EXPECT_THAT(config->ignored, ElementsAre(testing::Field(&Setting::key, "AuthType")));
  EXPECT_THAT(config->unknown, ElementsAre(testing::Field(&Setting::key, "Colour")));
}

}  // namespace
}  // namespace ramify::sched
