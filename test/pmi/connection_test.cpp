#include "pmi/wire/connection.h"

#include <deque>

#include "pmi/wire/commands.h"
#include "test/pmi/fake_collective.h"
#include "test/pmi/fake_launcher.h"
#include "test/support.h"

namespace ramify::pmi::wire {
namespace {

std::string framed(std::string_view body) { return fmt::format("{:<6}{}", body.size(), body); }

// Two ranks on the only host, each running a program of its own.
class PmiConnectionTest : public testing::Test {
 protected:
  PmiConnectionTest() {
    for (const Rank rank : world.local_ranks) {
      connections.emplace_back(Client{rank, server, events, [this, rank](std::string_view reply) {
                                        replies[number(rank)] += reply;
                                      }});
    }
  }

  std::string take_replies(int rank) { return std::exchange(replies[rank], {}); }

  std::string ask(std::string_view bytes, int rank = 0) {
    const Status status = connections[rank].receive(bytes);
    return status ? take_replies(rank) : "unreadable: " + status.error().message;
  }

  void switch_to_pmi2() {
    for (const int rank : {0, 1}) {
      ASSERT_EQ(ask("cmd=init pmi_version=2 pmi_subversion=0\n", rank),
                "cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0\n");
    }
  }

  LocalWorld world{{"17", block_layout({2}), {1, 2}, 2}, HostId{0}, {Rank{0}, Rank{1}}};
  FakeCollective tree;
  FakeLauncher launcher{world};
  Server server{world, tree, launcher.rpc};
  std::vector<std::string> reported;
  RankEvents events{
      .on_abort =
          [this](Rank, int code, const std::string& why) {
            reported.push_back(fmt::format("abort {} {}", code, why));
          },
      .on_refused = [this](Rank, const std::string& what) { reported.push_back(what); }};
  std::deque<Connection> connections;
  std::array<std::string, 2> replies;
};

TEST_F(PmiConnectionTest, ARanksNextProgramBeginsInPmi1Again) {
  switch_to_pmi2();
  EXPECT_EQ(ask("cmd=init pmi_version=1 pmi_subversion=1\n"),
            "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1\n");
  EXPECT_EQ(ask("cmd=get_appnum\n"), "cmd=appnum rc=0 appnum=0\n");
}

TEST_F(PmiConnectionTest, OnlyALibraryOfThisVersionMaySendBatches) {
  EXPECT_THAT(ask("cmd=get_maxes ramify=999\n"), testing::Not(HasSubstr("ramify")));
  EXPECT_THAT(ask("cmd=get_maxes ramify=1\n"), HasSubstr(" ramify=1 rank=0 size=2"));
  const std::string_view batch("\1\5\0\1\1\0kv", 8);
  EXPECT_EQ(ask(batch.substr(0, 4)), "");
  EXPECT_EQ(ask(batch.substr(4)), "");
  EXPECT_EQ(ask("cmd=get kvsname=17 key=k\n", 1), "cmd=get_result rc=0 value=v\n");
  EXPECT_EQ(ask(std::string_view("\1\4\0\1\1\0k", 7)), "unreadable: a batch of puts is damaged");
}

TEST_F(PmiConnectionTest, Pmi2TakesAnAbortsCodeFromMpichsMessage) {
  switch_to_pmi2();
  ask(framed("cmd=abort;msg=called MPI_Abort(comm=0x84000000, 7) - process 2;"));
  ask(framed("cmd=abort;msg=at MPI_Abort(;"));
  EXPECT_THAT(reported, testing::ElementsAre(HasSubstr("abort 7 "), HasSubstr("abort 1 ")));
}

TEST_F(PmiConnectionTest, Pmi1DescribesTheJob) {
  EXPECT_EQ(ask("cmd=init pmi_version=1 pmi_subversion=1\n"),
            "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1\n");
  EXPECT_EQ(ask("cmd=get_maxes\n"),
            "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024\n");
  EXPECT_EQ(ask("cmd=get_appnum\n", 1), "cmd=appnum rc=0 appnum=1\n");
  EXPECT_EQ(ask("cmd=get_my_kvsname\n"), "cmd=my_kvsname rc=0 kvsname=17\n");
  EXPECT_EQ(ask("cmd=get_universe_size\n"), "cmd=universe_size rc=0 size=2\n");
  EXPECT_EQ(ask("cmd=get kvsname=17 key=PMI_process_mapping\n"),
            "cmd=get_result rc=0 value=(vector,(0,1,2))\n");
  EXPECT_EQ(ask("cmd=finalize\n"), "cmd=finalize_ack rc=0\n");
  EXPECT_THAT(reported, IsEmpty());
}

TEST_F(PmiConnectionTest, Pmi1ValuesArriveVerbatim) {
  for (const std::string value : {"segments=9", R"(a b=c;d\e key=x )", ""}) {
    EXPECT_EQ(ask("cmd=put kvsname=17 key=-k value=" + value + "\n"), "cmd=put_result rc=0\n");
    EXPECT_EQ(ask("cmd=get kvsname=17 key=-k\n"), "cmd=get_result rc=0 value=" + value + "\n");
  }
  ask("cmd=put value=first key=k kvsname=17\n");
  EXPECT_EQ(ask("cmd=get key=k\n"), "cmd=get_result rc=0 value=first\n");
}

TEST_F(PmiConnectionTest, AMissingKeyFailsAtOnceAndQuietly) {
  EXPECT_EQ(ask("cmd=get kvsname=17 key=PMI_hwloc_xmlfile\n"),
            "cmd=get_result rc=-1 msg=key_not_found\n");
  EXPECT_THAT(reported, IsEmpty());
}

TEST_F(PmiConnectionTest, RequestsMayBeCutOrJoined) {
  std::string all;
  for (const char byte : std::string_view("cmd=get_appnum\ncmd=finalize\n")) all += ask({&byte, 1});
  EXPECT_EQ(all, ask("cmd=get_appnum\ncmd=finalize\n"));
  EXPECT_EQ(all, "cmd=appnum rc=0 appnum=0\ncmd=finalize_ack rc=0\n");
}

TEST_F(PmiConnectionTest, LimitsAreRefusedWithTheirReason) {
  EXPECT_THAT(ask(fmt::format("cmd=put key={:k>64} value={:v>1024}\n", "", "")), HasSubstr("rc=0"));
  EXPECT_THAT(ask(fmt::format("cmd=put key={:k>65} value=v\n", "")), HasSubstr("rc=-1"));
  EXPECT_THAT(ask(fmt::format("cmd=put key=k value={:v>1025}\n", "")), HasSubstr("rc=-1"));
  EXPECT_THAT(ask("cmd=put key=k\n"), HasSubstr("rc=-1"));
  EXPECT_THAT(reported,
              ElementsAre(HasSubstr("key is over 64"), HasSubstr("value is over 1024"),
                          "was refused the PMI-1 request 'put': the field value is missing"));
}

TEST_F(PmiConnectionTest, BothProtocolsShareOneFence) {
  ask("cmd=init pmi_version=2 pmi_subversion=0\n", 1);
  EXPECT_EQ(ask("cmd=barrier_in\n"), "");
  EXPECT_FALSE(tree.waiting);
  EXPECT_THAT(ask("cmd=barrier_in\n"), HasSubstr("rc=-1"));
  EXPECT_EQ(ask(framed("cmd=kvs-fence;thrid=5;"), 1), "");
  tree.release();
  EXPECT_EQ(take_replies(0), "cmd=barrier_out rc=0\n");
  EXPECT_EQ(take_replies(1), framed("cmd=kvs-fence-response;thrid=5;rc=0;"));
}

TEST_F(PmiConnectionTest, Pmi1SpawnsSeveralProgramsWithOneReply) {
  EXPECT_EQ(ask("mcmd=spawn\nnprocs=2\nexecname=a b\ntotspawns=2\nspawnssofar=1\narg1=x=1\narg2=\n"
                "argcnt=2\npreput_num=1\npreput_key_0=PARENT_ROOT_PORT_NAME\npreput_val_0=p\n"
                "info_num=1\ninfo_key_0=host\ninfo_val_0=n2\nendcmd\n"),
            "");
  EXPECT_EQ(ask("mcmd=spawn\nnprocs=1\nexecname=c\ntotspawns=2\nspawnssofar=2\nendcmd\n"),
            "cmd=spawn_result rc=0\n");
  const proto::LauncherRequest::Spawn& spawn = launcher.spawns.at(0);
  ASSERT_EQ(spawn.programs_size(), 2);
  EXPECT_THAT(spawn.programs(0).command(), ElementsAre("a b", "x=1", ""));
  EXPECT_EQ(spawn.programs(0).ranks(), 2U);
  EXPECT_EQ(spawn.programs(0).hosts(), "n2");
  EXPECT_TRUE(spawn.awaits_mpi());
}

TEST_F(PmiConnectionTest, AFaultySpawnGetsOneErrorReply) {
  EXPECT_EQ(ask("mcmd=spawn\nnprocs=many\nexecname=a\ntotspawns=2\nspawnssofar=1\nendcmd\n"), "");
  EXPECT_THAT(ask("mcmd=spawn\nnprocs=1\nexecname=c\ntotspawns=2\nspawnssofar=2\nendcmd\n"),
              testing::StartsWith("cmd=spawn_result rc=-1"));
  EXPECT_THAT(reported, ElementsAre(HasSubstr("'many' is not a number of ranks")));
  EXPECT_TRUE(launcher.spawns.empty());
}

TEST_F(PmiConnectionTest, Pmi2SpawnsSeveralPrograms) {
  switch_to_pmi2();
  EXPECT_THAT(ask(framed("cmd=spawn;ncmds=2;preputcount=1;ppkey0=k;ppval0=v;subcmd=a;maxprocs=1;"
                         "argc=1;argv0=x;;y;subcmd=b;maxprocs=3;argc=0;infokeycount=1;"
                         "infokey0=wdir;infoval0=/w;")),
              HasSubstr("jobid=17_1;"));
  const proto::LauncherRequest::Spawn& spawn = launcher.spawns.at(0);
  ASSERT_EQ(spawn.programs_size(), 2);
  EXPECT_THAT(spawn.programs(0).command(), ElementsAre("a", "x;y"));
  EXPECT_EQ(spawn.programs(1).directory(), "/w");
  EXPECT_EQ(spawn.inherited(0).value(), "v");
}

TEST_F(PmiConnectionTest, NamesMayHoldSpacesAndLastUntilUnpublished) {
  const std::string lookup = "cmd=lookup_name service=my svc;x\n";
  EXPECT_THAT(ask(lookup), testing::StartsWith("cmd=lookup_result rc=-1"));
  EXPECT_EQ(ask("cmd=publish_name service=my svc;x port=a b=c\n"), "cmd=publish_result rc=0\n");
  EXPECT_THAT(ask("cmd=publish_name service=my svc;x port=d\n", 1), HasSubstr("rc=-1"));
  EXPECT_THAT(ask(lookup, 1), testing::EndsWith(" port=a b=c\n"));
  EXPECT_EQ(ask("cmd=unpublish_name service=my svc;x\n"), "cmd=unpublish_result rc=0\n");
  EXPECT_THAT(ask(lookup), HasSubstr("rc=-1"));
  EXPECT_TRUE(reported.empty());
}

TEST_F(PmiConnectionTest, AbortsAreReportedAndNotAnswered) {
  EXPECT_EQ(ask("cmd=abort exitcode=7 message=out of luck\n"), "");
  switch_to_pmi2();
  EXPECT_EQ(ask(framed("cmd=abort;isworld=TRUE;msg=again;")), "");
  EXPECT_THAT(reported, ElementsAre("abort 7 out of luck", "abort 1 again"));
}

TEST_F(PmiConnectionTest, Pmi2DescribesTheJob) {
  switch_to_pmi2();
  EXPECT_THAT(ask(framed("cmd=fullinit;pmijobid=17;pmirank=1;threaded=FALSE;"), 1),
              HasSubstr("rc=0;pmi-version=2;pmi-subversion=0;rank=1;size=2;appnum=1;"));
  EXPECT_EQ(ask("    14cmd=job-getid;"), framed("cmd=job-getid-response;rc=0;jobid=17;"));
  EXPECT_THAT(ask(framed("cmd=info-getjobattr;key=universeSize;")),
              HasSubstr("found=TRUE;value=2;"));
  EXPECT_THAT(ask(framed("cmd=info-getjobattr;key=other;")), HasSubstr("rc=0;found=FALSE;"));
  EXPECT_EQ(ask(framed("cmd=finalize;")), framed("cmd=finalize-response;rc=0;"));
  EXPECT_EQ(ask("cmd=get_appnum\n"), "cmd=appnum rc=0 appnum=0\n");
}

TEST_F(PmiConnectionTest, Pmi2KeepsSemicolons) {
  switch_to_pmi2();
  ask(framed("cmd=kvs-put;key=k;value=a;;b=c;;;"));
  EXPECT_EQ(server.get("k"), "a;b=c;");
  EXPECT_EQ(ask(framed("cmd=kvs-get;jobid=;srcid=-1;key=k;")),
            framed("cmd=kvs-get-response;rc=0;found=TRUE;value=a;;b=c;;;"));
}

TEST_F(PmiConnectionTest, Pmi1IsRefusedAValueWithANewline) {
  ask("cmd=init pmi_version=2 pmi_subversion=0\n", 1);
  ask(framed("cmd=kvs-put;key=k;value=a\nb;"), 1);
  ask(framed("cmd=name-publish;name=s;port=a\nb;"), 1);
  EXPECT_THAT(ask("cmd=get key=k\n"), testing::StartsWith("cmd=get_result rc=-1"));
  EXPECT_THAT(ask("cmd=lookup_name service=s\n"), testing::StartsWith("cmd=lookup_result rc=-1"));
  EXPECT_THAT(reported, ElementsAre(HasSubstr("'get': the value has a newline"),
                                    HasSubstr("'lookup_name': the value has a newline")));
}

TEST_F(PmiConnectionTest, Pmi2HoldsAWaitingNodeAttribute) {
  switch_to_pmi2();
  EXPECT_THAT(ask(framed("cmd=info-getnodeattr;key=shm;wait=FALSE;")), HasSubstr("found=FALSE"));
  EXPECT_EQ(ask(framed("cmd=info-getnodeattr;key=shm;wait=TRUE;")), "");
  ask(framed("cmd=info-putnodeattr;key=shm;value=/path;"), 1);
  EXPECT_THAT(take_replies(0), HasSubstr("found=TRUE;value=/path;"));
}

TEST_F(PmiConnectionTest, Pmi2RingGivesEachNeighboursFacingValue) {
  switch_to_pmi2();
  ask(framed("cmd=ring;ring-count=1;ring-left=l0;ring-right=r0;"), 0);
  ask(framed("cmd=ring;ring-count=1;ring-left=l1;ring-right=r1;"), 1);
  tree.release();
  EXPECT_THAT(take_replies(0), HasSubstr("ring-count=0;ring-left=r1;ring-right=l1;"));
  EXPECT_THAT(take_replies(1), HasSubstr("ring-count=1;ring-left=r0;ring-right=l0;"));
}

TEST_F(PmiConnectionTest, UnreadablePmi1IsQuoted) {
  EXPECT_EQ(ask("hello\tworld\n"), R"(unreadable: the PMI-1 request 'hello\x09world' has no cmd=)");
  EXPECT_THAT(ask(std::string(max_request_size + 1, 'x'), 1), HasSubstr("over 65536 bytes"));
}

TEST_F(PmiConnectionTest, UnreadablePmi2IsQuoted) {
  switch_to_pmi2();
  EXPECT_THAT(ask("-12   cmd=x;"), HasSubstr("does not begin with its length"));
  EXPECT_THAT(ask(framed("cmd=kvs-put;key=k"), 1), HasSubstr("does not end in ';'"));
}

}  // namespace
}  // namespace ramify::pmi::wire
