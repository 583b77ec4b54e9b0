#include "launcher/spec/hostfile.h"

#include "base/host_list.h"
#include "test/support.h"

namespace ramify::spec {
namespace {

using namespace std::string_literals;

std::string show(const HostTable& table, const Status& status) {
  if (!status) return status.error().message;
  std::string text;
  for (const Node& host : table.hosts()) {
    text +=
        (text.empty() ? "" : " ") + host.name + (host.slots ? fmt::format(":{}", *host.slots) : "");
  }
  return text;
}

std::string list(std::string_view text) {
  HostTable table;
  return show(table, table.add_list(text));
}

std::string file(std::string_view text) {
  HostTable table;
  return show(table, table.add_file_text(text, "hosts"));
}

TEST(Hosts, ListsHavePatternsAndSlots) {
  EXPECT_EQ(list("n[01-02],big:8"), "n01 n02 big:8");
  EXPECT_EQ(list("n[1-2]:3 me@x_1"), "n1:3 n2:3 me@x_1");
  EXPECT_EQ(list("a,b,A,b:2"), "a:2 b:3");
  EXPECT_EQ(list("n1.east,n1.west"), "n1.east n1.west");
}

TEST(Hosts, BadListsNameTheEntry) {
  EXPECT_EQ(list("n1,n2:x"), "bad host 'n2:x': 'x' is not a number of slots from 0 to 65535");
  EXPECT_THAT(list("n1:"), HasSubstr("bad host 'n1:'"));
  EXPECT_THAT(list(":4"), HasSubstr("it has no name"));
  EXPECT_THAT(list(" , "), HasSubstr("names no host"));
}

TEST(Hosts, RepeatedRangesCountTowardsTheLimit) {
  EXPECT_EQ(list("n[1-2],n[1-1048575]"), "the ranges name over 1048576 hosts");
}

TEST(Hosts, FilesComeInEverySpelling) {
  for (const char* text : {
           "n1 slots=2\nn2 slots=1 max_slots=8\n",
           "n1 max-slots=2\nn2 cpu=1",
           "n1:2\nn2:1 ifhn=n2-ib binding=user:0,2\n",
           "n1\nn2:1\nn1\n",
           "n1 2\nn2 1\n",
           "\xef\xbb\xbf# ours\r\n\r\n\tn1\tSLOTS = 2 # fast\r\nn2 : 1  \r\n",
           "n1:2\rn2:1\r",
           "// ours\nn1 count=2 /* was\nn9 slots=4 */\n/**/ n2 slots=1 // spare\n",
           "n1 cpu-max=2 sockets=1 cores-per-socket=2\nn2 max_count=1 boards=1",
           "rank 0=n1 slot=0\nrank 1 = n2 slot=0:1\nrank 2=n1 slot=1\n",
       }) {
    EXPECT_EQ(file(text), "n1:2 n2:1") << text;
  }
  EXPECT_EQ(file("n1:2 user=ada\nn[2-3], n4"), "ada@n1:2 n2 n3 n4");
}

TEST(Hosts, SlotsMayBeNoneOrAll) {
  EXPECT_EQ(list("n1:0,n2:*,n3:auto"), "n1:0 n2 n3");
  EXPECT_EQ(file("n1 slots=0\nn2 slots=*\n^n3\nn[3-4]:2"), "n1:0 n2 n3:0 n4:2");
}

TEST(Hosts, AnIPv6AddressIsAName) {
  EXPECT_EQ(list("fd00::3,[fd00::4]:2,ada@[::1],fe80::1%eth0:*"),
            "fd00::3 fd00::4:2 ada@::1 fe80::1%eth0");
  EXPECT_EQ(file("fd00:: slots=2\n1:2:3:4:5:6:7:8:4\n[fd00::3]"),
            "fd00:::2 1:2:3:4:5:6:7:8:4 fd00::3");
  const std::vector<std::string> names{"fd00::1", "fd00::2", "n1", "n2"};
  EXPECT_EQ(fold_hosts(names), "fd00::1,fd00::2,n[1-2]");
  EXPECT_EQ(expand_hosts(fold_hosts(names)), names);
  EXPECT_THAT(list("-oProxyCommand@::1"), HasSubstr("cannot begin with '-'"));
  EXPECT_THAT(list("::1%a;b"), HasSubstr("bad host"));
}

TEST(Hosts, AHostKeepsItsLoginPortAndInterface) {
  HostTable table;
  ASSERT_TRUE(table.add_file_text("n1 username=ada port=2345 ifhn=n1-ib binding=user:0,2+3", "f"));
  EXPECT_EQ(show(table, table.add_list("n1,bob@n1")), "ada@n1:2 bob@n1");
  EXPECT_EQ(table.hosts()[0].ssh_port, 2345);
  EXPECT_THAT(table.hosts()[0].variables, testing::ElementsAre("MPICH_INTERFACE_HOSTNAME=n1-ib"));
  EXPECT_EQ(table.bindings().at(0), "user:0,2+3");
}

TEST(Hosts, BadFilesNameTheLine) {
  EXPECT_EQ(file("n1 port=0"), "hosts:1: '0' is not a port from 1 to 65535");
  EXPECT_THAT(file("n1 port=1\nn1 port=2"), HasSubstr("hosts:2: n1 has the port 1 already"));
  EXPECT_THAT(file("n1 /* old\nn2"), HasSubstr("has no */"));
  EXPECT_THAT(file("+n0"), HasSubstr("only mpirun takes a relative host"));
  EXPECT_EQ(file("n1\r\n\r\nn2 slots=two\r\n"),
            "hosts:3: 'two' is not a number of slots from 0 to 65535");
  EXPECT_THAT(file("n1\nn2 slot=2"), HasSubstr("hosts:2: unknown key 'slot'"));
  EXPECT_THAT(file("n1 slots=-2"), HasSubstr("hosts:1: '-2' is not a number"));
  EXPECT_THAT(file("n1:2 slots=4"), HasSubstr("given twice"));
  EXPECT_THAT(file("slots=4"), HasSubstr("does not begin with a host's name"));
  EXPECT_THAT(file("n1 slots=2 n2"), HasSubstr("unexpected 'n2'"));
  EXPECT_THAT(file("n1 slots 2"), HasSubstr("hosts:1:"));
  EXPECT_THAT(file("n1 slots=2,n2"), HasSubstr("unexpected 'n2'"));
  EXPECT_THAT(file("# nothing\n"), HasSubstr("names no host"));
  EXPECT_THAT(file("\xff\xfen\0001\0"s), HasSubstr("UTF-16"));
  EXPECT_THAT(error_of(HostTable().add_file("/")), HasSubstr("Is a directory"));
}

}  // namespace
}  // namespace ramify::spec
