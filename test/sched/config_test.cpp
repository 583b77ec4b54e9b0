#include <map>

#include "base/size.h"
#include "test/sched/clusters.h"

namespace ramify::sched {
namespace {

const Node& node_of(const Inventory& inventory, std::string_view name) {
  return inventory[inventory.find(name).value()];
}

Result<Config> config_of_files(const std::map<std::string, std::string>& files) {
  return read_config("etc/site.conf",
                     [&](const std::filesystem::path& path) -> Result<std::string> {
                       if (!files.contains(path)) return fail("No such file or directory");
                       return files.at(path);
                     });
}

TEST(SiteFile, OfADepartmentLoads) {
  const auto config = saved_config("department.conf");
  ASSERT_TRUE(config) << error_of(config);
  const Inventory& inventory = config->inventory;
  EXPECT_EQ(inventory.fold(inventory.partition("").value()->nodes),
            "hall9-bl0-[01-05,15-20],hall9-mtx-[00-15]");
  EXPECT_EQ(inventory.fold(*inventory.with_feature("amd")), "hall9-bl0-[17-20]");
  EXPECT_EQ(describe_hardware(node_of(inventory, "hall9-bl0-01")),
            "CPUs=24 ThreadsPerCore=2 Features=ib,blade,intel");
  EXPECT_EQ(node_of(inventory, "hall9-bl0-17").cpus(), 12);
  EXPECT_EQ(node_of(inventory, "hall9-bl0-20").cpus(), 32);
  EXPECT_EQ(node_of(inventory, "hall9-mtx-15").cpus(), 56);
  EXPECT_THAT(config->warnings, IsEmpty());
  ASSERT_EQ(config->ignored.size(), 8);
  EXPECT_EQ(config->ignored.front().key, "AuthType");
  EXPECT_THAT(config->ignored.front().place, testing::EndsWith("department.conf:3"));
}

TEST(SiteFile, MayUseSlurmsRarerValues) {
  const auto config = config_of_files({{"etc/site.conf",
                                        "MaxTasksPerNode=65535\nNodeName=n1\n"
                                        "PartitionName=p Nodes=n1 Default=UP Hidden=DOWN\n"}});
  ASSERT_TRUE(config) << error_of(config);
  EXPECT_FALSE(config->inventory.partition("").value()->is_hidden);
}

TEST(SiteFile, WithLeafSwitchesLoads) {
  const auto config = saved_config("leaves.conf");
  ASSERT_TRUE(config) << error_of(config);
  const Inventory& inventory = config->inventory;
  EXPECT_EQ(inventory.partition("").value()->name, "idealq");
  EXPECT_EQ(node_of(inventory, "eii234").cpus(), 72);
  EXPECT_EQ(inventory.with_feature("IBSTACK=mlnx-5.1-2.5.8.0_240.22.1.3_2.12.5")->size(), 39);
}

TEST(SiteFile, ReadsAlikeHoweverItWasSaved) {
  for (const char* text : {
           "NodeName=n[1-2] CPUs=4 Features=a,b\n",
           "NodeName=n[1-2] CPUs=4 Features=a,b",
           "\xef\xbb\xbfNodeName=n[1-2] CPUs=4 Features=a,b\r\n\r\n",
           "# Old Mac\rNodeName=n[1-2] CPUs=4 Features=a,b\r",
           "\t NodeName=n[1-2]\tCPUs=4\t\tFeatures=a,b \t\n",
           "NODENAME=n[1-2] procs=4 feature=a,b state=Idle",
           R"(NodeName="n[1-2]" CPUs='4' Features="a, b")",
           "NodeName = n[1-2] CPUs =4 Features= a,b",
           "NodeName=n[1-2] \\\r\n  CPUs=4 \\  # four\r\n  Features=a,\\\r\nb \\",
           "NodeName=n[1-2] CPUs=4 Features=a,b# it's \"old\n",
           "NodeName=n[1-2] Gres= CPUs=4 Features=a,b Comment=\"rack #4\"",
           "NodeName=default CPUs=2 Feature=a,b\nNodeName=DEFAULT CPUs=4\nNodeName=n1,n2",
       }) {
    SCOPED_TRACE(text);
    const auto config = config_of(text);
    ASSERT_TRUE(config) << error_of(config);
    EXPECT_EQ(config->inventory.fold(config->inventory.all()), "n[1-2]");
    EXPECT_EQ(describe_hardware(node_of(config->inventory, "n2")),
              "CPUs=4 ThreadsPerCore=1 Features=a,b");
  }
}

TEST(SiteFile, CountsInThousandsAsSlurmDoes) {
  const auto config = config_of_files({{"etc/site.conf", "MaxArraySize=4k\nNodeName=n1\n"}});
  ASSERT_TRUE(config) << error_of(config);
  EXPECT_EQ(config->inventory.settings().max_array_size, 4096U);
}

TEST(SiteFile, DescribesNodes) {
  const Inventory inventory = inventory_of(
      "NodeName=g[1-2] NodeHostname=host[1-2] NodeAddr=10.0.0.[8-9] Weight=7 RealMemory=2048 \\\n"
      "  Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 Gres=gpu:A100:4(S:0,1),mps:400\n"
      "NodeName=c[1-2] NodeHostname=host[3-4]\n"
      "NodeName=old NodeAddr=fd00::1 State=DRAIN Reason=\"bad fan\"\n"
      "DownNodes=c2 State=DOWN Reason=moved");
  const Node& node = node_of(inventory, "G2");
  EXPECT_EQ(node.address, "10.0.0.9");
  EXPECT_EQ(node.weight, 7);
  EXPECT_EQ(node.total, (Resources{4, 4, 2048 * mebibyte}));
  EXPECT_EQ(describe_hardware(node), "CPUs=8 ThreadsPerCore=2 RealMemory=2048 Gres=gpu:a100:4");
  EXPECT_EQ(node_of(inventory_of("NodeName=x " + describe_hardware(node)), "x").total, node.total);
  EXPECT_EQ(node_of(inventory, "c1").address, "host3");
  EXPECT_EQ(node_of(inventory, "c1").out_of_service, "");
  EXPECT_EQ(node_of(inventory, "c2").out_of_service, "moved");
  EXPECT_EQ(node_of(inventory, "old").address, "fd00::1");
  EXPECT_EQ(node_of(inventory, "old").out_of_service, "bad fan");
}

TEST(SiteFile, DescribesPartitions) {
  const Inventory inventory = inventory_of(
      "PartitionName=DEFAULT MaxTime=1-0 DefaultTime=30\n"
      "PartitionName=short Nodes=fast,n1 MaxTime=60 MinNodes=2 MaxNodes=3 DefMemPerNode=1G\n"
      "PartitionName=long Nodes=ALL Default=yes MaxNodes=UNLIMITED OverSubscribe=EXCLUSIVE\n"
      "PartitionName=shut Nodes=\"\" State=INACTIVE\n"
      "NodeSet=fast Feature=ib Nodes=fast,fast\n"
      "NodeName=n[1-2]\nNodeName=n3 Feature=ib\nDefMemPerCPU=100\n");
  const Partition& brief = *inventory.partition("short").value();
  EXPECT_EQ(inventory.fold(brief.nodes), "n[1,3]");
  EXPECT_EQ(std::pair(brief.min_nodes, brief.max_nodes), std::pair(2U, 3U));
  EXPECT_EQ(brief.max_time, 1h);
  EXPECT_EQ(brief.memory_per_node, 1024 * mebibyte);
  const Partition& usual = *inventory.partition("").value();
  EXPECT_EQ(usual.nodes, inventory.all());
  EXPECT_EQ(usual.max_time, 24h);
  EXPECT_EQ(usual.memory_per_cpu, 100 * mebibyte);
  EXPECT_TRUE(usual.exclusive);

  EXPECT_EQ(resolve_request(inventory, {})->time_limit, 30min);
  EXPECT_EQ(
      error_of(resolve_request(inventory, TestRequest{.partition = "short", .nodes = 1}.request())),
      "a job in partition short has at least 2 nodes");
  EXPECT_EQ(error_of(resolve_request(inventory, TestRequest{.partition = "shut"}.request())),
            "the State of partition shut is not UP");
}

TEST(SiteFile, IncludesOthersFromItsOwnDirectory) {
  const auto config = config_of_files(
      {{"etc/site.conf",
        "ClusterName=Dept\nNodeName=DEFAULT CPUs=8\ninclude \"%c/nodes.conf\"\r\n"},
       {"etc/dept/nodes.conf", "\xef\xbb\xbfNodeName=n1\nINCLUDE\t/opt/more.conf # new"},
       {"/opt/more.conf", "NodeName=n2"}});
  ASSERT_TRUE(config) << error_of(config);
  EXPECT_EQ(node_of(config->inventory, "n2").cpus(), 8);
}

TEST(SiteFile, PlacesTheFaultsOfIncludes) {
  EXPECT_EQ(error_of(config_of_files({})),
            "cannot read 'etc/site.conf': No such file or directory");
  EXPECT_EQ(error_of(config_of_files({{"etc/site.conf", "Include a"}, {"etc/a", "\nInclude b"}})),
            "etc/a:2: cannot read 'etc/b': No such file or directory");
  EXPECT_EQ(error_of(config_of_files(
                {{"etc/site.conf", "NodeName=n1\nInclude a"}, {"etc/a", "\n\nNodeName=N1"}})),
            "etc/a:3: NodeName='N1': N1 is defined at etc/site.conf:1 already");
  EXPECT_EQ(
      error_of(config_of_files({{"etc/site.conf", "\nInclude a"}, {"etc/a", "Include site.conf"}})),
      "etc/site.conf:2: Include goes over 16 deep or 4096 files. Does a file include itself?");
}

TEST(SiteFile, NamesTheLineOfEachMistake) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"NodeName=n2 CPUs=many", ":2: CPUs='many': it must be a number from 1 to 65535"},
      {"NodeName=n2 \\\r\n Weight=1 \\\r\n CPUs=0", ":4: CPUs='0': it must be a number"},
      {"NodeName=n2 Sockets=300 CoresPerSocket=300", ":2: NodeName='n2': a node has at most"},
      {"NodeName=n2 RealMemory=lots", ":2: RealMemory='lots': write a number of megabytes"},
      {"NodeName=n2 Gres=gpu:a:b", ":2: Gres='gpu:a:b': 'gpu:a:b' is not a number of GPUs"},
      {"NodeName=n2 State=asleep", ":2: State='asleep': it must be one of unknown, idle"},
      {"NodeName=n[3-2]", ":2: NodeName='n[3-2]': bad host 'n[3-2]'"},
      {"NodeName= CPUs=2", ":2: NodeName='': it needs a name"},
      {"NodeName=n[2-4] NodeAddr=a[1-2]", ":2: NodeAddr='a[1-2]': it names 2 hosts for 3 nodes"},
      {"NodeName=n2 Features=a, b", ":2: 'b' is not KEY=VALUE. A value with spaces needs quotes"},
      {"NodeName=n2 Features=\"a", ":2: the quote after Features= is never closed"},
      {"  CPUs=4", ":2: CPUs='4': it belongs to a NodeName or PartitionName line"},
      {"PartitionName=p Nodes=n[1-2]", ":2: Nodes='n[1-2]': no NodeName line defines 'n2'"},
      {"PartitionName=p MinNodes=3 MaxNodes=2", ":2: MinNodes='3': it is over MaxNodes"},
      {"NodeName=n2 Features=“a,b”", ":2: Features='“a,b”': these quotes are curly"},
      {"PartitionName=p MaxTime=soon", ":2: MaxTime='soon': write a time like 90 (minutes)"},
      {"PartitionName=p\nPartitionName=p", ":3: PartitionName='p': it is defined twice"},
      {std::string("N\0o\0", 4), ": this is UTF-16 or not text at all. Save it as UTF-8"},
  };
  for (const auto& [line, message] : mistakes) {
    EXPECT_THAT(error_of(config_of("NodeName=n1\n" + line)),
                testing::StartsWith("site.conf" + message));
  }
  EXPECT_THAT(error_of(config_of("# Nothing yet\n")), HasSubstr("site.conf defines no node"));
}

