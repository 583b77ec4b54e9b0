#include <fmt/format.h>

#include "launcher/agent/query_handler.h"
#include "launcher/stacks/merger.h"
#include "launcher/stacks/report.h"
#include "test/support.h"

namespace ramify::stacks {
namespace {

struct Call {
  std::string function;
  std::uint32_t line = 1;
  std::string module = "app";
};

proto::Stack stack_with(const std::vector<Call>& calls) {
  proto::Stack stack;
  for (const Call& call : calls) {
    proto::StackFrame& frame = *stack.add_frames();
    frame.set_function(call.function);
    frame.set_module(call.module);
    frame.set_file("app.c");
    frame.set_line(call.line);
  }
  return stack;
}

std::vector<std::string> chosen(const std::vector<Call>& calls, bool mpi_frames = false) {
  const proto::Stack all = stack_with(calls);
  const proto::Stack stack = choose_frames(
      calls.size(), [&](std::size_t i) { return all.frames(static_cast<int>(i)); }, mpi_frames);
  std::vector<std::string> names;
  for (const proto::StackFrame& frame : stack.frames()) names.push_back(frame.function());
  return names;
}

// Two ranks to a host.
proto::InspectResponse response_with(const std::vector<proto::Stack>& by_rank) {
  proto::InspectResponse response;
  ResultMerger merger;
  for (std::uint32_t rank = 0; rank < by_rank.size(); ++rank) {
    merger.add(by_rank[rank], RankSet({rank, rank + 1}), HostSet({rank / 2, rank / 2 + 1}));
    if (rank % 2 == 0) response.add_host_names(fmt::format("n{}", rank / 2 + 1));
  }
  *response.mutable_result() = merger.merged();
  return response;
}

std::string outliers_among(const std::vector<proto::Stack>& by_rank) {
  return find_outliers(response_with(by_rank).result()).ranks.to_string();
}

proto::Stack in_barrier(std::uint32_t line = 20) {
  return stack_with({{"MPI_Barrier"}, {"main", line}});
}

proto::Stack at_work(std::uint32_t line = 7) { return stack_with({{"solve", line}, {"main", 18}}); }

TEST(Frames, RunFromMainToTheCallIntoMpi) {
  const std::vector<Call> calls{{"poll"}, {"MPI_Wait"}, {"PMPI_Barrier"}, {"main"}, {"_start"}};
  EXPECT_THAT(chosen(calls), ElementsAre("MPI_Barrier", "main"));
  EXPECT_THAT(chosen(calls, true), ElementsAre("poll", "MPI_Wait", "MPI_Barrier", "main"));
}

TEST(Frames, MpiIsKnownByItsLibraryToo) {
  EXPECT_THAT(chosen({{"poll"}, {"ompi_mpi_finalize", 1, "libmpi.so.40"}, {"mpi_worker"}}),
              ElementsAre("ompi_mpi_finalize", "mpi_worker"));
  EXPECT_THAT(chosen({{"poll"}, {"tidy", 1, "libmpiutils.so"}}), ElementsAre("poll", "tidy"));
}

TEST(Frames, TheLargestStackFitsAPage) {
  const std::string name(5000, 'x');
  const proto::Stack stack = choose_frames(
      1000,
      [&](std::size_t) {
        proto::StackFrame frame = stack_with({{name, ~0U, name}}).frames(0);
        frame.set_file(name);
        return frame;
      },
      true);
  EXPECT_EQ(stack.frames_size(), max_frames);
  RankSet ranks;
  HostSet hosts;
  for (std::uint32_t i = 0; i < 3000; ++i) {
    ranks.insert(Rank{max_ranks - 2 * i - 1});
    hosts.insert(HostId{max_hosts - 2 * i - 1});
  }
  ResultMerger merger;
  merger.add(stack, ranks, hosts);
  for (const proto::QueryResult& page : merger.pages(1))
    EXPECT_LE(page.ByteSizeLong(), max_page_bytes);
}

TEST(ResultMerger, ThePlaceInTheInnermostFunctionIsKeptOnlyIfAllAgree) {
  const auto line_of_merged = [](const std::vector<proto::Stack>& stacks) {
    const proto::QueryResult result = response_with(stacks).result();
    EXPECT_EQ(result.groups_size(), 1);
    return result.groups(0).stack().frames(0).line();
  };
  EXPECT_EQ(line_of_merged({at_work(7), at_work(7)}), 7);
  EXPECT_EQ(line_of_merged({at_work(7), at_work(8), at_work(7)}), 0);
}

TEST(ResultMerger, PagesOfALargeStepAreSmallAndLoseNothing) {
  constexpr std::uint32_t size = 30'000;
  ResultMerger sent;
  for (std::uint32_t rank = 0; rank < size; ++rank) {
    proto::QueryResult result;
    result.add_processes()->set_rank(rank);
    result.mutable_processes(0)->set_name("solver");
    if (rank % 2 == 0) store_ranges(HostSet({rank, rank + 1}), *result.mutable_answered_hosts());
    sent.add(result);
    sent.add(in_barrier(rank % 2), RankSet({rank, rank + 1}), HostSet({rank, rank + 1}));
  }
  ResultMerger received;
  for (const proto::QueryResult& page : sent.pages(7)) {
    EXPECT_LE(page.ByteSizeLong(), max_page_bytes);
    EXPECT_EQ(page.number(), 7);
    EXPECT_TRUE(received.answered().empty() || page.groups().empty());
    received.add(page);
  }
  EXPECT_EQ(received.answered().size(), size / 2);
  EXPECT_EQ(received.merged().processes_size(), size);
  EXPECT_TRUE(received.merged().SerializeAsString() == sent.merged().SerializeAsString());
}

TEST(ResultMerger, EqualStacksCostNoMoreForMoreRanks) {
  ResultMerger merger;
  for (std::uint32_t host = 0; host < 6250; ++host)
    merger.add(in_barrier(), RankSet({48 * host, 48 * host + 48}), HostSet({host, host + 1}));
  EXPECT_LT(merger.pages(1).at(0).ByteSizeLong(), 100);
}

TEST(ResultMerger, RanksBeyondTheLimitOfStacksAreStillCounted) {
  std::vector<proto::Stack> stacks;
  stacks.reserve(max_groups + 5);
  for (std::uint32_t line = 0; line < max_groups + 5; ++line) stacks.push_back(in_barrier(line));
  const proto::StackGroup rest = response_with(stacks).result().groups(0);
  EXPECT_THAT(rest.ranks(), ElementsAre(max_groups, max_groups + 5));
  EXPECT_EQ(rest.stack().remark(), "only 1000 different ones are kept");
}

TEST(Outliers, NeedsAMajority) {
  const proto::Stack receiving = stack_with({{"MPI_Recv"}, {"main"}});
  EXPECT_EQ(outliers_among({in_barrier(), receiving, in_barrier()}), "1");
  EXPECT_EQ(outliers_among({in_barrier(), receiving}), "");
  EXPECT_EQ(outliers_among({in_barrier(), in_barrier()}), "");
  EXPECT_EQ(outliers_among({missing_stack("refused"), missing_stack("refused"), at_work()}), "");
}

TEST(Outliers, OfTwoItIsTheOneOutsideMpi) {
  EXPECT_EQ(outliers_among({at_work(), in_barrier()}), "0");
}

TEST(Outliers, TheCallerMattersOnlyIfAllAreInOneCall) {
  EXPECT_EQ(outliers_among({in_barrier(10), in_barrier(), at_work(), in_barrier()}), "2");
  EXPECT_EQ(outliers_among({in_barrier(10), in_barrier(), in_barrier()}), "0");
}

TEST(StackReport, EndsWithTheOddRanks) {
  EXPECT_EQ(draw_stacks(response_with({in_barrier(), stack_with({{"evil\x1b[2J", 3}}), in_barrier(),
                                       in_barrier(), missing_stack("it has exited")})),
            "ranks 0,2-3 on n[1-2] (3 ranks)\n"
            "  MPI_Barrier  app.c:1\n"
            "  main         app.c:20\n"
            "\n"
            "rank 1 on n1\n"
            "  evil [2J  app.c:3\n"
            "\n"
            "rank 4 on n3\n"
            "  no stack: it has exited\n"
            "\n"
            "The odd ones out are ranks 1,4 on n[1,3]: the other 3 are in MPI_Barrier.\n");
}

// The first is the rank's own process.
std::string program_among(const std::vector<std::pair<std::string, std::uint64_t>>& sizes) {
  std::vector<cgroup::Process> processes;
  processes.reserve(sizes.size());
  for (const auto& [name, bytes] : sizes)
    processes.push_back(
        {.pid = static_cast<pid_t>(processes.size()), .name = name, .resident_bytes = bytes});
  return agent::choose_program(processes, 0,
                               [&](pid_t pid) { return "/bin/" + processes[pid].name; })
      .name;
}

TEST(Program, IsTheLargestProcessThatIsNoWrapper) {
  EXPECT_EQ(program_among({{"ramify", 9}, {"bash", 4}, {"solver", 2}, {"tee", 3}}), "solver");
  EXPECT_EQ(program_among({{"solver", 9}, {"dash", 1}, {"gzip", 2}}), "solver");
  EXPECT_EQ(program_among({{"bash", 1}, {"dash", 2}, {"sleep", 3}}), "bash");
  EXPECT_EQ(program_among({{"ramify", 9}, {"sleep", 1}}), "sleep");
}

}  // namespace
}  // namespace ramify::stacks
