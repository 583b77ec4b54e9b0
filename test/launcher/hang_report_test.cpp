#include "launcher/stacks/hang_report.h"

#include "launcher/stacks/merger.h"
#include "launcher/stacks/python_frames.h"
#include "launcher/stacks/report.h"
#include "test/support.h"

namespace ramify::stacks {
namespace {

// Each frame is a function and its module, from the innermost.
proto::Stack stack_through(const std::vector<std::pair<std::string, std::string>>& frames,
                           proto::Stack::Condition condition = proto::Stack::NORMAL) {
  proto::Stack stack;
  stack.set_condition(condition);
  for (const auto& [function, module] : frames) {
    proto::StackFrame& frame = *stack.add_frames();
    frame.set_function(function);
    frame.set_module(module);
  }
  return stack;
}

proto::Stack waiting_in(const std::string& call, const std::string& caller = "main") {
  return stack_through({{call, "libmpi.so"}, {caller, "app"}});
}

proto::Stack asleep_in(const std::string& function,
                       proto::Stack::Condition condition = proto::Stack::NORMAL) {
  return stack_through({{"pause", "libc.so.6"}, {function, "app"}}, condition);
}

// One rank to a host.
HangReport hang_of(const std::vector<proto::Stack>& by_rank, Range silent = {}) {
  proto::InspectResponse response;
  ResultMerger merger;
  for (std::uint32_t rank = 0; rank < by_rank.size(); ++rank) {
    if (!HostSet(silent).contains(HostId{rank}))
      merger.add(by_rank[rank], RankSet({rank, rank + 1}), HostSet({rank, rank + 1}));
    response.add_host_names(fmt::format("n{}", rank));
  }
  *response.mutable_result() = merger.merged();
  store_ranges(HostSet(silent), *response.mutable_silent_hosts());
  return explain_hang(response, std::chrono::minutes(5));
}

std::optional<Rank> culprit_of(const std::vector<proto::Stack>& by_rank) {
  return hang_of(by_rank).result.rank;
}

TEST(HangReport, NamesTheRankItsHostAndItsFunction) {
  const StepResult result =
      hang_of({waiting_in("MPI_Barrier"), asleep_in("load"), waiting_in("MPI_Barrier")}).result;
  EXPECT_EQ(result.message,
            "the step hung for 5m: rank 1 on n1 is in load (app), while the other 2 wait in "
            "MPI_Barrier. If such a wait is normal, raise --hang-timeout");
  EXPECT_EQ(result.status, 124);
  EXPECT_EQ(result.reason, EndReason::hung);
  EXPECT_EQ(result.rank, Rank{1});
  EXPECT_EQ(result.host, HostId{1});
}

TEST(HangReport, RanksThatWaitForPeersAreVictimsHoweverFew) {
  EXPECT_EQ(culprit_of({waiting_in("MPI_Recv"), waiting_in("MPI_Barrier"), asleep_in("load")}),
            Rank{2});
  const StepResult many =
      hang_of({waiting_in("MPI_Recv"), asleep_in("load"), asleep_in("load")}).result;
  EXPECT_THAT(many.detail, testing::StartsWith("ranks 1-2 on n[1-2] are in load"));
  EXPECT_EQ(many.host, std::nullopt);
}

TEST(HangReport, PyTorchsCollectivesCountAsMpisDo) {
  const proto::Stack backward =
      stack_through({{"c10d::Reducer::finalize_backward()", "libtorch_cpu.so"}});
  const StepResult result = hang_of({backward, stack_through({{"time_sleep", "python3"}})}).result;
  EXPECT_EQ(result.rank, Rank{1});
  EXPECT_THAT(result.message,
              HasSubstr("the other rank waits in c10d::Reducer::finalize_backward."));
  EXPECT_THAT(result.message, HasSubstr("py-spy"));
}

TEST(HangReport, TheRankInAnotherCallDiffers) {
  EXPECT_EQ(hang_of({waiting_in("MPI_Barrier"), waiting_in("MPI_Finalize")}).result.detail,
            "rank 1 on n1 is in MPI_Finalize, called from main (app), while the other rank waits "
            "in MPI_Barrier");
}

TEST(HangReport, AStoppedRankIsToBlameWhereverItIs) {
  proto::Stack stopped = waiting_in("MPI_Barrier");
  stopped.set_condition(proto::Stack::STOPPED);
  EXPECT_EQ(culprit_of({asleep_in("load"), stopped, waiting_in("MPI_Barrier")}), Rank{1});
}

TEST(HangReport, CannotTellAmongEquals) {
  const proto::Stack stuck = asleep_in("load", proto::Stack::UNINTERRUPTIBLE);
  for (const std::vector<proto::Stack>& by_rank : std::vector<std::vector<proto::Stack>>{
           {asleep_in("load"), asleep_in("load")},
           {asleep_in("load"), asleep_in("store")},
           {stuck, stuck},
           {waiting_in("MPI_Recv"), waiting_in("MPI_Barrier")},
           {waiting_in("MPI_Recv", "lead"), waiting_in("MPI_Recv"), waiting_in("MPI_Recv")},
           {asleep_in("load"), asleep_in("load"), missing_stack("refused", proto::Stack::UNTRACED)},
           {waiting_in("MPI_Recv"), missing_stack("it has exited", proto::Stack::EXITED)},
           {}}) {
    const StepResult result = hang_of(by_rank).result;
    EXPECT_THAT(result.message, HasSubstr("cannot tell"));
    EXPECT_FALSE(result.rank || result.host) << result.message;
  }
}

TEST(HangReport, NoRankIsBlamedWhileAHostIsSilent) {
  const std::vector by_rank{waiting_in("MPI_Recv"), asleep_in("load"), asleep_in("load")};
  const StepResult result = hang_of(by_rank, {2, 3}).result;
  EXPECT_EQ(result.detail, "n2 did not answer, and the other hosts' ranks wait");
  EXPECT_EQ(result.rank, std::nullopt);
  EXPECT_EQ(result.host, HostId{2});
  EXPECT_EQ(hang_of(by_rank, {1, 3}).result.host, std::nullopt);
}

TEST(HangReport, ShowsOnlyAFewStacks) {
  std::vector<proto::Stack> by_rank(101, asleep_in("load"));
  for (int i = 0; i < 100; ++i) by_rank[i] = waiting_in("MPI_Recv", fmt::format("f{}", i));
  EXPECT_THAT(hang_of(by_rank).stacks, HasSubstr("and 96 other stacks\n\nrank 100 on n100\n"));
}

constexpr std::string_view py_spy_dump = R"([
  {"os_thread_id": 8, "frames": []},
  {"os_thread_id": null, "frames": [
    {"name": "get", "filename": "/usr/lib/python3.9/queue.py", "line": 171},
    {"name": "train", "filename": "/home/me/train.py", "line": 12}]}])";