TEST(SiteFile, ListsMistakesOnceAndUpToALimit) {
  EXPECT_EQ(error_of(config_of("NodeName=DEFAULT CPUs=0\nNodeName=a\nNodeName=b\nNodeName=a")),
            "site.conf:1: CPUs='0': it must be a number from 1 to 65535\n"
            "site.conf:4: NodeName='a': a is defined at site.conf:2 already");
  std::string prose;
  for (int line = 0; line < 50; ++line) prose += "some words\n";
  EXPECT_THAT(error_of(config_of(prose)), testing::EndsWith("needs quotes\nand 30 more"));
}

TEST(SiteFile, WarnsOfWhatIsProbablyNotMeant) {
  const std::vector<std::pair<std::string, std::string>> doubts{
      {"NodeName=a Featurs=ib", "Featurs='ib': it is ignored. Did you mean Features?"},
      {"PartitonName=p", "Did you mean PartitionName?"},
      {"NodeName=a[1-3] NodeAddr=b", "all 3 nodes are this one host"},
      {"NodeName=a Feature=x Features=y", "it replaces one before it on the line"},
      {"PartitionName=p Nodes=n1 MaxTime=10 DefaultTime=20", "it is over MaxTime"},
      {"NodeSet=s Feature=none\nPartitionName=p Nodes=s", "no node is in it"}};
  for (const auto& [line, warning] : doubts) {
    EXPECT_THAT(config_of("NodeName=n1\n" + line)->warnings, ElementsAre(HasSubstr(warning)));
  }
}

TEST(SiteFile, WarnsOfCpusThatDoNotAddUp) {
  const auto config = config_of("NodeName=n1 CPUs=10 Sockets=2 CoresPerSocket=4");
  EXPECT_THAT(
      config->warnings,
      ElementsAre("site.conf:1: CPUs='10': its sockets, cores and threads make 8, which is used"));
  EXPECT_EQ(node_of(config->inventory, "n1").cpus(), 8);
}

}  // namespace
}  // namespace ramify::sched
