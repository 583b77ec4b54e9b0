// The hosts and the CPUs that mpirun's options and files give each rank.

#include <gmock/gmock.h>

#include <list>

#include "base/file.h"
#include "launcher/agent/host_plan.h"
#include "launcher/spec/plan.h"
#include "test/cgroup/machines.h"
#include "test/launcher/mpirun_placement.h"

namespace ramify::cmd::mpirun {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Cases = std::initializer_list<std::pair<const char*, const char*>>;

// In a line, each text between '<' and '>' stands for a file that holds it, with '|' between lines.
class MpirunHosts : public testing::Test {
 protected:
  std::string with_files(std::string line) {
    for (std::size_t open = 0; (open = line.find('<')) != npos;) {
      const std::size_t size = line.find('>') - open;
      std::string text = line.substr(open + 1, size - 1);
      std::ranges::replace(text, '|', '\n');
      const Fd& file = files_.emplace_back(make_memory_file());
      EXPECT_EQ(write_all(file.get(), text), 0);
      line = fmt::format("{}/proc/self/fd/{}{}", line.substr(0, open), file.get(),
                         line.substr(open + size + 1));
    }
    return line;
  }

  std::string hosts(const std::string& line, const std::vector<spec::Node>& job = {}) {
    return hosts_of_ranks(with_files(line), Dialect::open_mpi, {}, job);
  }

  void expect_hosts(Cases cases, const std::vector<spec::Node>& job = {}) {
    for (const auto& [line, expected] : cases) EXPECT_EQ(hosts(line, job), expected) << line;
  }

  // The CPUs of the first host's ranks, as its agent chooses them. Core n has the CPUs n and n + 8.
  std::string cpus(const std::string& line) {
    namespace affinity = cgroup::affinity;
    const auto placed = place_line(with_files(line), Dialect::open_mpi, {}, {});
    if (!placed) return placed.error().message;
    const pmi::World world = spec::make_world(placed->allocation, placed->placement, {});
    const agent::HostPlan plan(spec::make_plan(placed->spec, placed->allocation, world, {}),
                               HostId{0});
    const auto map = affinity::compute_bindings(plan.options().binding(),
                                                {.machine = machine_,
                                                 .allowed = affinity::cpus_of(machine_.cores),
                                                 .ranks = plan.world.local_ranks,
                                                 .slice = plan.slice_of(plan.world.all_ranks()),
                                                 .programs = plan.program_bindings()});
    if (!map) return map.error().message;
    if (map->pinned.empty()) return "unpinned";
    Strings lists;
    for (const auto& rank : map->ranks) lists.push_back(rank.cpus.to_string());
    return join(lists, " ");
  }

  void expect_cpus(Cases cases) {
    for (const auto& [line, expected] : cases) EXPECT_EQ(cpus(line), expected) << line;
  }