TEST(PythonFrames, TheOldestThreadIsTheFirstIfItsIdIsUnknown) {
  const std::vector<PythonThread> threads = parse_py_spy_dump(py_spy_dump, 7);
  ASSERT_EQ(threads.size(), 2U);
  EXPECT_EQ(threads[0].id, 8);
  EXPECT_EQ(threads[1].id, 7);
}

TEST(PythonFrames, OtherOutputGivesNone) {
  for (const char* text : {"", "Error", "7", "[{}]", R"([{"os_thread_id": "x", "frames": []}])"})
    EXPECT_TRUE(parse_py_spy_dump(text, 7).empty()) << text;
}

TEST(PythonFrames, ReplaceTheInterpretersAndTheUsersIsNamed) {
  proto::Stack stack =
      stack_through({{"sem_wait", "libc.so.6"}, {"acquire", "libpython3.9.so"}, {"main", "app"}});
  add_python_frames(stack, parse_py_spy_dump(py_spy_dump, 7).back().frames);
  const HangReport report = hang_of({stack});
  EXPECT_EQ(
      report.stacks,
      "rank 0 on n0\n  sem_wait  libc.so.6\n  get       queue.py:171\n  train     train.py:12");
  EXPECT_EQ(report.result.detail, "rank 0 on n0 is in train (train.py:12)");
}

}  // namespace
}  // namespace ramify::stacks
