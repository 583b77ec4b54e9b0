#include "launcher/spec/hostfile.h"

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
  EXPECT_EQ(list("n1,n2:0"), "bad host 'n2:0': '0' is not a number of slots from 1 to 65535");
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
       }) {
    EXPECT_EQ(file(text), "n1:2 n2:1") << text;
  }
  EXPECT_EQ(file("n1:2 user=ada\nn[2-3], n4"), "ada@n1:2 n2 n3 n4");
}

TEST(Hosts, BadFilesNameTheLine) {
  EXPECT_EQ(file("n1\r\n\r\nn2 slots=two\r\n"),
            "hosts:3: 'two' is not a number of slots from 1 to 65535");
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