 private:
  std::list<Fd> files_;
  cgroup::affinity::Machine machine_ =
      cgroup::affinity::synthetic("pack:2 l3:2 [numa] l2:1 core:2 pu:2(indexes=2*8:1*2)");
};

TEST_F(MpirunHosts, SlotsMayBeNoneOrAllCores) {
  expect_hosts({{"-H a:0,b:2 x", "bb"},
                {"-H a:0,b -n 3 --oversubscribe x", "bbb"},
                {"--hostfile <a slots=0|b slots=2> --npernode 1 x", "b"},
                {"-H a:*,b x", "aaaab"},
                {"-H a:auto --use-hwthread-cpus x", "aaaaaaaa"},
                {"--hostfile <a|b|b> x", "aaaabb"},
                {"--hostfile <a|b> --default-slots sockets x", "aabb"},
                {"--hostfile <a|b slots=1> --default-slots 3 x", "aaab"},
                {"-H a --npersocket 2 x", "aaaa"},
                {"-H a --ppr 1:l2cache x", "aaaa"},
                {"-H a:0 x", "no host has a slot for 'x'"}});
}

TEST_F(MpirunHosts, OptionsAddAndRemoveHosts) {
  expect_hosts({{"-H a -H b x", "ab"},
                {"--hostfile <a slots=1> --hostfile <b slots=2> x", "abb"},
                {"--hostfile <a slots=2|b slots=4> -H b x", "b"},
                {"--hostfile <a slots=1|b slots=1|^a> x", "b"},
                {"--hostfile <a slots=1|b slots=2> -H !^a x", "bb"},
                {"-H a --add-host b:2 --add-hostfile <c slots=1> x", "acbb"},
                {"-H a,b,c --max-vm-size 2 x", "ab"},
                {"-H here,b --nolocal x", "b"},
                {"-H localhost,b --map-by slot:NOLOCAL x", "b"},
                {"-hosts a:1,b:2 -order-nodes DESCENDING x", "bba"},
                {"-hosts a,b,c -rankmap 2,(0,2,2) -n 6 x", "caabbc"}});
  EXPECT_THAT(hosts("--nolocal -n 1 x"), HasSubstr("since this host is left out"));
  EXPECT_THAT(hosts("-hosts a -rankmap 1 x"), HasSubstr("-rankmap: it counts the hosts from 0"));
}

TEST_F(MpirunHosts, TheDefaultHostfileYieldsToAnyOtherHosts) {
  expect_hosts({{"--default-hostfile <a slots=2> x", "aa"},
                {"--default-hostfile <a slots=2> -H b x", "b"},
                {"--default-hostfile <a slots=2> -hosts b,c -n 3 x", "bcb"},
                {"--default-hostfile <a slots=1|b slots=2> -H +n1 x", "bb"},
                {"--default-hostfile <# None.> -n 1 x", "here"}});
  EXPECT_EQ(hosts("--default-hostfile <a slots=2> x", {{"j", 1}}), "j");
}

TEST_F(MpirunHosts, RelativeHostsAreTheJobs) {
  const std::vector<spec::Node> job{{"j", 2}, {"k", 1}, {"l", 2}};
  expect_hosts({{"-H +n2,+n0:1 x", "llj"},
                {"-H +e:2,j x", "kllj"},
                {"-n 1 x : -H +e:1 y : -H +e z", "jkll"},
                {"--hostfile <+n1|+e:1 slots=1> x", "kj"},
                {"--hostfile <^k> x", "jjll"},
                {"-rf <rank 0=+n2 slot=0|rank 1=+n0 slot=0> x", "lj"}},
               job);
  EXPECT_THAT(hosts("-H +n3 x", job), HasSubstr("-H: +n3 counts from 0"));
  EXPECT_THAT(hosts("-H +e:4 x", job), HasSubstr("has only 3 hosts without ranks"));
  EXPECT_THAT(hosts("-H a x : -H +e y"), HasSubstr("has only 0 hosts without ranks"));
  EXPECT_EQ(hosts("--default-hostfile <a slots=1|b slots=1> -H a x : -H +e y"), "ab");
  EXPECT_THAT(hosts("-H +x x", job), HasSubstr("write a relative one as"));
}

TEST_F(MpirunHosts, PlacingOptionsHoldForEachProgram) {
  expect_hosts({{"--npernode 1 -H a:2,b:2 -n 2 x : -n 2 y", "abab"},
                {"--npernode 1 -H a:2,b:2 x : y", "abab"},
                {"-H a:3,b:3 --npernode 1 x : --npernode 2 y", "abaabb"},
                {"-H a:3,b:3 --map-by node -n 2 x : --map-by slot -n 2 y", "abaa"},
                {"-H a:2,b:2 -n 1 x : -H c -n 1 y : -n 3 z", "acabb"},
                {"-n 1 -H a x : -n 1 -H a y", "aa"},
                {"-n 1 -H a:2,b:2 x : -n 3 -H a:2,b:2 y", "aabb"},
                {"-n 2 -H a,b x : -n 2 -H a,b y", "abab"},
                {"-hosts a,b -ppn 2 -n 3 x : -n 3 y", "aabbaa"},
                {"-hosts a,b -n 3 x : -ppn 2 -n 3 y", "aabbaa"},
                {"-hosts a,b -ppn 1 x : -ppn 2 y", "abaabb"},
                {"-n 1 x : -hosts a,b -n 2 y", "aba"},
                {"-configfile <-hosts a,b|-n 1 x|-n 2 y>", "aba"}});
}

TEST_F(MpirunHosts, IntelFillsEachHostsCoresFirst) {
  const auto as_intel = [&](const std::string& line) {
    return hosts_of_ranks(with_files(line), Dialect::open_mpi, {"I_MPI_ROOT=/opt/intel"}, {});
  };
  EXPECT_EQ(as_intel("-hosts a,b -n 9 x"), "aaaabbbba");
  EXPECT_EQ(as_intel("-f <b|b|a|b> -n 5 x"), "bbbba");
  EXPECT_EQ(as_intel("-machinefile <a|b> -n 3 x"), "aba");
  EXPECT_EQ(as_intel("-hosts a,b -ppn 1 -n 3 x"), "aba");
  EXPECT_EQ(as_intel("-H a,b x"), "ab");
  EXPECT_EQ(hosts("-genv I_MPI_DEBUG 5 -hosts a,b -n 5 x"), "aaaab");
}

TEST_F(MpirunHosts, OnlyHostsWhoseCoresMatterAreAsked) {
  const auto asked = [&](const std::string& line) {
    return place_line(with_files(line), Dialect::open_mpi, {}, {}).value().counted_hosts;
  };
  EXPECT_THAT(asked("--hostfile <a|b slots=2|c slots=0> x"), ElementsAre("a"));
  EXPECT_THAT(asked("--hostfile <a|b> -H b x"), ElementsAre());
  EXPECT_THAT(asked("-n 2 x"), ElementsAre());
  EXPECT_THAT(asked("-print-rank-map -hosts a -n 2 x"), ElementsAre());
}

TEST_F(MpirunHosts, MappingPoliciesMayBeShortened) {
  expect_hosts({{"-H a:2,b:2 --map-by NOD x", "abab"},
                {"-H a,b --map-by :OVERSUB -n 3 x", "aab"},
                {"--hostfile <a|b> --map-by :oversubscribe -n 10 x", "aaaaabbbbb"},
                {"-H a:4,b:4 --map-by package --rank-by span x", "aabbaabb"},
                {"-H a:4,b:4 --map-by pe-list=0-1:ordered x", "aabb"},
                {"--hostfile <b|b|a slots=4|b> --map-by seq x", "bbab"},
                {"--map-by seq:file=<b|a 1 // Second.|b> x", "bab"},
                {"--map-by RANKFILE:FILE=<rank 1=a slot=0|rank 0=b slot=1> -n 1 x : y", "ba"}});
}

TEST_F(MpirunHosts, RefusalsGiveTheReason) {
  for (const auto& [line, reason] :
       Cases{{"--map-by rankfile x", "--map-by: name the file"},
             {"--map-by core:file=f x", "FILE= belongs to seq or rankfile"},
             {"--map-by dist:span x", "not placed by a device"},
             {"--map-by core:wide x", "'wide' is none of PE=N"},
             {"-bind-to gpu1 x", "not placed by a device"},
             {"--bind-to core:often x", "'often' is none of OVERLOAD-ALLOWED"},
             {"--rank-by rack x", "--rank-by: 'rack' is none of"},
             {"--cpu-set 3-1 x", "--cpu-set: '3-1' is not a list"},
             {"-binding offset=2 x", "'offset' is none of pin"},
             {"-f <a binding=rack> x", "binding= of a in the hostfile: 'rack'"},
             {"--map-by up -n 1 x : --map-by node y", "'up' is none of"},
             {"-rf <rank 0=a slot=0> -n 2 x", "has no line for rank 1"},
             {"-rf <rank 0=a slot=0|rank 0=a slot=1> x", ":2: rank 0 has a line already"},
             {"-rf <rank 0=n[1-2] slot=0> x", ":1: 'n[1-2]' is not one host"},
             {"-rf <rank 0=a slot=x:0> x", ":1: 'x' is not a socket's number"},
             {"-H a -n 1 x : -n 1 y", "1 rank does not fit"}})
    EXPECT_THAT(hosts(line), HasSubstr(reason)) << line;
}

TEST_F(MpirunHosts, RankfilesNameCoresInEveryForm) {
  expect_cpus(
      {{"-rf <rank 0=a slot=1-2|rank 1=b slot=0|rank 2=a slot=1:0,2> x", "1-2,9-10 4,6,12,14"},
       {"-rf <rank 0=a slot=0:1;1:0-1> x", "1,4-5,9,12-13"},
       {"-rf <rank 0 = a slots = 0:0,1:*> x", "0,4-8,12-15"},
       {"-rf <rank 0=a slot=S1|rank 1=a slot=P0:C3|rank 2=a> x", "4-7,12-15 3,11 0-15"},
       {"--map-by rankfile:hwtcpus:file=<rank 0=a slot=1-2> x", "1,8"},
       {"--map-by seq:file=<a 3|a 0:1> x", "3,11 1,9"},
       {"-rf <rank 0=a slot=2:0> x", "rank 0 is to run on socket 2, where it may use no core"}});
}

TEST_F(MpirunHosts, OpenMpisBindings) {
  expect_cpus(
      {{"-n 2 --map-by pe-list=3,0:ordered x", "3,11 0,8"},
       {"-n 3 --map-by pe-list=0-1:ordered --bind-to core:overload x", "0,8 1,9 0,8"},
       {"-n 2 --cpu-set 1,2 x", "1-2,9-10 1-2,9-10"},
       {"-n 2 --cpu-list 3,0 --bind-to cpu-list:ordered x", "0,8 3,11"},
       {"-n 3 --map-by slot:PE=4 --bind-to core:overload-allowed x", "0-3,8-11 4-7,12-15 0-3,8-11"},
       {"-n 9 --bind-to core:if-supported x", "unpinned"},
       {"-n 2 --bind-to L2 x", "0-1,8-9 4-5,12-13"},
       {"-n 2 --map-by l1cache --bind-to l1cache x", "0,8 1,9"},
       {"-n 3 --map-by numa --bind-to core x", "0,8 2,10 4,12"},
       {"-n 2 --map-by core --bind-to socket x", "0-3,8-11 0-3,8-11"},
       {"-n 2 --map-by core --bind-to hwthread x", "0 1"},
       {"-n 2 --map-by slot:HWTCPUS:PE=2 x", "0,8 1,9"},
       {"-n 4 --map-by socket --bind-to core x", "0,8 4,12 1,9 5,13"},
       {"-n 4 --map-by socket --rank-by core --bind-to core x", "0,8 1,9 4,12 5,13"},
       {"-H a --map-by ppr:2:socket --rank-by socket --bind-to core x", "0,8 4,12 1,9 5,13"},
       {"-n 1 --map-by slot:PE=2 x : -n 2 --map-by slot:PE=1 y", "0-1,8-9 2,10 3,11"},
       {"-n 1 --bind-to none x : -n 1 --bind-to core y", "0-15 0,8"}});
  EXPECT_THAT(cpus("-n 9 --bind-to core:no-overload x"), HasSubstr("have room for 8 such ranks"));
}

TEST_F(MpirunHosts, HydrasAndIntelsBindings) {
  expect_cpus({{"-hosts a -n 3 -bind-to core:4 x", "0-3,8-11 4-7,12-15 0-3,8-11"},
               {"-hosts a -n 2 -bind-to numa:2 x", "0-3,8-11 4-7,12-15"},
               {"-hosts a -n 3 -bind-to core -map-by core:4 x", "0,8 4,12 1,9"},
               {"-hosts a -n 2 -bind-to user:1,0+2 x", "1 0,2"},
               {"-hosts a -n 2 -binding rr x", "0 1"},
               {"-f <a:2 binding=user:5,3|b> -bind-to core x", "5 3"},
               {"-hosts a -n 2 -binding pin=1;cell=unit;map=3,0 x", "3 0"},
               {"-hosts a -n 2 -binding map=scatter x", "0,8 4,12"},
               {"-hosts a -n 2 -binding domain=socket;order=compact x", "0-3,8-11 0-3,8-11"},
               {"-hosts a -n 2 -binding pin=off;cell=core x", "unpinned"}});
}

TEST_F(MpirunHosts, AMemoryPolicyReachesTheRanks) {
  const auto placed = place_line("-H a --mem-bind local x", Dialect::open_mpi, {}, {});
  EXPECT_EQ(placed.value().spec.tasks.options.binding().memory(), Binding::LOCAL);
}

}  // namespace
}  // namespace ramify::cmd::mpirun
